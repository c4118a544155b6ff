"""Diagnosing the pending pods of a snapshot. Pods that differ only in name are worked out once."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from msgspec.structs import replace

from allocator.devices.budget import Control
from allocator.explain.discrepancy import possible_reasons, scheduler_said
from allocator.explain.fixes import fix_dict
from allocator.explain.fixes.trials import StoredQuestion
from allocator.explain.health import findings
from allocator.explain.new_nodes import device_failures
from allocator.explain.report import Report
from allocator.explain.story import deciding, with_stages
from allocator.explain.uncertain import with_certainty
from allocator.explain.workload import explain_journey, placement_dict, workload_dict
from allocator.kube import Caveat, InputError, Problem, Uncertainty
from allocator.kube.core import Pod
from allocator.kube.paths import Raw
from allocator.kube.placement import PodAffinityTerm, TopologySpreadConstraint
from allocator.kube.problems import did_you_mean
from allocator.kube.resource import DeviceClaim
from allocator.nodes.affinity import attracting_terms, repelling_terms
from allocator.pipeline.certainty import WORKLOAD_KINDS, Certainty, missing_kinds
from allocator.pipeline.claims import Blocked, PodClaim, resolve_claims
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.cluster_reasons import NotStarted, kubelet_reason, not_started
from allocator.pipeline.extended import ENTRY
from allocator.pipeline.placing import Placing
from allocator.pipeline.queueing import skipped_caveats
from allocator.pipeline.road import Admission, Journey, Road, waiting
from allocator.pipeline.settings import Terms
from allocator.pipeline.state import claims_named_by, full_name, is_finished
from allocator.pipeline.subjects import Subject, for_pod
from allocator.pipeline.work import Work
from allocator.values.prose import listed


def run_diagnosis(cluster: Cluster, pod: str | None, terms: Terms, control: Control) -> Report:
    caveats = [*cluster.caveats, *skipped_caveats(cluster)]
    if pod is None:
        subjects = list(waiting(cluster))
    else:
        found = _find(cluster, pod)
        if found.spec.node_name or is_finished(found):
            return Report(cluster, [_bound(found, cluster)], caveats, findings=[], **deciding([]))
        subjects = [for_pod(found, cluster.objects.raw.get(found.key))]
    watched = {key for each in cluster.state.residents.repelling for key in _label_keys(each.pod)}
    known: dict[Hashable, _Diagnosis] = {}
    workloads = []
    for done, subject in enumerate(subjects):
        control.report(done, len(subjects), f"Diagnosing {subject.namespace}/{subject.name}")
        work = Work(control)
        road = Road(work, cluster, terms)
        admission = road.admit(subject, cluster.state)
        key = _queued_likeness(admission) or (_likeness(subject, cluster, watched), _standing(admission))
        diagnosis = known.get(key) or _Diagnosis(StoredQuestion(work, cluster, terms, subject), road, admission)
        if diagnosis.carries_over:
            known[key] = diagnosis
        workloads.append(diagnosis.of(admission))
    health = findings(cluster, terms.for_kueue) if pod is None else []
    stages = deciding(workloads)
    if pod is None:
        listed_already = {subject.key for subject in subjects}
        workloads += (_not_started(each, cluster) for each in not_started(cluster) if each.key not in listed_already)
    unseen = missing_kinds(cluster, WORKLOAD_KINDS) if pod is None else None
    return Report(cluster, workloads, caveats, uncertainty=unseen, findings=health, **stages)


def _queued_likeness(admission: Admission) -> Hashable:
    """For a Workload, or a pod that Kueue holds back; else None."""
    subject, refusal = admission.subject, admission.refusal
    if refusal and subject.kind == "Workload":
        sets = [(each.name, each.count, repr(each.pod.spec), repr(each.pod.metadata.labels)) for each in subject.sets]
        return subject.namespace, refusal.facts["localQueue"], refusal.message, *sets
    return subject.key if refusal or subject.kind == "Workload" else None


def _standing(admission: Admission) -> Hashable:
    """The policies that bear on a pod also decide which edits it may be offered."""
    return tuple(row["outcome"] for row in admission.policy.result["trace"])


class _Diagnosis:
    """The answer for one subject, ready to be given for any other like it."""

    def __init__(self, question: StoredQuestion, road: Road, admission: Admission) -> None:
        self._question, self._subject = question, admission.subject
        self._cluster = cluster = question.base
        (self._journey,), _ = road.provide([road.place(admission, cluster.state)], device_failures)
        placing, explanation = self._journey.placing, explain_journey(self._journey, cluster, question.terms, question)
        self._fixes = explanation.fixes
        self._answer = workload_dict(placing, cluster, explanation, question)
        if self._journey.fits and self._subject.kind == "Pod":
            own = [Caveat(**each) for each in self._answer["caveats"]]
            self._answer["possibleReasons"] = [each.to_dict() for each in possible_reasons(placing, own)]
        elif self._journey.fits and self._subject.kind == "Workload":
            self._answer["summary"] = (
                f"It has no quota yet, but would get it at the head of its queue. {self._answer['summary']}"
            )

    @property
    def carries_over(self) -> bool:
        """A fix's NodeClaims name a Workload's pods, which another Workload does not share."""
        return self._subject.kind != "Workload" or not any(fix.provisioning for fix in self._fixes)

    def of(self, admission: Admission) -> dict[str, Any]:
        subject, launch = admission.subject, self._journey.provisioning
        answer: dict[str, Any] = self._answer | {"name": subject.name}
        if subject.kind == "Pod":
            answer["schedulerSaid"] = scheduler_said(subject.sets[0].pod, self._cluster)
        if subject.key != self._subject.key and subject.kind != "Workload":
            launch = self._carry_over(answer, subject)
        answer = with_stages(answer, Journey(admission, self._journey.placing, launch), self._cluster)
        if answer["verdict"] == "schedulable" and subject.kind == "Pod":
            answer["summary"] = f"The cluster gives no reason for it to be pending. {answer['summary']}"
        return answer

    def _carry_over(self, answer: dict[str, Any], subject: Subject) -> Raw | None:
        """Puts the other subject's names in the answer, and gives its provisioning."""
        first, namespace = self._subject, subject.namespace
        claims = dict(zip(_claim_names(first, self._cluster), _claim_names(subject, self._cluster), strict=True))
        for old, new in claims.items() if answer["verdict"] == "error" else ():
            answer["schedulerMessage"] = answer["schedulerMessage"].replace(
                f"claim {namespace}/{old}", f"claim {namespace}/{new}"
            )
        answer["placements"] = [
            each
            | {"pod": subject.name, "claims": [c | {"name": claims.get(c["name"], c["name"])} for c in each["claims"]]}
            for each in answer["placements"]
        ]
        names = claims | {
            f"{kind}{namespace}/{first.name}": f"{kind}{namespace}/{subject.name}" for kind in ("", f"{first.kind} ")
        }
        answer["fixes"] = [
            fix_dict(fix, self._question, {first.key: subject.key})
            if any(s.target == first.key for s in fix.steps)
            else told
            for fix, told in zip(self._fixes, answer["fixes"], strict=True)
        ]
        answer["fixes"] = [_renamed(each, names) if "provisioning" in each else each for each in answer["fixes"]]
        launch: Raw | None = _renamed(self._journey.provisioning, names)
        return launch


