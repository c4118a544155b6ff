"""Diagnosing the pending pods of a snapshot. Pods that differ only in name are worked out once."""

import dataclasses
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

from msgspec import UNSET
from msgspec.structs import replace

from allocator import kueue
from allocator.cluster.cluster import Cluster
from allocator.cluster.controllers import owner_of
from allocator.cluster.pod_groups import group_named_by
from allocator.cluster.state import claims_named_by, full_name, is_finished
from allocator.devices.budget import Control, OutOfBudget
from allocator.devices.context import RunContext
from allocator.devices.solver import Fit
from allocator.explain.explanation import explain_result
from allocator.explain.fixes import reported_fix
from allocator.explain.new_nodes import provisioning_result
from allocator.explain.not_started import StartFailure, failure_to_start, failures_to_start
from allocator.explain.reporting import (
    add_stages,
    bare_report,
    pod_placement,
    scheduling_report,
    whole_report,
)
from allocator.explain.wanted import wanted_devices
from allocator.health import health_findings
from allocator.health.next_steps import about_the_node, next_steps
from allocator.kube import Caveat, InputError, Problem
from allocator.kube.core import Pod
from allocator.kube.kinds import CONTROLLER_KINDS
from allocator.kube.objects import object_text
from allocator.kube.paths import text_at
from allocator.kube.placement import PodAffinityTerm, TopologySpreadConstraint
from allocator.kube.problems import distinct_caveats
from allocator.kueue.installation import skipped_caveats
from allocator.nodes.affinity import attracting_terms, preferred_terms, repelling_terms
from allocator.pipeline.certainty import WORKLOAD_KINDS, missing_kinds
from allocator.pipeline.options import read_options
from allocator.pipeline.rerun import StoredScenario
from allocator.pipeline.results import AdmissionResult
from allocator.pipeline.run import Pipeline, waiting
from allocator.pipeline.stage import Options
from allocator.policy import Policies
from allocator.report.provisioning import ProvisioningResult
from allocator.report.whole import Report
from allocator.report.workloads import PendingWorkload, PodEvent, ScheduledCondition, SchedulerSaid, WorkloadReport
from allocator.scheduler.claims import PreFilterFailure, resolve_claims
from allocator.scheduler.cycle import SchedulingCycle
from allocator.scheduler.schedule import ScheduleResult, place
from allocator.scheduler.unsimulated import of_volumes
from allocator.scheduler.workloads import Workload, for_pending_pod, for_pod
from allocator.values.prose import did_you_mean, listed

_MOST_EVENTS = 5
_LONG_WALK = 100_000
_MOST_WALKS = 3
_TELLING_CAVEATS = (
    "KnownSchedulerDefect", "GateAssumed", "NearestProfile", "OtherScheduler", "NotModelled", "BindingConditions",
    "ClaimNotGenerated", "NoPods", "NoClaims", "NodesInferred", "ObjectSkipped", "NoNamespaces",
    "KindForbidden", "KindUnread",
)  # fmt: skip


def scheduler_said(pod: Pod, cluster: Cluster) -> SchedulerSaid:
    """The pod's PodScheduled condition and its latest events."""
    found, latest = pod.condition("PodScheduled"), cluster.events_of(pod)[:_MOST_EVENTS]
    return SchedulerSaid(
        ScheduledCondition(found.status, found.reason, found.message, found.last_transition_time) if found else None,
        [PodEvent(each.reason, each.message, each.count, each.last_timestamp) for each in latest],
    )


def possible_reasons(scheduling: ScheduleResult, caveats: Sequence[Caveat]) -> Iterator[Caveat]:
    """For a pending pod that fits: what could account for the difference, likeliest first."""
    cycle = scheduling.first
    assert cycle
    if slow := _slow_node(scheduling):
        yield Caveat(
            "SchedulerTimeout",
            f"On {slow} the scheduler's search takes more than {_LONG_WALK:,} steps, and may hit its limit of 10 s.",
        )
    yield from (each for each in (*caveats, *cycle.cluster.caveats) if each.code in _TELLING_CAVEATS)
    yield Caveat(
        "Configuration",
        f"The scheduler may run with other feature gates or plugins than the {cycle.cluster.kubernetes} used here.",
    )
    yield Caveat(
        "StaleSnapshot",
        "The snapshot may have been taken just after room became free, or another pending pod may get it first. "
        "Take a new one.",
    )


