"""What a set of policies would do to the pods of a snapshot, if each were created again."""

import dataclasses
import pickle
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, claims_named_by, full_name, is_finished
from allocator.devices.budget import Control
from allocator.devices.context import RunContext
from allocator.devices.solver import Fit
from allocator.kube import Caveat, InputError, Problem, Source
from allocator.kube.core import Pod, PodSpec
from allocator.kube.kinds import is_known
from allocator.kube.paths import Raw, dig, text_at
from allocator.kube.reading.entries import plain, read_entries
from allocator.kube.reading.scalars import Verbatim
from allocator.kube.snapshot import collector_paused
from allocator.nodes.bound_pods import PodInfo
from allocator.pipeline.options import read_options
from allocator.pipeline.stages.policy import evaluator_for
from allocator.policy import Decision, Evaluator, Policies, Policy, PolicySet, compile_policies
from allocator.policy.conditions import redacted_field
from allocator.policy.defaulting import Defaulting, DefaultValue, apply_to
from allocator.policy.evaluator import Auditor
from allocator.policy.outcomes import members
from allocator.policy.raw import items_at
from allocator.policy.rule_results import RuleResults
from allocator.scheduler.cycle import SchedulingCycle
from allocator.values.prose import listed, plural

_OUT_OF_TIME = "unknown", "The time limit was reached before it was tried."
_UNREADABLE = "unknown", "The pod cannot be read."
_NO_ROOM = "No node takes it as changed, even with its own place and devices freed."
_POOLS = " Nodes that a NodePool might add are not counted."
_MOST_GROUPS = 200
_MOST_PODS = 5
_PODS_BETWEEN_REPORTS = 50
_AUDIT = {
    "denied": "would be denied",
    "warned": "would get a warning",
    "audited": "would be recorded for audit",
    "changed": "would be changed",
    "undetermined": "cannot be previewed",
}
_CHANGE = {
    "newlyDenied": "would newly be denied",
    "newlyAllowed": "would newly be allowed",
    "newlyWarned": "would get a new warning",
    "newlyAudited": "would newly be recorded for audit",
    "changed": "would be changed",
    "unschedulable": "would no longer schedule",
    "unknown": "may no longer schedule",
    "undetermined": "cannot be previewed",
}


class Rescheduler:
    """A trial of each pod on its own, as if it restarted while all others kept running. One time limit covers all."""

    def __init__(self, cluster: Cluster, control: Control) -> None:
        # Placing reports its own progress, which would drown that of the whole job.
        self._cluster, self._context = cluster, RunContext(dataclasses.replace(control, progress=None))
        self._state = cluster.state.copy()
        self._last_fit: dict[Hashable, int] = {}

    def loss(self, stored: Pod, before: Defaulting, after: Defaulting) -> tuple[str, str] | None:
        """`unschedulable` or `unknown` and why; None if it fits now, or did not fit before either."""
        old, new = (_as_new(stored, defaulting) for defaulting in (before, after))
        if old.spec.scheduler_name != new.spec.scheduler_name:
            return "unknown", f"It would go to scheduler {new.spec.scheduler_name}, which may place it differently."
        if _no_narrower(new.spec, old.spec):
            return None
        if self._cluster.nodes_inferred:
            return "unknown", "The snapshot has no Nodes, so their labels and taints are not known."
        if self._context.budget.overdue:
            return _OUT_OF_TIME
        pod_info = self._cluster.running.get(full_name(stored))
        home = [pod_info.node] if pod_info else []
        with self._without(pod_info) as state:
            now = self._verdict(state, new, home)
            then = "" if now == "schedulable" else self._verdict(state, old, home)
        if then not in ("schedulable", "unknown"):
            return None
        if "unknown" in (now, then):
            return "unknown", "The search for a node reached its limit."
        return "unschedulable", _NO_ROOM + (_POOLS if self._cluster.objects.of_kind("NodePool") else "")

    @contextmanager
    def _without(self, pod_info: PodInfo | None) -> Iterator[ClusterState]:
        if pod_info is None:
            yield self._state
        elif any(claims_named_by(pod_info.pod)):
            state = self._state.copy()
            state.evict(pod_info)
            yield state
        else:
            with self._state.bound_pods.without(pod_info):
                yield self._state

    def _verdict(self, state: ClusterState, pod: Pod, home: list[int]) -> str:
        key, verdict = (pod.namespace, *pod.spec.node_selector.items()), "unschedulable"
        for nodes in self._rounds(pod, home, self._last_fit.get(key)):
            named = [node for node in nodes if pod.spec.node_name in ("", self._cluster.table.names[node])]
            cycle = SchedulingCycle(self._context, self._cluster, state, pod, True, named)
            if cycle.feasible:
                self._last_fit[key] = cycle.feasible[0]
                return "schedulable"
            verdict = (
                "error" if cycle.by_fit[Fit.ERROR] else "unknown" if cycle.by_fit[Fit.UNKNOWN] else "unschedulable"
            )
        return verdict

    def _rounds(self, pod: Pod, home: list[int], last: int | None) -> Iterator[Sequence[int]]:
        """Likely nodes first, since one that fits settles it; then all that its selector leaves."""
        table, selector = self._cluster.table, pod.spec.node_selector
        for node in dict.fromkeys([*home, *([] if last is None else [last])]):
            if selector.items() <= table.labels[node].items():
                yield [node]
        if nodes := sorted(table.labelled(selector)):
            yield nodes


