"""Judging the pods of a snapshot, most of which differ from others in nothing that a policy reads."""

from __future__ import annotations

from collections.abc import Hashable

from allocator.cel.paths import Path
from allocator.kube.core import Pod
from allocator.kube.paths import Raw
from allocator.policy.admission_request import AdmissionRequest
from allocator.policy.conditions import redacted_field
from allocator.policy.decision import Decision
from allocator.policy.evaluator import Evaluator
from allocator.policy.outcomes import members
from allocator.policy.rule_results import watched_labels

_MOST_KEPT = 20_000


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