def _renamed(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): _renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    return names.get(value, value) if isinstance(value, str) else value


def _claim_names(subject: Subject, cluster: Cluster) -> list[str]:
    pod = subject.sets[0].pod
    try:
        claims = [*resolve_claims(pod, True, cluster, cluster.state), PodClaim(ENTRY, DeviceClaim())]
    except Blocked:
        return []
    return [each.for_pod(pod.namespace, pod.name).name for each in claims]


def _likeness(subject: Subject, cluster: Cluster, watched: set[str]) -> Hashable:
    """Equal for pods that get the same answer and the same fixes."""
    pod = subject.sets[0].pod
    spec = replace(pod.spec, volumes=tuple(each for each in pod.spec.volumes if each.scheduled_source))
    try:
        resolve_claims(replace(pod, spec=replace(spec, scheduling_gates=())), True, cluster, cluster.state)
    except Blocked as blocked:
        if blocked.reason not in ("no-class", "no-template"):
            return subject.key
    generated = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
    for entry in spec.resource_claims:
        if entry.name in generated:
            claim = cluster.state.claims.get(f"{pod.namespace}/{generated[entry.name]}")
            template = cluster.templates.get(f"{pod.namespace}/{entry.resource_claim_template_name}")
            if not (claim and template and claim.spec == template.spec.spec) or claim.status.allocation:
                return subject.key
    reserved = [full_name(pod) in cluster.state.users.get(name, ()) for name in claims_named_by(pod)]
    labels = [pod.metadata.labels.get(key) for key in sorted(watched | _label_keys(pod))]
    if pod.unmodelled or pod.status.nominated_node_name:
        return subject.key
    return subject.kind, pod.namespace, repr(spec), *labels, *generated, *reserved


def _label_keys(pod: Pod) -> set[str]:
    """The labels that a pod's affinity and spread rules look at."""
    terms = (*attracting_terms(pod), *repelling_terms(pod))
    keys = {key for term in terms for key in term.mismatch_label_keys}
    rules: list[PodAffinityTerm | TopologySpreadConstraint] = [*terms, *pod.spec.topology_spread_constraints]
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


def _bound(pod: Pod, cluster: Cluster) -> dict[str, Any]:
    """A pod that needs no scheduling, with the allocation that it has."""
    claims = (cluster.state.claims.get(name) for name in claims_named_by(pod))
    held = [(claim.name, claim.status.allocation) for claim in claims if claim and claim.status.allocation]
    devices = [result.device for _, allocation in held for result in allocation.devices.results]
    node = pod.spec.node_name
    summary = f"It is already on {node}{f' with {listed(devices, 4)}' if devices else ''}."
    nothing = Placing(for_pod(pod), cluster.state, cluster.state, ())
    answer = workload_dict(nothing, cluster, None) | {
        "summary": f"It has ended ({pod.status.phase})." if is_finished(pod) else summary,
        "replicas": {"wanted": 1, "placed": int(bool(node))},
        "placements": [placement_dict(pod.name, node, held)] if node else [],
    }
    if reason := kubelet_reason(pod, cluster):
        return with_certainty(answer, _disagreeing(reason)) | {"summary": reason}
    return answer | {"running": not is_finished(pod)}


def _not_started(found: NotStarted, cluster: Cluster) -> dict[str, Any]:
    if found.pod:
        return _bound(found.pod, cluster)
    nothing = Placing(Subject(*found.key, ()), cluster.state, cluster.state, ())
    return with_certainty(workload_dict(nothing, cluster, None), _disagreeing(found.message))


def _disagreeing(message: str) -> Certainty:
    return Certainty((Uncertainty("ClusterDisagrees", message, "ClusterDisagrees"),))