def _as_new(stored: Pod, defaulting: Defaulting) -> Pod:
    pod = apply_to(stored, defaulting)
    return replace(pod, spec=replace(pod.spec, node_name=defaulting.pod.spec.node_name))


def _no_narrower(new: PodSpec, old: PodSpec) -> bool:
    """Spread counts only the nodes that a pod selects, so with it even a wider choice can be a worse one."""
    if new.topology_spread_constraints:
        return new.node_selector == old.node_selector and set(new.tolerations) == set(old.tolerations)
    return new.node_selector.items() <= old.node_selector.items() and set(new.tolerations) >= set(old.tolerations)


@dataclass
class _Group:
    message: str
    count: int = 0
    pods: list[str] = field(default_factory=list)


class Tally:
    """Counts of pods by decision, with examples of each."""

    def __init__(self, effects: Iterable[str]) -> None:
        self._groups: dict[str, dict[tuple[str, ...], _Group]] = {effect: {} for effect in effects}

    def add(self, effect: str, pod: Raw, policy: str, reason: str, message: Callable[[], str]) -> None:
        """A group's message is that of its first pod."""
        groups, key = self._groups[effect], (*owner_of(pod), policy, reason)
        if key not in groups:
            groups[key] = _Group(message())
        group = groups[key]
        group.count += 1
        if group.count <= _MOST_PODS:
            group.pods.append(text_at(pod, "metadata", "name"))

    def to_dict(self) -> dict[str, Any]:
        return {
            "counts": {effect: sum(each.count for each in groups.values()) for effect, groups in self._groups.items()},
            "groups": {effect: _largest(_rows(groups)) for effect, groups in self._groups.items()},
            "groupsLeftOut": {effect: max(len(groups) - _MOST_GROUPS, 0) for effect, groups in self._groups.items()},
        }


def _rows(groups: dict[tuple[str, ...], _Group]) -> Iterator[Raw]:
    for (namespace, kind, name, policy, reason), group in groups.items():
        owner = {"kind": kind, "namespace": namespace, "name": name, "count": group.count, "pods": group.pods}
        yield owner | {"policy": policy or None, "reason": reason, "message": group.message}


def _largest(rows: Iterable[Raw]) -> list[Raw]:
    def order(row: Raw) -> tuple[Any, ...]:
        return -row["count"], row["namespace"], row["kind"], row["name"], row["policy"] or "", row["reason"]

    return sorted(rows, key=order)[:_MOST_GROUPS]


