"""Checks pods against a set of policies: first the defaults, then each policy in order."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from allocator.cel.paths import Path
from allocator.kube.core import Pod
from allocator.kube.paths import Raw
from allocator.kube.resource import ResourceClaim
from allocator.policy.admission_request import AdmissionRequest
from allocator.policy.cluster_info import ClusterInfo
from allocator.policy.conditions import redacted_field
from allocator.policy.constraints import Limits
from allocator.policy.decision import Decision, PolicyOutcome
from allocator.policy.defaulting import Defaulting, DefaultValue, fill, offers
from allocator.policy.identity import Identity
from allocator.policy.model import Policy
from allocator.policy.outcomes import FALSE, HIDDEN, TRUE, UNKNOWN, BoundedCache, DecidingRule, mask_of, members
from allocator.policy.rule_results import RuleResults, RuleTable, watched_labels
from allocator.policy.sets import PolicySet
from allocator.policy.settings import Settings

_TEAM_ALLOW = "A team's allow does not count while noMatchAction is deny, so the next policy is checked."
_WOULD_FILL = "If it were enforced, it would fill in what the pod lacks."
_NOT_ENFORCED = "It is not enforced, so the next policy is checked."
_MOST_KEPT = 20_000


class Evaluator:
    """The policy evaluator for one cluster, policy set and settings.

    Threads may share it, and no pod makes it raise.
    """

    def __init__(self, policies: PolicySet, around: ClusterInfo, settings: Settings) -> None:
        self.policies, self.around, self.settings = policies, around, settings
        self._order = order = policies.policies
        self._table = RuleTable(order, around)
        self._limits = {n: Limits(p, around.default_class) for n, p in enumerate(order) if p.type == "constraint"}
        self._fillers = self.mask(lambda policy: policy.enforced and policy.fills)
        self._opt_outs = self.mask(lambda policy: policy.enforced and policy.type == "allow" and policy.rules.stable)
        self._guards = self.mask(lambda policy: policy.enforced and policy.type == "constraint" and not policy.team)
        self._of_teams = self.mask(lambda policy: bool(policy.team))
        self._offers = BoundedCache(self._offers_of)
        self._satisfied = {number: PolicyOutcome(order[number], "satisfied") for number in self._limits}

    def mask(self, wanted: Callable[[Policy], bool]) -> int:
        """These policies as a RuleResults has them: one bit for each, by its place in the order."""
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
    ) -> AdmissionRequest:
        """`namespace` overrides the pod's own, and `claims` the snapshot's. The pod is never changed.

        A `stored` pod is judged as if it were created again, and its decision may be `undetermined`.
        `typed` is the same pod decoded, if that is at hand.
        """
        known = self.around.claims if claims is None else claims
        return AdmissionRequest(pod, self.around, namespace, requester, known, stored, typed)

    def fill(self, pod: AdmissionRequest) -> Defaulting:
        """What a mutating webhook does."""
        return self._fill(pod, RuleResults(self._table, pod))

    def walk(self, pod: AdmissionRequest) -> Decision:
        """What a validating webhook does: the pod is taken as it is."""
        return self._walk(pod, RuleResults(self._table, pod), Defaulting(pod, [], [], []))

    def decide(self, pod: AdmissionRequest) -> Decision:
        """Both, one after the other."""
        rule_results = RuleResults(self._table, pod)
        defaulting = self._fill(pod, rule_results)
        unseen = members(rule_results.hidden & rule_results.live & (self._fillers | self._opt_outs))
        uncertainty = next(
            (n for n in unseen if self._fill(pod, rule_results, seen=1 << n).patch != defaulting.patch), None
        )
        decision = self._walk(pod, rule_results, defaulting)
        if uncertainty is not None:
            decision.decision, decision.deciding = "undetermined", self._hanging(uncertainty, rule_results)
        return decision

    def _fill(self, pod: AdmissionRequest, rule_results: RuleResults, seen: int = 0, enforcing: int = 0) -> Defaulting:
        """Takes the hidden rules of `seen` as true, and the policies of `enforcing` as enforced."""
        true = rule_results.live & ~(rule_results.unknown | rule_results.hidden & ~seen)
        opt_outs = true & self._opt_outs
        before = (opt_outs & -opt_outs) - 1
        collected = true & (self._fillers | enforcing) & before
        guards = self._guards & ~rule_results.out_of_scope & before if collected & self._of_teams else 0
        return fill(pod, self._offers[collected, guards], self.around.priority_classes)

    def _offers_of(self, masks: tuple[int, int]) -> list[DefaultValue]:
        collected, guards = ([self._limits[number] for number in members(mask)] for mask in masks)
        return offers(collected, guards, self.around.priority_classes)

    def _walk(self, unfilled: AdmissionRequest, rule_results: RuleResults, defaulting: Defaulting) -> Decision:
        rule_results.complete(defaulting.pod)
        decision = Decision(
            self._order, rule_results, defaulting, self.settings.no_match_action, reached=len(self._order)
        )
        might: dict[str, int] = {}
        for number in members(rule_results.live):
            outcome = rule_results.outcome(number)
            if outcome == FALSE:
                continue
            finding = self._find(number, rule_results, unfilled)
            if outcome == HIDDEN:
                if finding.reason and finding.policy.enforced:
                    might.setdefault(finding.decision, number)
                finding = PolicyOutcome(finding.policy, "unknown", note="It cannot be previewed on a snapshot.")
            elif not finding.reason:
                if finding.outcome == "unknown" and finding.policy.enforced and finding.policy.type != "allow":
                    decision.skipped.append(finding)
            elif finding.policy.enforced:
                decision.findings[number] = decision.deciding = finding
                decision.decision, decision.reached = finding.decision, number + 1
                break
            else:
                decision.recorded.append(finding := finding._replace(note=_NOT_ENFORCED))
            decision.findings[number] = finding
        might.pop(decision.decision, None)
        for number in might.values():
            decision.decision, decision.deciding = "undetermined", self._hanging(number, rule_results)
        return decision

    def _find(self, number: int, rule_results: RuleResults, unfilled: AdmissionRequest) -> PolicyOutcome:
        """For a policy with no false rule, taking hidden ones as true."""
        policy = self._order[number]
        if rule_results.unknown >> number & 1:
            return self._unknown(policy, _grounds(rule_results, number, UNKNOWN))
        if policy.type == "constraint":
            return self._constrain(number, rule_results, unfilled)
        if policy.type == "allow" and policy.team and self.settings.no_match_action == "deny":
            return PolicyOutcome(policy, "matched", note=_TEAM_ALLOW)
        reason = "PolicyAllowed" if policy.type == "allow" else "PolicyDenied"
        return PolicyOutcome(policy, "matched", reason, _grounds(rule_results, number, TRUE))

    def _constrain(self, number: int, rule_results: RuleResults, unfilled: AdmissionRequest) -> PolicyOutcome:
        limits, satisfied = self._limits[number], self._satisfied[number]
        violations = list(limits.violations(rule_results.pod))
        if violations and not limits.policy.enforced and limits.policy.fills:
            violations = list(limits.violations(self._fill(unfilled, rule_results, enforcing=1 << number).pod))
            satisfied = satisfied._replace(note=_WOULD_FILL)
        if violations:
            return PolicyOutcome(limits.policy, "violated", "ConstraintViolated", violations)
        doubts = limits.doubts(rule_results.pod)
        return self._unknown(limits.policy, doubts) if doubts else satisfied

    def _unknown(self, policy: Policy, grounds: list[DecidingRule]) -> PolicyOutcome:
        if policy.type == "allow":
            return PolicyOutcome(policy, "unknown", note="An allow that cannot be decided is skipped.")
        if self.settings.on_unknown == "skip":
            return PolicyOutcome(policy, "unknown", "", grounds, "It is skipped, since onUnknown is skip.")
        return PolicyOutcome(policy, "unknown", "Indeterminate", grounds, "It denies, since onUnknown is deny.")

    def _hanging(self, number: int, rule_results: RuleResults) -> PolicyOutcome:
        return PolicyOutcome(self._order[number], "unknown", "NotPreviewable", _grounds(rule_results, number, HIDDEN))


def _grounds(rule_results: RuleResults, number: int, outcome: str) -> list[DecidingRule]:
    return [
        DecidingRule(name, each.field, each.detail)
        for name, each in rule_results.checks(number)
        if each.outcome == outcome
    ]


class Auditor:
    """One thread's pass over many pods. Like pods share one Decision, whose defaulting is that of the first of them."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self._labels = watched_labels(evaluator.policies)
        conditions = {
            number: condition
            for number, policy in enumerate(evaluator.policies)
            if (condition := policy.rules.condition) and not redacted_field(condition)
        }
        self._paths = {n: [path for path in each.paths if path[0] == "object"] for n, each in conditions.items()}
        self._reads_claims = any("claims" in each.variables for each in conditions.values())
        self._known: dict[Hashable, tuple[list[Path], dict[Hashable, Decision]]] = {}
        self._kept = 0

    def decide(self, raw: Raw, typed: Pod | None) -> Decision:
        pod = self.evaluator.read(raw, stored=True, typed=typed)
        shape = self._shape(pod)
        known = self._known.get(shape)
        if known and (decision := known[1].get(pod.values_at(known[0]))):
            return decision
        decision = self.evaluator.decide(pod)
        if (kept := self._kept + 1) > _MOST_KEPT:
            self._known, kept = {}, 1
        self._kept = kept
        paths, decisions = self._known[shape] = known or (self._read_by_conditions(decision), {})
        decisions[pod.values_at(paths)] = decision
        return decision

    def _shape(self, pod: AdmissionRequest) -> Hashable:
        """All that rules, constraints and filling in read, apart from what a condition reads of `object`."""
        spec = pod.spec
        names = spec.node_name, spec.scheduler_name, spec.priority_class_name
        placement = *names, spec.tolerations, tuple(spec.node_selector.items()), repr(spec.affinity)
        claims = tuple([(each.name, id(each.spec)) for each in pod.claims()]) if self._reads_claims else ()
        return pod.origin(), pod.labels_under(self._labels), placement, pod.requests(), claims

    def _read_by_conditions(self, decision: Decision) -> list[Path]:
        in_scope = members(((1 << len(decision.policies)) - 1) & ~decision.rule_results.out_of_scope)
        return list({path for number in in_scope for path in self._paths.get(number, ())})
