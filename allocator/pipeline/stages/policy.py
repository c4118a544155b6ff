"""The policy stage: fill in defaults, then check the SchedulingPolicies."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial

from msgspec.structs import replace

from allocator import policy, provisioning
from allocator.cluster.cluster import Cluster, per_cluster
from allocator.cluster.state import ClusterState
from allocator.devices.compiled import RESULT_LIMIT
from allocator.kube import Caveat, Objects, Uncertainty, request_path
from allocator.kube.kinds import RBAC_KINDS
from allocator.kube.manifests import claims_named
from allocator.kube.paths import Key, Path, Raw, dig, render, text_at
from allocator.kube.versions import claim_spec_path
from allocator.nodes.node_pools import read_pools
from allocator.nodes.table import NodeTable
from allocator.pipeline.proposals import Cost, Editable, ObjectEditor, Proposal, largest, put, remove
from allocator.pipeline.results import WorkloadResult
from allocator.pipeline.stage import (
    NOT_DECIDED,
    NOT_REACHED,
    NOT_USED,
    Options,
    Refusal,
    Stage,
    StageOutcome,
    StageResult,
)
from allocator.policy import Decision, Evaluator, PolicySet, Settings, merge_policies
from allocator.policy.admission_request import AdmissionRequest
from allocator.policy.cluster_info import ClusterInfo, default_class, priority_classes
from allocator.policy.constraints import SELECTOR
from allocator.policy.decision import no_policies
from allocator.policy.defaulting import Defaulting, apply_to
from allocator.policy.identity import controller_of, read_grants
from allocator.policy.model import KIND
from allocator.policy.reach import Reach
from allocator.report.facts import PolicyDenial
from allocator.report.policy import PolicyResult
from allocator.report.workloads import Cause, WorkloadReport
from allocator.scheduler.claims import serving_classes
from allocator.scheduler.workloads import PodSet, Workload
from allocator.values.prose import listed, plural, sentences

_EVALUATORS_KEPT = 4
_KINDS = ("Namespace", "Node", "PriorityClass", "DeviceClass", "ResourceClaim", "ResourceClaimTemplate", *RBAC_KINDS)
_CLAIM_SPECS = {"ResourceClaim": "spec.devices.requests", "ResourceClaimTemplate": "spec.spec.devices.requests"}
_AUDIT = "It was admitted already, so this only says what would happen if it were created now."
_STAND_IN = "A pod that only names it, and sets nothing else, was checked in its place."


@dataclass(frozen=True)
class _Checked(StageResult):
    """A result with the defaults that each pod set was given, by the set's name."""

    fillings: Mapping[str, Defaulting] = field(default_factory=dict)