def owner_of(pod: Raw) -> tuple[str, str, str]:
    """The namespace, kind and name of the pod's controller, or its own. A Deployment stands for its ReplicaSets."""
    metadata = pod.get("metadata")
    namespace, owners = text_at(metadata, "namespace") or "default", items_at(metadata, "ownerReferences")
    if not owners:
        return namespace, "Pod", text_at(metadata, "name")
    owner = next((each for each in owners if dig(each, "controller")), owners[0])
    kind, name, revision = (
        text_at(owner, "kind"),
        text_at(owner, "name"),
        text_at(metadata, "labels", "pod-template-hash"),
    )
    if kind == "ReplicaSet" and revision and name.endswith(f"-{revision}"):
        return namespace, "Deployment", name.removesuffix(f"-{revision}")
    return namespace, kind, name


class Matches:
    """How many pods each policy matches, and for how many that is not known."""

    def __init__(self, policies: PolicySet) -> None:
        self._policies = policies.policies
        self._sure: Counter[int] = Counter()
        self._unsure: Counter[int] = Counter()

    def add(self, rule_results: RuleResults) -> None:
        rule_results.settle()
        unsure = rule_results.live & (rule_results.unknown | rule_results.hidden)
        self._sure[rule_results.live & ~unsure] += 1
        self._unsure[unsure] += 1

    def to_dict(self) -> dict[str, dict[str, int]]:
        return {"matches": self._by_name(self._sure), "mayMatch": self._by_name(self._unsure)}

    def _by_name(self, masks: Counter[int]) -> dict[str, int]:
        counts = [0] * len(self._policies)
        for mask, times in masks.items():
            for number in members(mask):
                counts[number] += times
        # Where a team's policy has the name of one in the snapshot, the count is the team's.
        pairs = sorted(zip(self._policies, counts, strict=True), key=lambda pair: not pair[0].from_snapshot)
        return {policy.name: count for policy, count in pairs}


def policy_impact(
    cluster: Cluster,
    objects: Source,
    policies: Policies,
    *,
    before: Policies = None,
    settings: Mapping[str, Any] | None = None,
    control: Control | None = None,
) -> dict[str, Any]:
    """Judge every unfinished pod of `objects`, which `cluster` was loaded from. Raises InputError and Cancelled.

    With `before` None, `mode` is "audit" and the effects are denied, warned, audited, changed and undetermined.
    Otherwise (pass `[]` for no policies) it is "change", with newlyDenied, newlyAllowed, newlyWarned, newlyAudited,
    changed, unschedulable and unknown (both among the changed) and undetermined. The result is

        {"mode", "pods": how many were judged, "summary": one sentence,
         "counts": {effect: pods},
         "groups": {effect: [{"kind", "namespace", "name": the owner, "count", "pods": up to 5 names,
                              "policy": name or None, "reason", "message"}]},   # the 200 largest
         "groupsLeftOut": {effect: groups},
         "matches": {policy: pods}, "mayMatch": {policy: pods},   # it matches nothing only if both are 0
         "notPreviewable": [{"policy", "message"}], "caveats": [{"code", "message"}]}
    """
    impact = PolicyImpact(cluster, objects, policies, before=before, settings=settings, control=control)
    return impact.combined([impact.measure()])


