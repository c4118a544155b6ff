"""What a set of policies would do to the pods of a snapshot, if each were created again."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from allocator.devices.budget import Control
from allocator.explain.policies.rescheduling import Rescheduler
from allocator.explain.policies.tally import Matches, Tally
from allocator.kube import Caveat, InputError, Problem, Source
from allocator.kube.core import Pod
from allocator.kube.headers import is_known
from allocator.kube.paths import Raw, text_at
from allocator.kube.reading.entries import read_entries
from allocator.kube.reading.scalars import Verbatim
from allocator.kube.snapshot import collector_paused
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.policing import judge_for
from allocator.pipeline.settings import read_terms
from allocator.pipeline.state import is_finished
from allocator.policy import Judge, Policies, Policy, Ruling, compile_policies
from allocator.policy.auditing import Auditor
from allocator.policy.conditions import redacted_field
from allocator.policy.filling import Filling, Offer
from allocator.values.prose import listed, plural

_PODS_BETWEEN_REPORTS = 250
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
    limits, terms = control or Control(), read_terms(policies, settings)
    judge_of = partial(judge_for, cluster, settings=terms.for_policy, well_known=terms.well_known)
    judge, earlier = judge_of(terms.policies), None if before is None else judge_of(compile_policies(before))
    effects = _CHANGE if earlier else _AUDIT
    auditor, tally, matches = Auditor(judge), Tally(effects), Matches(judge.policies)
    comparison = earlier and _Comparison(earlier, judge, tally)
    with collector_paused():
        pods, caveats = _pods(cluster, objects)
        for done, (raw, typed) in enumerate(pods):
            if not done % _PODS_BETWEEN_REPORTS:
                limits.report(done, len(pods), "Judging pods")
            ruling = auditor.decide(raw, typed)
            matches.add(ruling.standing)
            if comparison:
                comparison.add(raw, typed, ruling)
            else:
                _audit(raw, ruling, tally)
    limits.report(len(pods), len(pods), "Judging pods")
    if comparison:
        comparison.reschedule(cluster, limits)
    counted = tally.to_dict()
    everyone = {policy.name: policy for policy in (*(earlier.policies if earlier else ()), *judge.policies)}
    return {
        "mode": "change" if earlier else "audit",
        "pods": len(pods),
        "summary": _summary(len(pods), counted["counts"], effects),
        **counted,
        **matches.to_dict(),
        "notPreviewable": [{"policy": name, "message": why} for name, p in everyone.items() if (why := _blind_spot(p))],
        "caveats": [each.to_dict() for each in (*judge.policies.caveats, *caveats)],
    }


def _pods(cluster: Cluster, objects: Source) -> tuple[list[tuple[Raw, Pod | None]], list[Caveat]]:
    """The unfinished ones, each with its typed form unless loading skipped it."""
    typed = {(pod.namespace, pod.name): pod for pod in cluster.objects.pods}
    found: dict[object, tuple[Raw, Pod | None]] = {}
    for entry in read_entries(objects, Verbatim.KEYS):
        if isinstance(entry, Problem):
            raise InputError(entry)
        if text_at(raw := entry.value, "kind") == "Pod" and is_known(raw):
            key = text_at(raw, "metadata", "namespace") or "default", text_at(raw, "metadata", "name")
            found[key if key[1] else len(found)] = raw, typed.get(key)
    pods = [pair for pair in found.values() if text_at(pair[0], "status", "phase") not in ("Succeeded", "Failed")]
    absent = sum(not is_finished(pod) for pod in typed.values()) - len(pods)
    message = f"The objects lack {plural(absent, 'pod')} of the cluster; give the snapshot that it was loaded from."
    return pods, [Caveat("PodsMissing", message)] if absent > 0 else []


def _audit(pod: Raw, ruling: Ruling, tally: Tally) -> None:
    if ruling.decision != "allow":
        _add_decision("denied" if ruling.decision == "deny" else "undetermined", pod, ruling, tally)
    elif ruling.filling.taken:
        tally.add("changed", pod, ruling.filling.taken[0].policy, "Filled", partial(_difference, None, ruling.filling))
    if ruling.decision != "undetermined":
        _add_remarks(pod, ruling, None, tally)


def _add_decision(effect: str, pod: Raw, ruling: Ruling, tally: Tally) -> None:
    tally.add(effect, pod, ruling.deciding.policy.name if ruling.deciding else "", ruling.reason, ruling.message)


def _add_remarks(pod: Raw, ruling: Ruling, old: Ruling | None, tally: Tally) -> None:
    """The first warning and the first audit record that are new."""
    if not (ruling.recorded or ruling.skipped):
        return
    effects = ("newlyWarned", "newlyAudited") if old else ("warned", "audited")
    for effect, mode in zip(effects, ("warn", "audit"), strict=True):
        known = {each.policy.name for each in old.remarks(mode)} if old else ()
        if first := next((each for each in ruling.remarks(mode) if each.policy.name not in known), None):
            tally.add(effect, pod, first.policy.name, first.reason or "Indeterminate", first.remark)


class _Comparison:
    def __init__(self, before: Judge, after: Judge, tally: Tally) -> None:
        self._before, self._tally = Auditor(before), tally
        shared = {policy.text for policy in before.policies} & {policy.text for policy in after.policies}
        self._gone, self._new = (each.mask(lambda policy: policy.text not in shared) for each in (before, after))
        self._changed: list[tuple[Raw, Pod | None, str, Filling, Filling]] = []

    def add(self, pod: Raw, typed: Pod | None, new: Ruling) -> None:
        old, tally = self._before.decide(pod, typed), self._tally
        old.standing.settle()
        if not (old.standing.live & self._gone or new.standing.live & self._new):
            return  # Whatever happens to it, and whether or not that is known, it is what happened before.
        for ruling in (new, old):
            if ruling.decision == "undetermined":
                return _add_decision("undetermined", pod, ruling, tally)
        _add_remarks(pod, new, old, tally)
        if (old.decision, new.decision) == ("allow", "deny"):
            _add_decision("newlyDenied", pod, new, tally)
        elif (old.decision, new.decision) == ("deny", "allow"):
            cause = new.deciding or old.deciding
            tally.add("newlyAllowed", pod, cause.policy.name if cause else "", new.reason, partial(_relief, old, new))
        elif new.decision == "allow" and _values(old.filling) != _values(new.filling):
            differing = _only_in(new.filling, old.filling) or _only_in(old.filling, new.filling)
            policy = next((each for each in differing if each.slot.key), differing[0]).policy
            tally.add("changed", pod, policy, "Filled", partial(_difference, old.filling, new.filling))
            self._changed.append((pod, typed, policy, old.filling, new.filling))

    def reschedule(self, cluster: Cluster, control: Control) -> None:
        rescheduler = Rescheduler(cluster, control)
        for done, (pod, typed, policy, old, new) in enumerate(self._changed):
            if not done % 20:
                control.report(done, len(self._changed), "Placing the pods that would change")
            if loss := rescheduler.loss(typed, old, new) if typed else ("unknown", "The pod cannot be read."):
                reason = loss[0].capitalize()
                self._tally.add(loss[0], pod, policy, reason, partial(_difference, old, new, loss[1]))


def _values(filling: Filling) -> set[object]:
    return {(each.slot, each.value) for each in filling.taken}


def _only_in(filling: Filling | None, other: Filling | None) -> list[Offer]:
    known = _values(other) if other else set()
    return [each for each in (filling.taken if filling else ()) if (each.slot, each.value) not in known]


def _difference(old: Filling | None, new: Filling, ending: str = "") -> str:
    parts = [
        f"{verb} {listed(f'{each.text} in {each.slot.path}' for each in offers)}"
        for verb, offers in (("get", _only_in(new, old)), ("no longer get", _only_in(old, new)))
        if offers
    ]
    return f"It would {', and '.join(parts)}. {ending}".strip()


def _relief(old: Ruling, new: Ruling) -> str:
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
        return "The snapshot has no unfinished pods to judge."
    return f"Of {plural(pods, 'pod')}, {listed(parts, len(parts)) or 'none would be affected'}."