class PolicyStage(Stage):
    """Admission by SchedulingPolicies. The cluster's own count beside those that are given."""

    name, title, settings = "policy", "Policy", tuple(policy.SETTINGS)
    read_settings = staticmethod(policy.read_settings)

    @staticmethod
    def validate(raw: Raw) -> Iterable[tuple[Path, str]]:
        return policy.faults(raw) if raw["kind"] == KIND else ()

    @staticmethod
    def with_objects(options: Options, applied: Objects) -> Options:
        names = {text_at(raw, "metadata", "name") for raw in applied.of_kind(KIND)}
        if not names:
            return options
        kept = (each for each in options.policies if each.name not in names)
        return dataclasses.replace(options, policies=PolicySet.of(kept, options.policies.caveats))

    @cached_property
    def _evaluator(self) -> Evaluator:
        return evaluator_for(self.cluster, self.options)

    def admit(self, workload: Workload, state: ClusterState) -> StageResult:
        given, allows = self.options.policies, self.options.settings(Settings).no_match_action == "allow"
        if allows and not (given or given.caveats or self.cluster.objects.of_kind(KIND)):
            return StageResult(workload, report=no_policies())
        decisions = self._rule(workload, state, self._evaluator.decide, workload.stored)
        if workload.stored:
            audit = self._audit(workload, _results(workload, decisions))
            return dataclasses.replace(audit, added_selectors=self._defaulted_selectors(workload, state))
        sets = (
            dataclasses.replace(replicas, pod=apply_to(replicas.pod, decision.defaulting))
            for replicas, decision in zip(workload.sets, decisions, strict=True)
        )
        caveats = self._requester_caveats(workload, state, decisions)
        filled = dataclasses.replace(workload, sets=tuple(sets))
        return self._checked(filled, decisions, _results(workload, decisions), caveats)

    def recheck(self, workload: Workload, state: ClusterState, earlier: StageResult) -> StageResult:
        """Nothing more is filled in."""
        if not isinstance(earlier, _Checked):
            return super().recheck(workload, state, earlier)
        decisions = self._rule(workload, state, self._evaluator.walk)
        for replicas, decision in zip(workload.sets, decisions, strict=True):
            decision.defaulting = earlier.fillings[replicas.name]
        results = _results(workload, decisions)
        for result in results:
            result.second_walk, result.note = True, "Policies were checked again after Kueue changed the pod."
            if result.patch:
                result.note += " The patch is from the first check."
            if result.decision == "deny":
                result.summary += " It passed until Kueue added its flavor's node selector and tolerations."
        return self._checked(workload, decisions, results, self._requester_caveats(workload, state, decisions))

    def proposals(self, workload_result: WorkloadResult, editor: ObjectEditor) -> Iterator[Proposal]:
        result, workload = workload_result.admission.report(PolicyResult), workload_result.admission.workload
        if result and workload_result.admission.refused_by == self.name:
            if editable := editor.editable(workload.key):
                yield from _without_field(result, workload, editable)
            if (result.reason, result.rule) == ("PolicyDenied", "devices") and not editor.applied:
                yield from _fewer_devices(workload, editor)

    @staticmethod
    def outcome(workload: WorkloadReport) -> StageOutcome:
        result = workload.policy
        if not result:
            return NOT_REACHED
        if result.decision == "undetermined":
            return NOT_DECIDED
        if result.decision == "deny":
            by = f" by {result.deciding_policy}" if result.deciding_policy else ""
            if result.audit_only:
                return StageOutcome("unknown", f"Would now be denied{by}")
            return StageOutcome("failed", f"Denied{by}")
        if not result.trace:
            return NOT_USED
        text = "Allowed, with defaults" if result.patch and not result.audit_only else "Allowed"
        return StageOutcome("passed", f"{text}, {plural(len(result.warnings), 'warning')}" if result.warnings else text)

    def _defaulted_selectors(self, workload: Workload, state: ClusterState) -> dict[str, str]:
        """The entries of a stored pod's node selector that a policy would fill in again if they were removed."""
        if workload.kind != "Pod" or not (selector := workload.sets[0].pod.spec.node_selector):
            return {}
        replicas = workload.sets[0]
        pod, document = replicas.pod, self._document(replicas, True)
        bare = document | {"spec": {name: value for name, value in document["spec"].items() if name != SELECTOR}}
        typed = replace(pod, spec=replace(pod.spec, node_selector={}))
        filled = self._evaluator.decide(self._evaluator.read(bare, claims=state.claims, stored=True, typed=typed))
        again = apply_to(typed, filled.defaulting).spec.node_selector
        defaults = (each for each in reversed(filled.defaulting.taken) if each.slot.field == SELECTOR)
        return {d.slot.key: f"Policy {d.policy}" for d in defaults if again.get(d.slot.key) == selector.get(d.slot.key)}

    def _audit(self, workload: Workload, results: list[PolicyResult]) -> StageResult:
        """What would happen to a stored pod if it were created now. It is neither refused nor changed."""
        for result in results:
            result.audit_only, result.note = True, sentences(_AUDIT, result.note)
            if result.decision == "deny":
                result.summary = f"It would be denied if it were created now. {result.summary}"
        report = _combined(workload, results)
        outcomes = tuple(row.outcome for row in report.trace)
        caveats = self._evaluator.policies.caveats
        return StageResult(workload, None, caveats, report, would_refuse=report.decision == "deny", key=outcomes)

    def _rule(
        self,
        workload: Workload,
        state: ClusterState,
        step: Callable[[AdmissionRequest], Decision],
        stored: bool = False,
    ) -> list[Decision]:
        self.context.control.stop_if_cancelled()
        read = partial(self._evaluator.read, requester=None if stored else self.options.requester, claims=state.claims)
        return [step(read(self._document(each, stored), stored=stored, typed=each.pod)) for each in workload.sets]

    def _document(self, replicas: PodSet, stored: bool) -> Raw:
        if stored:
            return replicas.written or self.cluster.objects.raw.get(replicas.pod.key) or replicas.document()
        document = replicas.document()
        # The API server names the account before any webhook sees the pod.
        spec = document["spec"]
        account = spec.get("serviceAccountName") or spec.get("serviceAccount") or "default"
        return document | {"spec": spec | {"serviceAccountName": account}}

    def _checked(
        self, workload: Workload, decisions: Sequence[Decision], results: list[PolicyResult], caveats: list[Caveat]
    ) -> StageResult:
        report, refusal = _combined(workload, results), None
        if report.decision == "deny":
            facts = PolicyDenial(policy=report.deciding_policy, rule=report.rule, field=report.field)
            refusal = Refusal("denied", Cause(report.reason, report.summary, facts), report.summary, False)
        defaults = [each for decision in decisions for each in decision.defaulting.taken if each.slot.field == SELECTOR]
        return _Checked(
            workload.without_pods() if refusal else workload,
            refusal,
            (*self._evaluator.policies.caveats, *caveats),
            report,
            kinds=_KINDS if any(row.outcome == "unknown" for row in report.trace) else (),
            added_selectors={each.slot.key: f"Policy {each.policy}" for each in reversed(defaults)},
            fillings={each.name: decision.defaulting for each, decision in zip(workload.sets, decisions, strict=True)},
        )

    def _requester_caveats(
        self, workload: Workload, state: ClusterState, decisions: Sequence[Decision]
    ) -> list[Caveat]:
        if not (self.options.requester and workload.kind != "Pod" and workload.document):
            return []
        names = dict.fromkeys(name for decision in decisions for name in decision.read_requester())
        message = (
            f"The pods of a {workload.kind} are created by a controller, which in a live cluster is the requester. "
            f"The one given here may change the outcome of {listed(names)}."
        )
        if not names:
            return []
        read = partial(self._evaluator.read, requester=controller_of(workload.kind), claims=state.claims)
        live = (self._evaluator.decide(read(self._document(each, False), typed=each.pod)) for each in workload.sets)
        if any(decision.decision == "deny" for decision in live):
            return [Uncertainty("ControllerIsRequester", f"{message} With the controller as requester, it is denied.")]
        return [Caveat("ControllerIsRequester", message)]