class PolicyImpact:
    """The steps of `policy_impact`, for a caller that divides the pods among processes."""

    def __init__(
        self,
        cluster: Cluster,
        objects: Source,
        policies: Policies,
        *,
        before: Policies = None,
        settings: Mapping[str, Any] | None = None,
        control: Control | None = None,
    ) -> None:
        self._control, options = control or Control(), read_options(policies, settings)
        self._after = evaluator_for(cluster, options)
        self._before = None
        if before is not None:
            self._before = evaluator_for(cluster, dataclasses.replace(options, policies=compile_policies(before)))
        self._effects = _CHANGE if self._before else _AUDIT
        with collector_paused():
            self._pods, self._caveats = _pods(cluster, objects)
        self._rescheduler = Rescheduler(cluster, self._control)

    def measure(self, part: int = 0, parts: int = 1) -> dict[str, Any]:
        """JSON for `combined`, about one of so many parts of the pods. Those of one owner are in the same part."""
        pods = [pod for pod in self._pods if pod.owner % parts == part]
        auditor, tally, matches = Auditor(self._after), Tally(self._effects), Matches(self._after.policies)
        comparison = self._before and _Comparison(self._before, self._after, tally, self._rescheduler)
        for done, pod in enumerate(pods):
            if not done % _PODS_BETWEEN_REPORTS:
                self._control.report(done, len(pods), "Judging pods")
            raw = pickle.loads(pod.pickled)
            decision = auditor.decide(raw, pod.typed)
            matches.add(decision.rule_results)
            if comparison:
                comparison.add(raw, pod.typed, decision)
            else:
                _audit(raw, decision, tally)
        self._control.report(len(pods), len(pods), "Judging pods")
        return tally.to_dict() | matches.to_dict()

    def combined(self, parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The result of `policy_impact`, from the measures of all the parts."""

        def totals(key: str) -> dict[str, int]:
            return {name: sum(part[key][name] for part in parts) for name in parts[0][key]}

        groups = {effect: [row for part in parts for row in part["groups"][effect]] for effect in self._effects}
        counts, left_out = totals("counts"), totals("groupsLeftOut")
        everyone = {each.name: each for side in (self._before, self._after) if side for each in side.policies}
        return {
            "mode": "change" if self._before else "audit",
            "pods": len(self._pods),
            "summary": _summary(len(self._pods), counts, self._effects),
            "counts": counts,
            "groups": {effect: _largest(rows) for effect, rows in groups.items()},
            "groupsLeftOut": {effect: left_out[effect] + len(rows[_MOST_GROUPS:]) for effect, rows in groups.items()},
            "matches": totals("matches"),
            "mayMatch": totals("mayMatch"),
            "notPreviewable": [
                {"policy": name, "message": why} for name, each in everyone.items() if (why := _blind_spot(each))
            ],
            "caveats": [each.to_dict() for each in (*self._after.policies.caveats, *self._caveats)],
        }


class _StoredPod(NamedTuple):
    """A pod with the number of its owner, and its typed form unless loading skipped it.

    All its fields are kept pickled, which takes less memory and none of the garbage collector's time.
    """

    pickled: bytes
    typed: Pod | None
    owner: int


def _pods(cluster: Cluster, objects: Source) -> tuple[list[_StoredPod], list[Caveat]]:
    """The unfinished ones."""
    typed = {(pod.namespace, pod.name): pod for pod in cluster.objects.pods}
    found: dict[object, _StoredPod | None] = {}
    owners: dict[tuple[str, str, str], int] = {}
    for entry in read_entries(objects, Verbatim.KEYS):
        if isinstance(entry, Problem):
            raise InputError(entry)
        if text_at(raw := entry.value, "kind") == "Pod" and is_known(raw):
            key = text_at(raw, "metadata", "namespace") or "default", text_at(raw, "metadata", "name")
            pod = None
            if text_at(raw, "status", "phase") not in ("Succeeded", "Failed"):
                pickled = pickle.dumps(raw if entry.place.reader else plain(raw))
                pod = _StoredPod(pickled, typed.get(key), owners.setdefault(owner_of(raw), len(owners)))
            found[key if key[1] else len(found)] = pod
    pods = list(filter(None, found.values()))
    absent = sum(not is_finished(pod) for pod in typed.values()) - len(pods)
    message = f"The objects lack {plural(absent, 'pod')} of the cluster; give the snapshot that it was loaded from."
    return pods, [Caveat("PodsMissing", message)] if absent > 0 else []


def _audit(pod: Raw, decision: Decision, tally: Tally) -> None:
    if decision.decision != "allow":
        _add_decision("denied" if decision.decision == "deny" else "undetermined", pod, decision, tally)
    elif decision.defaulting.taken:
        tally.add(
            "changed",
            pod,
            decision.defaulting.taken[0].policy,
            "Filled",
            partial(_difference, None, decision.defaulting),
        )
    if decision.decision != "undetermined":
        _add_remarks(pod, decision, None, tally)


def _add_decision(effect: str, pod: Raw, decision: Decision, tally: Tally) -> None:
    tally.add(
        effect, pod, decision.deciding.policy.name if decision.deciding else "", decision.reason, decision.message
    )


def _add_remarks(pod: Raw, decision: Decision, old: Decision | None, tally: Tally) -> None:
    """The first warning and the first audit record that are new."""
    if not (decision.recorded or decision.skipped):
        return
    effects = ("newlyWarned", "newlyAudited") if old else ("warned", "audited")
    for effect, mode in zip(effects, ("warn", "audit"), strict=True):
        known = {each.policy.name for each in old.remarks(mode)} if old else ()
        if first := next((each for each in decision.remarks(mode) if each.policy.name not in known), None):
            tally.add(effect, pod, first.policy.name, first.reason or "Indeterminate", first.remark)


class _Comparison:
    def __init__(self, before: Evaluator, after: Evaluator, tally: Tally, rescheduler: Rescheduler) -> None:
        self._before, self._tally, self._rescheduler = Auditor(before), tally, rescheduler
        shared = {policy.text for policy in before.policies} & {policy.text for policy in after.policies}
        self._gone, self._new = (each.mask(lambda policy: policy.text not in shared) for each in (before, after))

    def add(self, pod: Raw, typed: Pod | None, new: Decision) -> None:
        old, tally = self._before.decide(pod, typed), self._tally
        old.rule_results.settle()
        if not (old.rule_results.live & self._gone or new.rule_results.live & self._new):
            return  # Whatever happens to it, and whether or not that is known, it is what happened before.
        for decision in (new, old):
            if decision.decision == "undetermined":
                return _add_decision("undetermined", pod, decision, tally)
        _add_remarks(pod, new, old, tally)
        if (old.decision, new.decision) == ("allow", "deny"):
            _add_decision("newlyDenied", pod, new, tally)
        elif (old.decision, new.decision) == ("deny", "allow"):
            cause = new.deciding or old.deciding
            tally.add("newlyAllowed", pod, cause.policy.name if cause else "", new.reason, partial(_relief, old, new))
        elif new.decision == "allow" and _values(old.defaulting) != _values(new.defaulting):
            differing = _only_in(new.defaulting, old.defaulting) or _only_in(old.defaulting, new.defaulting)
            policy = next((each for each in differing if each.slot.key), differing[0]).policy
            tally.add("changed", pod, policy, "Filled", partial(_difference, old.defaulting, new.defaulting))
            loss = self._rescheduler.loss(typed, old.defaulting, new.defaulting) if typed else _UNREADABLE
            if loss:
                message = partial(_difference, old.defaulting, new.defaulting, loss[1])
                tally.add(loss[0], pod, policy, loss[0].capitalize(), message)


def _values(defaulting: Defaulting) -> set[object]:
    return {(each.slot, each.value) for each in defaulting.taken}


def _only_in(defaulting: Defaulting | None, other: Defaulting | None) -> list[DefaultValue]:
    known = _values(other) if other else set()
    return [each for each in (defaulting.taken if defaulting else ()) if (each.slot, each.value) not in known]


def _difference(old: Defaulting | None, new: Defaulting, ending: str = "") -> str:
    parts = [
        f"{verb} {listed(f'{each.text} in {each.slot.path}' for each in offers)}"
        for verb, offers in (("get", _only_in(new, old)), ("no longer get", _only_in(old, new)))
        if offers
    ]
    return f"It would {', and '.join(parts)}. {ending}".strip()


def _relief(old: Decision, new: Decision) -> str:
    return new.message() if new.deciding else f"This no longer holds: {old.message()}"


def _blind_spot(policy: Policy) -> str:
    rules = policy.rules
    if rules.condition and (field := redacted_field(rules.condition)):
        return f"Its condition reads {field}, which a snapshot does not keep."
    if rules.subjects or rules.rbac_use or (rules.condition and "request" in rules.condition.variables):
        return "It depends on who creates a pod, which a snapshot does not record."
    return ""


def _summary(pods: int, counts: Mapping[str, int], effects: Mapping[str, str]) -> str:
    parts = [f"{counts[effect]:,} {text}" for effect, text in effects.items() if counts[effect]]
    if not pods:
        return "The snapshot has no unfinished pods to check."
    return f"Of {plural(pods, 'pod')}, {listed(parts, len(parts)) or 'none would be affected'}."