def _slow_node(scheduling: ScheduleResult) -> str:
    cycle = scheduling.first
    assert cycle
    distinct = {cycle.devices(node): node for node in reversed(cycle.feasible)}
    for node in sorted(distinct.values())[:_MOST_WALKS]:
        view = cycle.cluster.inventory.views[node]
        try:
            if not cycle.pending_claims(node).solver.plain_walk_ends(
                view, cycle.state.allocated_state.usage(view), _LONG_WALK
            ):
                return cycle.cluster.table.names[node]
        except OutOfBudget:
            break
    return ""


def diagnose(
    cluster: Cluster,
    *,
    policies: Policies = None,
    settings: Mapping[str, object] | None = None,
    pod: str | None = None,
    control: Control | None = None,
) -> Report:
    """Explain each pod that has not started, and each claim, Workload and controller that waits, on its own.

    With `pod` (`namespace/name`), only that one, which may be running. Bad arguments raise InputError.
    """
    options, control = read_options(policies, settings), control or Control()
    if pod is not None:
        found = _find(cluster, pod)
        if failure := failure_to_start(found, cluster):
            workload = _not_started(found, failure, cluster)
        elif found.spec.node_name or is_finished(found):
            workload = _bound(found, cluster)
        else:
            workload = _Explainer(cluster, options, control).explain(for_pending_pod(found, cluster))
        return replace(whole_report(cluster, _snapshot_caveats(cluster), [workload]), findings=[])
    diagnosis = Diagnosis(cluster, policies=options.policies, settings=settings, control=control)
    workloads = []
    for number, each in enumerate(diagnosis.pending):
        control.report(number, len(diagnosis.pending), f"Diagnosing {each.namespace}/{each.name}")
        workloads.append(diagnosis.explain(number))
    return replace(diagnosis.report(workloads), findings=health_findings(cluster, options.settings(kueue.Settings)))


class Diagnosis:
    """The steps of `diagnose`, for a caller that chooses their order or divides them among processes.

    `pending` is known at once, and is the same in every process. Those of one owner stand together.
    """

    def __init__(
        self,
        cluster: Cluster,
        *,
        policies: Policies = None,
        settings: Mapping[str, object] | None = None,
        namespaces: Collection[str] | None = None,
        control: Control | None = None,
    ) -> None:
        self._cluster = cluster
        self._explainer = _Explainer(cluster, read_options(policies, settings), control or Control())
        by_owner: dict[str, list[Workload]] = {}
        for each in (*waiting(cluster), *(for_pod(pod) for pod, _ in failures_to_start(cluster))):
            by_owner.setdefault(_owner_of(each, cluster) or object_text(each.key), []).append(each)
        everyone = (each for group in by_owner.values() for each in group)
        self._workloads = [each for each in everyone if namespaces is None or each.namespace in namespaces]
        self.pending = [
            PendingWorkload(each.kind, each.namespace, each.name, _owner_of(each, cluster), _since(each, cluster))
            for each in self._workloads
        ]

    def explain(self, number: int) -> WorkloadReport:
        """The answer for `pending[number]`. It costs little if one like it has been explained."""
        return self._explainer.explain(self._workloads[number])

    def report(self, workloads: Sequence[WorkloadReport] = ()) -> Report:
        """These answers, with what holds for the whole snapshot. The health findings are not in it."""
        unseen = missing_kinds(self._cluster, (*WORKLOAD_KINDS, *CONTROLLER_KINDS))
        return whole_report(self._cluster, _snapshot_caveats(self._cluster), workloads, uncertainty=unseen)


