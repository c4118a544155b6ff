"""Judging pods by a set of policies: filling in, then the walk."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from allocator.kube.core import Pod
from allocator.kube.resource import ResourceClaim
from allocator.policy.applicant import Applicant
from allocator.policy.constraints import Limits
from allocator.policy.filling import Filling, Offer, fill, offers
from allocator.policy.identity import Identity
from allocator.policy.model import Policy
from allocator.policy.outcomes import FALSE, HIDDEN, TRUE, UNKNOWN, Ground, Memo, mask_of, members
from allocator.policy.ruling import Finding, Ruling
from allocator.policy.sets import PolicySet
from allocator.policy.settings import Settings
from allocator.policy.standing import RuleTable, Standing
from allocator.policy.surroundings import Surroundings

_TEAM_ALLOW = "A team's allow does not count while noMatchAction is deny, so the walk goes on."
_WOULD_FILL = "If it were enforced, it would fill in what the pod lacks."
_NOT_ENFORCED = "It is not enforced, so the walk goes on."


class Judge:
    """Built once for a cluster, a policy set and settings. Threads may share it, and no pod makes it raise."""

    def __init__(self, policies: PolicySet, around: Surroundings, settings: Settings) -> None:
        self.policies, self.around, self.settings = policies, around, settings
        self._order = order = policies.policies
        self._table = RuleTable(order, around)
        self._limits = {n: Limits(p, around.default_class) for n, p in enumerate(order) if p.type == "constraint"}
        self._fillers = self.mask(lambda policy: policy.enforced and policy.fills)
        self._opt_outs = self.mask(lambda policy: policy.enforced and policy.type == "allow" and policy.rules.stable)
        self._guards = self.mask(lambda policy: policy.enforced and policy.type == "constraint" and not policy.team)
        self._of_teams = self.mask(lambda policy: bool(policy.team))
        self._offers = Memo(self._offers_of)
        self._satisfied = {number: Finding(order[number], "satisfied") for number in self._limits}

    def mask(self, wanted: Callable[[Policy], bool]) -> int:
        """These policies as a Standing has them: one bit for each, by its place in the order."""
        return mask_of(number for number, policy in enumerate(self._order) if wanted(policy))

    def read(
        self,
        pod: Any,
        *,
        namespace: str = "",
        requester: Identity | None = None,
        claims: Mapping[str, ResourceClaim] | None = None,
        stored: bool = False,
        typed: Pod | None = None,
    ) -> Applicant:
        """`namespace` overrides the pod's own, and `claims` the snapshot's. The pod is never changed.

        A `stored` pod is judged as if it were created again, and its decision may be `undetermined`.
        `typed` is the same pod decoded, if that is at hand.
        """
        known = self.around.claims if claims is None else claims
        return Applicant(pod, self.around, namespace, requester, known, stored, typed)

    def fill(self, pod: Applicant) -> Filling:
        """What a mutating webhook does."""
        return self._fill(pod, Standing(self._table, pod))

    def walk(self, pod: Applicant) -> Ruling:
        """What a validating webhook does: the pod is taken as it is."""
        return self._walk(pod, Standing(self._table, pod), Filling(pod, [], [], []))

    def decide(self, pod: Applicant) -> Ruling:
        """Both, one after the other."""
        standing = Standing(self._table, pod)
        filling = self._fill(pod, standing)
        unseen = members(standing.hidden & standing.live & (self._fillers | self._opt_outs))
        doubt = next((n for n in unseen if self._fill(pod, standing, seen=1 << n).patch != filling.patch), None)
        ruling = self._walk(pod, standing, filling)
        if doubt is not None:
            ruling.decision, ruling.deciding = "undetermined", self._hanging(doubt, standing)
        return ruling

    def _fill(self, pod: Applicant, standing: Standing, seen: int = 0, enforcing: int = 0) -> Filling:
        """Takes the hidden rules of `seen` as true, and the policies of `enforcing` as enforced."""
        true = standing.live & ~(standing.unknown | standing.hidden & ~seen)
        opt_outs = true & self._opt_outs
        before = (opt_outs & -opt_outs) - 1
        collected = true & (self._fillers | enforcing) & before
        guards = self._guards & ~standing.out_of_scope & before if collected & self._of_teams else 0
        return fill(pod, self._offers[collected, guards], self.around.priority_classes)

    def _offers_of(self, masks: tuple[int, int]) -> list[Offer]:
        collected, guards = ([self._limits[number] for number in members(mask)] for mask in masks)
        return offers(collected, guards, self.around.priority_classes)

    def _walk(self, unfilled: Applicant, standing: Standing, filling: Filling) -> Ruling:
        standing.complete(filling.pod)
        ruling = Ruling(self._order, standing, filling, self.settings.no_match_action, reached=len(self._order))
        might: dict[str, int] = {}
        for number in members(standing.live):
            outcome = standing.outcome(number)
            if outcome == FALSE:
                continue
            finding = self._find(number, standing, unfilled)
            if outcome == HIDDEN:
                if finding.reason and finding.policy.enforced:
                    might.setdefault(finding.decision, number)
                finding = Finding(finding.policy, "unknown", note="It cannot be previewed on a snapshot.")
            elif not finding.reason:
                if finding.outcome == "unknown" and finding.policy.enforced and finding.policy.type != "allow":
                    ruling.skipped.append(finding)
            elif finding.policy.enforced:
                ruling.findings[number] = ruling.deciding = finding
                ruling.decision, ruling.reached = finding.decision, number + 1
                break
            else:
                ruling.recorded.append(finding := finding._replace(note=_NOT_ENFORCED))
            ruling.findings[number] = finding
        might.pop(ruling.decision, None)
        for number in might.values():
            ruling.decision, ruling.deciding = "undetermined", self._hanging(number, standing)
        return ruling

    def _find(self, number: int, standing: Standing, unfilled: Applicant) -> Finding:
        """For a policy with no false rule, taking hidden ones as true."""
        policy = self._order[number]
        if standing.unknown >> number & 1:
            return self._unknown(policy, _grounds(standing, number, UNKNOWN))
        if policy.type == "constraint":
            return self._constrain(number, standing, unfilled)
        if policy.type == "allow" and policy.team and self.settings.no_match_action == "deny":
            return Finding(policy, "matched", note=_TEAM_ALLOW)
        reason = "PolicyAllowed" if policy.type == "allow" else "PolicyDenied"
        return Finding(policy, "matched", reason, _grounds(standing, number, TRUE))

    def _constrain(self, number: int, standing: Standing, unfilled: Applicant) -> Finding:
        limits, satisfied = self._limits[number], self._satisfied[number]
        violations = list(limits.violations(standing.pod))
        if violations and not limits.policy.enforced and limits.policy.fills:
            violations = list(limits.violations(self._fill(unfilled, standing, enforcing=1 << number).pod))
            satisfied = satisfied._replace(note=_WOULD_FILL)
        if violations:
            return Finding(limits.policy, "violated", "ConstraintViolated", violations)
        doubts = limits.doubts(standing.pod)
        return self._unknown(limits.policy, doubts) if doubts else satisfied

    def _unknown(self, policy: Policy, grounds: list[Ground]) -> Finding:
        if policy.type == "allow":
            return Finding(policy, "unknown", note="An allow that cannot be decided is skipped.")
        if self.settings.on_unknown == "skip":
            return Finding(policy, "unknown", "", grounds, "It is skipped, since onUnknown is skip.")
        return Finding(policy, "unknown", "Indeterminate", grounds, "It denies, since onUnknown is deny.")

    def _hanging(self, number: int, standing: Standing) -> Finding:
        return Finding(self._order[number], "unknown", "NotPreviewable", _grounds(standing, number, HIDDEN))


def _grounds(standing: Standing, number: int, outcome: str) -> list[Ground]:
    return [Ground(name, each.field, each.detail) for name, each in standing.checks(number) if each.outcome == outcome]