@per_cluster
def _evaluators(cluster: Cluster) -> Callable[[PolicySet, Settings, frozenset[str]], Evaluator]:
    alive = weakref.proxy(cluster)  # or the cache would keep the cluster in memory

    @lru_cache(_EVALUATORS_KEPT)
    def evaluator(policies: PolicySet, settings: Settings, well_known: frozenset[str]) -> Evaluator:
        return Evaluator(merge_policies(policies, alive.objects), _cluster_info(alive, well_known), settings)

    return evaluator


def evaluator_for(cluster: Cluster, options: Options) -> Evaluator:
    """For the given policies and the cluster's own. The last few are kept for as long as the cluster is."""
    catalogue = options.settings(provisioning.Settings).catalogue  # a NodePool may leave its labels open
    return _evaluators(cluster)(
        options.policies, options.settings(Settings), frozenset(catalogue.declared if catalogue else ())
    )


def _cluster_info(cluster: Cluster, well_known: Collection[str]) -> ClusterInfo:
    objects, inferred = cluster.objects, cluster.nodes_inferred and bool(cluster.objects.nodes)
    reach = Reach(NodeTable(()) if inferred else cluster.table, read_pools(objects), inferred, well_known)
    return ClusterInfo(
        namespaces=cluster.namespaces,
        claims=cluster.state.claims,
        templates=cluster.templates,
        serving=serving_classes(cluster),
        priority_classes=priority_classes(objects),
        default_class=default_class(objects),
        grants=read_grants(objects),
        reach=reach,
        missing_kinds=objects.record.missing,
    )


