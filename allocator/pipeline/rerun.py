"""Running a question again with proposals applied. Nothing is offered as a fix without this."""

import dataclasses
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import jsonpatch
from msgspec.structs import replace

from allocator.cluster.applying import cluster_with
from allocator.cluster.changes import ChangedCluster, apply_changes, without_pods
from allocator.cluster.cluster import Cluster
from allocator.cluster.rollouts import rollout_of
from allocator.cluster.state import ClusterState, full_name
from allocator.devices.budget import OutOfBudget
from allocator.devices.context import RunContext
from allocator.kube import InputError, Objects, load_manifests
from allocator.kube.paths import Path, Raw
from allocator.kube.redaction import redact
from allocator.pipeline.evictions import Evictions
from allocator.pipeline.options import with_settings
from allocator.pipeline.proposals import Editable, Key, Proposal, settings_of
from allocator.pipeline.results import AdmissionResult, WorkloadResult
from allocator.pipeline.run import Pipeline
from allocator.pipeline.stage import Options
from allocator.pipeline.stages import STAGES
from allocator.pipeline.whatif import WhatIf
from allocator.report.changes import Change
from allocator.scheduler.schedule import ScheduleResult
from allocator.scheduler.workloads import Workload, for_pod

Documents = Mapping[Key, Raw]
_MOST_RERUNS = 150
_MOST_SECONDS = 10.0
_KEPT_METADATA = ("name", "namespace", "labels", "annotations")