def _snapshot_caveats(cluster: Cluster) -> list[Caveat]:
    return [*cluster.caveats, *skipped_caveats(cluster.kueue.queues.skipped + cluster.kueue.workloads.skipped)]


class _Explainer:
    """The explanations of one cluster's workloads, each worked out once for all that are alike."""

    def __init__(self, cluster: Cluster, options: Options, control: Control) -> None:
        self._cluster, self._options, self._control = cluster, options, control
        others = (*cluster.state.bound_pods.with_affinity, *cluster.state.nominated)
        self._watched = {key for each in others for key in _label_keys(each.pod)}
        self._known: dict[Hashable, _Explained] = {}

    def explain(self, workload: Workload) -> WorkloadReport:
        cluster, options = self._cluster, self._options
        if workload.kind == "Pod" and (failure := failure_to_start(workload.sets[0].pod, cluster)):
            return _not_started(workload.sets[0].pod, failure, cluster)
        context = RunContext(self._control, options.scoring)
        pipeline = Pipeline(context, cluster, options)
        admission = pipeline.admit(workload, cluster.state)
        stage_keys = tuple(each.key for each in admission.stages.values())
        key = _queued_likeness(admission) or (_likeness(workload, cluster, self._watched), stage_keys)
        explained = self._known.get(key) or _Explained(
            StoredScenario(context, cluster, options, workload), pipeline, workload
        )
        if explained.can_be_shared:
            self._known[key] = explained
        return explained.report_for(admission)


def _queued_likeness(admission: AdmissionResult) -> Hashable:
    """For a Workload, or a pod that Kueue holds back; else None."""
    workload, refusal = admission.workload, admission.refusal
    if refusal and workload.kind == "Workload":
        sets = [(each.name, each.count, repr(each.pod.spec), repr(each.pod.metadata.labels)) for each in workload.sets]
        return workload.namespace, refusal.cause.facts, refusal.cause.message, *sets
    return workload.key if refusal or workload.kind == "Workload" else None