def _results(workload: Workload, decisions: Sequence[Decision]) -> list[PolicyResult]:
    results = []
    for replicas, decision in zip(workload.sets, decisions, strict=True):
        results.append(decision.result(partial(_own_path, workload, replicas)))
        if not replicas.path:
            results[-1].note = _STAND_IN
    return results


def _own_path(workload: Workload, replicas: PodSet, field: str) -> str:
    """The path of a pod's field in the object that the user wrote."""
    if replicas.path is None:
        return _CLAIM_SPECS.get(workload.kind, field) if field.startswith("spec.resourceClaims") else field
    if field == "metadata.namespace" or not field.startswith(("spec", "metadata")):
        return field
    return render((*replicas.path[:-1], field))


def _combined(workload: Workload, results: list[PolicyResult]) -> PolicyResult:
    """That of the first pod set that is denied, else of the first with something to say."""
    if len(results) < 2:
        return results[0] if results else no_policies()
    named = [replace(result, name=replicas.name) for replicas, result in zip(workload.sets, results, strict=True)]
    deciding = min(results, key=lambda r: (r.decision != "deny", not r.warnings, not r.patch, not r.rule))
    return replace(deciding, pod_sets=named)


def _without_field(result: PolicyResult, workload: Workload, editable: Editable) -> Iterator[Proposal]:
    """Leaving out the field that the denial names, or one entry of it. A policy's default may then fill it in."""
    if result.reason not in ("PolicyDenied", "ConstraintViolated") or not result.field:
        return
    for spec in dict.fromkeys(each.path for each in workload.sets if each.path):
        for path in _removable(dig(editable.document, *spec)):
            named = render((*spec, *path))
            if named == result.field or named.startswith((f"{result.field}[", f"{result.field}.")):
                yield editable.edit(Cost.DROP, f"Leave out `{named}`.", (remove(editable.document, (*spec, *path)),))


def _removable(spec: Raw) -> Iterator[Path]:
    yield from ((name,) for name in ("priorityClassName", "schedulerName") if spec.get(name))
    yield from (("nodeSelector", Key(key)) for key in spec.get("nodeSelector") or ())
    yield from (("tolerations", index) for index in range(len(spec.get("tolerations") or ())))
    yield from (("affinity", kind) for kind in spec.get("affinity") or ())


def _fewer_devices(workload: Workload, editor: ObjectEditor) -> Iterator[Proposal]:
    """The most that one request can ask for and still be allowed and placed."""
    for source in filter(None, map(editor.editable, sorted(claims_named(each.pod for each in workload.sets)))):
        document = source.document
        for index, request in enumerate(dig(document, *claim_spec_path(document), "devices", "requests") or ()):
            path = (*request_path(document, index), "count")
            count = dig(document, *path) or 1
            propose = partial(_ask_for, Editable(source.key, document, path), request["name"], count)
            if found := largest(editor.works, min(count - 1, RESULT_LIMIT), propose):
                yield found


def _ask_for(source: Editable, request: str, before: int, count: int) -> Proposal:
    summary = f"Ask for {plural(count, 'device')} instead of {before} in request {request}."
    return source.edit(Cost.LESS + 1 - count / (before + 1), summary, (put(source.document, source.path, count),))