class Scenario(ABC):
    """One workload of a what-if or of a diagnosis, which can be run again. `written` are the user's own objects."""

    earlier: Sequence[WorkloadResult] = ()
    """The what-if's workloads before this one."""

    def __init__(self, context: RunContext, base: Cluster, options: Options, written: Mapping[Key, Raw]) -> None:
        self.context, self.base, self.options, self.written = context, base, options, written

    def document(self, key: Key, applied: Sequence[Proposal] = ()) -> Raw | None:
        """An object as a patch finds it. One from the snapshot is redacted, and loses what the server added."""
        document = self.written.get(key)
        raw = self.base.objects.raw.get(key) or (
            self.base.controllers.by_key.get(key) if key[0] == "Deployment" else None
        )
        if document is None and raw:
            stored = redact(raw)
            metadata = {name: value for name, value in stored.get("metadata", {}).items() if name in _KEPT_METADATA}
            document = {name: value for name, value in stored.items() if name != "status"} | {"metadata": metadata}
        for proposal in applied:
            if proposal.target == key:
                document = jsonpatch.apply_patch(document, list(proposal.patch))
        return document

    def rerun(self, applied: Sequence[Proposal]) -> ScheduleResult | None:
        """On the nodes that exist. None also if policy or Kueue would refuse the workload with the proposals."""
        result = self.run_again(applied, provision=False)
        return result.scheduling if result and not result.admission.refusal else None

    def run_again(self, applied: Sequence[Proposal], provision: bool = True) -> WorkloadResult | None:
        """None if the proposals are not valid, or spoil something that was fine."""
        try:
            documents = {p.target: self.document(p.target, applied) for p in applied if p.target}
            changes = tuple(change for proposal in applied for change in proposal.changes)
            edits = {key: document for key, document in documents.items() if document}
            return self._run(edits, changes, with_settings(self.options, settings_of(applied)), provision)
        except (InputError, jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
            return None

    @abstractmethod
    def _run(
        self, documents: Documents, changes: tuple[Change, ...], options: Options, provision: bool
    ) -> WorkloadResult | None: ...


class WhatIfScenario(Scenario):
    """A workload of a what-if. Those before it that fit must go on doing so.

    The workloads of one what-if share `under_settings`, its re-runs under other settings.
    """

    def __init__(
        self,
        context: RunContext,
        base: Cluster,
        options: Options,
        written: Mapping[Key, Raw],
        *,
        changes: tuple[Change, ...],
        edited: ChangedCluster,
        node: str | None,
        workload: Key,
        earlier: Sequence[WorkloadResult],
        under_settings: dict[str, list[WorkloadResult]],
    ) -> None:
        super().__init__(context, base, options, written)
        self._changes, self._edited, self._node, self._workload = changes, edited, node, workload
        self.earlier, self._under_settings = earlier, under_settings
        self._fitting = [each.key for each in earlier if each.fits]

    def _run(
        self, documents: Documents, changes: tuple[Change, ...], options: Options, provision: bool
    ) -> WorkloadResult | None:
        if documents or changes:
            results = self._run_whatif(documents, changes, options, provision)
        else:
            key = repr(
                {name: value for name, value in options.given.items() if value is not self.options.given.get(name)}
            )
            if key not in self._under_settings:
                self._under_settings[key] = self._run_whatif({}, (), options, provision=True)
            results = self._under_settings[key]
        by_key = {each.key: each for each in results}
        return by_key.get(self._workload) if all(key in by_key and by_key[key].fits for key in self._fitting) else None

    def _run_whatif(
        self, documents: Documents, changes: tuple[Change, ...], options: Options, provision: bool
    ) -> list[WorkloadResult]:
        edited = apply_changes(self.base, self._changes + changes) if changes else self._edited
        whatif = WhatIf(self.context, edited, list({**self.written, **documents}.values()), self._node, options)
        if whatif.manifests.errors or (edited.moves and changes and not whatif.evictions.are_moves_made):
            return []
        keys = [each.key for each in whatif.workloads]
        count = keys.index(self._workload) + 1 if self._workload in keys and not provision else len(keys)
        return whatif.run(whatif.workloads[:count], provision).results


class StoredScenario(Scenario):
    """A pending pod, claim or Kueue Workload. An edited template stands for the pod being made anew from it."""

    def __init__(self, context: RunContext, base: Cluster, options: Options, workload: Workload) -> None:
        super().__init__(context, base, options, {})
        self._workload = workload

    def _run(
        self, documents: Documents, changes: tuple[Change, ...], options: Options, provision: bool
    ) -> WorkloadResult | None:
        cluster, state, workload = self.changed(documents, changes)
        (result,), _ = Pipeline(self.context, cluster, options).run([workload], state, provision=provision)
        return None if documents and _denied(result.admission) and not self._denied_as_it_is else result

    @cached_property
    def _denied_as_it_is(self) -> bool:
        return _denied(Pipeline(self.context, self.base, self.options).admit(self._workload, self.base.state))

    def changed(self, documents: Documents, changes: tuple[Change, ...]) -> tuple[Cluster, ClusterState, Workload]:
        """What a re-run starts from. Raises InputError if a document or a change is not valid."""
        changed, workload = apply_changes(self.base, changes), self._workload
        cluster = changed.cluster
        rollout = workload.rollout
        whole = [each for key, each in documents.items() if not (rollout and key == rollout.deployment)]
        loaded = load_manifests(whole, cluster.profile, cluster.namespaces)
        if loaded.errors:
            raise InputError(loaded.errors)
        if loaded.objects.templates or loaded.objects.quotas:
            cluster = cluster_with(cluster, Objects(templates=loaded.objects.templates, quotas=loaded.objects.quotas))
        if rollout and rollout.deployment in documents:
            relaxed = rollout_of(documents[rollout.deployment], rollout.old_pods, rollout.new_ready)
            cluster = without_pods(
                ChangedCluster(cluster, cluster), relaxed.removable if relaxed else rollout.old_pods
            ).cluster
        state = cluster.state.copy()
        if changed.moves:
            pipeline = Pipeline(self.context, cluster, self.options)
            evictions = Evictions(self.context, dataclasses.replace(changed, cluster=cluster), pipeline)
            if not evictions.are_moves_made:
                raise InputError("a pod that the fix moves finds no node")
            state = evictions.state.copy()
        specs = {full_name(claim): claim.spec for claim in loaded.objects.claims}
        templates = {full_name(template): template for template in loaded.objects.templates}
        members = (workload, *(workload.gang.peers if workload.gang else ()))
        for pod in (each.pod for member in members for each in member.sets):
            generated = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
            for entry in pod.spec.resource_claims:
                template = templates.get(f"{pod.namespace}/{entry.resource_claim_template_name}")
                if template and entry.name in generated:
                    specs[f"{pod.namespace}/{generated[entry.name]}"] = template.spec.spec
        for name in specs.keys() & state.claims.keys():
            state.release(name)
            state.claims[name] = replace(state.claims[name], spec=specs[name])
        for edited in loaded.objects.pods:
            pod = replace(workload.sets[0].pod, spec=edited.spec)
            sets = for_pod(pod, loaded.objects.raw[edited.key] | _metadata(workload)).sets
            workload = dataclasses.replace(workload, sets=sets)
        return cluster, state, workload


def _metadata(workload: Workload) -> Raw:
    written = workload.sets[0].written
    return {"metadata": written["metadata"]} if "metadata" in written else {}


def _denied(admission: AdmissionResult) -> bool:
    """An edited pod is made anew, and so meets the policies that only audit the one in the snapshot."""
    return any(each.would_refuse for each in admission.stages.values())


class Reruns:
    """Re-runs of one question. Raises OutOfBudget when there have been too many, or they have taken too long."""

    def __init__(self, scenario: Scenario, seconds: float = _MOST_SECONDS) -> None:
        self.scenario = scenario
        self.undecided = False
        self._deadline = time.monotonic() + seconds
        self._known: dict[tuple[str, ...], ScheduleResult | None] = {}

    def __call__(self, applied: tuple[Proposal, ...]) -> ScheduleResult | None:
        key = tuple(proposal.identity for proposal in applied)
        if key not in self._known:
            self.check_clock()
            if len(self._known) >= _MOST_RERUNS:
                raise OutOfBudget
            self._known[key] = scheduling = self.scenario.rerun(applied)
            self.undecided |= bool(scheduling and scheduling.verdict == "unknown")
        return self._known[key]

    def fits(self, applied: tuple[Proposal, ...]) -> bool:
        scheduling = self(applied)
        return bool(scheduling and not scheduling.stuck)

    def check_clock(self) -> None:
        self.scenario.context.budget.check_clock()
        if time.monotonic() > self._deadline:
            raise OutOfBudget


class FixTrial:
    """A scenario with some proposals `applied`, on top of which further ones are tried."""

    def __init__(self, reruns: Reruns, applied: tuple[Proposal, ...]) -> None:
        self.reruns, self.applied = reruns, applied

    def after(self, proposal: Proposal) -> ScheduleResult | None:
        return self.reruns((*self.applied, proposal))

    def works(self, proposal: Proposal) -> bool:
        return self.reruns.fits((*self.applied, proposal))

    def editable(self, key: Key, path: Path = ()) -> Editable | None:
        document = self.reruns.scenario.document(key, self.applied)
        return Editable(key, document, path) if document else None

    def stage_proposals(self, result: WorkloadResult) -> Iterator[Proposal]:
        scenario = self.reruns.scenario
        for stage in STAGES:
            yield from stage(scenario.context, scenario.base, scenario.options).proposals(result, self)