class _Explained:
    """The results and the explanation for one workload, which serve for any other like it."""

    def __init__(self, scenario: StoredScenario, pipeline: Pipeline, workload: Workload) -> None:
        self._scenario, self._workload, self._cluster = scenario, workload, scenario.base
        (result,), _ = pipeline.run([workload], self._cluster.state)
        self._result = result
        self._next_steps: list[str] | None = None
        self._launch = provisioning_result(scenario.context, result.launch, workload.key)
        explanation = explain_result(result, self._cluster, scenario.options, scenario)
        self._fixes, pod = explanation.fixes, workload.sets[0].pod if workload.kind == "Pod" else None
        self._report = report = scheduling_report(result.scheduling, self._cluster, explanation)
        report.fixes = [reported_fix(fix, scenario, pod) for fix in self._fixes]
        if result.fits and workload.kind == "Pod":
            report.possible_reasons = distinct_caveats(possible_reasons(result.scheduling, report.caveats))
        elif result.fits and workload.kind == "Workload":
            report.summary = f"It has no quota yet, but would get it at the head of its queue. {report.summary}"

    @property
    def can_be_shared(self) -> bool:
        """A fix's NodeClaims name a Workload's pods, which another Workload does not share."""
        if self._result.preempted:  # its placements name the pod
            return False
        return self._workload.kind != "Workload" or not any(fix.provisioning for fix in self._fixes)

    def report_for(self, admission: AdmissionResult) -> WorkloadReport:
        workload, launch = admission.workload, self._launch
        report = replace(self._report, name=workload.name)
        if workload.kind == "Pod":
            report.scheduler_said = scheduler_said(workload.sets[0].pod, self._cluster)
            report.owner = _owner(workload.sets[0].pod, self._cluster)
        report.since, report.wants = _since(workload, self._cluster), wanted_devices(workload, self._cluster)
        if workload.key != self._workload.key and workload.kind != "Workload":
            self._use_own_names(report, workload)
            launch = launch and _for_other_pod(launch, workload)
        result = dataclasses.replace(self._result, admission=admission)
        add_stages(report, result, self._cluster, launch)
        if self._next_steps is None:
            self._next_steps = next_steps(report, result, self._cluster)
        report.next_steps = [*report.next_steps, *self._next_steps]
        if report.verdict == "schedulable" and workload.kind == "Pod":
            report.summary = f"The cluster gives no reason for it to be pending. {report.summary}"
        return report

    def _use_own_names(self, report: WorkloadReport, workload: Workload) -> None:
        """The parts that name the pod, its generated claims, or the volumes that are passed over."""
        cluster, first, pod = self._cluster, self._result.scheduling, workload.sets[0].pod
        if first.stuck and first.verdict == "error":
            erring = first.stuck.by_fit[Fit.ERROR][:1]
            cycle = SchedulingCycle(self._scenario.context, cluster, cluster.state, pod, True, erring)
            report.scheduler_message = cycle.scheduler_message(pod.name)
        if first.first and first.first.volumes and first.first.volumes.passed_over:
            own_cycle = SchedulingCycle(self._scenario.context, cluster, cluster.state, pod, True, [])
            own_caveats = dict(zip(of_volumes(first.first), of_volumes(own_cycle), strict=True))
            report.caveats = [own_caveats.get(each, each) for each in report.caveats]
            if report.possible_reasons:
                report.possible_reasons = [own_caveats.get(each, each) for each in report.possible_reasons]
        for each in first.placements:
            own = place(self._scenario.context, cluster, cluster.state, workload, [each.node]).placements
            report.placements = [pod_placement(it.pod, cluster.table.names[it.node], it.claims) for it in own]
        report.fixes = list(report.fixes)
        for index, fix in enumerate(self._fixes):
            if workload.kind == "Pod" and any(step.target for step in fix.steps):
                report.fixes[index] = reported_fix(fix, self._scenario, pod)
            if fix.provisioning:
                report.fixes[index] = replace(
                    report.fixes[index], provisioning=_for_other_pod(fix.provisioning, workload)
                )


def _for_other_pod(launch: ProvisioningResult, workload: Workload) -> ProvisioningResult:
    """The provisioning of a single pod, for another like it."""
    pod = f"{workload.namespace}/{workload.name}"
    claims = [
        replace(each, pods=[pod], devices=dict(zip([pod], each.devices.values(), strict=False)))
        for each in launch.node_claims
    ]
    unplaced = [replace(each, pods=[pod], workloads=[f"{workload.kind} {pod}"]) for each in launch.unplaced]
    return replace(launch, node_claims=claims, unplaced=unplaced)


def _likeness(workload: Workload, cluster: Cluster, watched: set[str]) -> Hashable:
    """Equal for pods that get the same answer and the same fixes."""
    pod = workload.sets[0].pod
    volumes = [each for each in pod.spec.volumes if each.scheduled_source]
    passed_over = [each for each in volumes if each.persistent_volume_claim and cluster.leaves_out_volumes]
    spec = replace(pod.spec, volumes=tuple(each for each in volumes if each not in passed_over))
    try:
        resolve_claims(replace(pod, spec=replace(spec, scheduling_gates=())), True, cluster, cluster.state)
    except PreFilterFailure as blocked:
        if blocked.reason not in ("no-class", "no-template"):
            return workload.key
    generated = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
    for entry in spec.resource_claims:
        if entry.name in generated:
            claim = cluster.state.claims.get(f"{pod.namespace}/{generated[entry.name]}")
            template = cluster.templates.get(f"{pod.namespace}/{entry.resource_claim_template_name}")
            if not (claim and template and claim.spec == template.spec.spec) or claim.status.allocation:
                return workload.key
    reserved = [full_name(pod) in cluster.state.users.get(name, ()) for name in claims_named_by(pod)]
    labels = [pod.metadata.labels.get(key) for key in sorted(watched | _label_keys(pod))]
    if pod.unmodelled or pod.status.nominated_node_name or any(each.ephemeral for each in spec.volumes):
        return workload.key
    # The owner decides how a pod is spread, and the labels which Services select it.
    services = [repr(each) for each in cluster.controllers.spread_selectors(pod)]
    together = owner_of(pod), group_named_by(pod), workload.rollout and workload.rollout.deployment, *services
    return workload.kind, pod.namespace, repr(spec), len(passed_over), together, *labels, *generated, *reserved


def _label_keys(pod: Pod) -> set[str]:
    """The labels that a pod's affinity and spread rules look at."""
    options = (*attracting_terms(pod), *repelling_terms(pod), *(term for _, term in preferred_terms(pod)))
    keys = {key for term in options for key in term.mismatch_label_keys}
    rules: list[PodAffinityTerm | TopologySpreadConstraint] = [*options, *pod.spec.topology_spread_constraints]
    for rule in rules:
        keys.update(rule.match_label_keys)
        if rule.label_selector:
            keys.update(rule.label_selector.match_labels, (each.key for each in rule.label_selector.match_expressions))
    return keys


def _find(cluster: Cluster, name: str) -> Pod:
    pods = {full_name(pod): pod for pod in cluster.objects.pods}
    if name not in pods:
        if gap := cluster.objects.record.gap("Pod"):
            raise InputError(Problem("", "pod", None, f"the snapshot has no pod `{name}`. {gap}"))
        hint = did_you_mean(name, pods) or "; write namespace/name"
        raise InputError(Problem("", "pod", None, f"there is no pod `{name}`{hint}"))
    return pods[name]


def _bound(pod: Pod, cluster: Cluster) -> WorkloadReport:
    """A pod that needs no scheduling, with the allocation that it has."""
    claims = (cluster.state.claims.get(name) for name in claims_named_by(pod))
    held = [(claim.name, claim.status.allocation) for claim in claims if claim and claim.status.allocation]
    devices = [result.device for _, allocation in held for result in allocation.devices.results]
    node = pod.spec.node_name
    summary = f"It is already on {node}{f' with {listed(devices, 4)}' if devices else ''}."
    report = bare_report(
        for_pod(pod), "schedulable", f"It has ended ({pod.status.phase})." if is_finished(pod) else summary
    )
    if node:
        report.replicas.placed, report.placements = 1, [pod_placement(pod.name, node, held)]
    report.running = not is_finished(pod)
    return report


def _not_started(pod: Pod, failure: StartFailure, cluster: Cluster) -> WorkloadReport:
    report = _bound(pod, cluster)
    report.verdict, report.decided_by, report.running = (
        "notStarted",
        "kubelet" if pod.spec.node_name else "scheduler",
        UNSET,
    )
    report.summary, report.cause, report.waiting_helps = failure.cause.message, failure.cause, failure.waiting_helps
    report.next_steps, report.fixes_complete = [*failure.next_steps, *about_the_node(pod, failure.cause, cluster)], True
    report.owner, report.since, report.scheduler_said = (
        _owner(pod, cluster),
        failure.since or None,
        scheduler_said(pod, cluster),
    )
    return report


def _owner(pod: Pod, cluster: Cluster) -> str | None:
    owner = cluster.controllers.top_owner_of(pod)
    return object_text(owner) if owner else None


def _since(workload: Workload, cluster: Cluster) -> str | None:
    if workload.missing:
        return workload.missing.since or None
    if workload.kind == "Pod":
        return workload.sets[0].pod.metadata.creation_timestamp or None
    claim = (
        cluster.state.claims.get(f"{workload.namespace}/{workload.name}") if workload.kind == "ResourceClaim" else None
    )
    return (
        claim.metadata.creation_timestamp if claim else text_at(workload.document, "metadata", "creationTimestamp")
    ) or None


def _owner_of(workload: Workload, cluster: Cluster) -> str | None:
    return _owner(workload.sets[0].pod, cluster) if workload.kind == "Pod" else None
