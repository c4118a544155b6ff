"""The rules of a whole policy set, evaluated a kind at a time.

Each kind of rule reads one part of a pod, and pods share most parts. So the answers of all rules of a kind are kept
for each part seen, with the policies as bits of a number. A pod then costs a look-up for each kind, however many
policies there are.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET

from allocator.policy import matching
from allocator.policy.admission_request import AdmissionRequest
from allocator.policy.cluster_info import ClusterInfo
from allocator.policy.conditions import ConditionTest
from allocator.policy.lints import requirements
from allocator.policy.model import DEFAULT_SCHEDULER, STABLE_RULES, Policy
from allocator.policy.outcomes import FALSE, HIDDEN, SKIPPED, TRUE, UNKNOWN, BoundedCache, Check, Test, members
from allocator.policy.reach import NodeConstraints
from allocator.policy.requests import devices_test
from allocator.report.policy import RuleTrace

_NOT_RUN = Check(SKIPPED, "", "the outcome did not depend on it")


class _Kind(NamedTuple):
    """A kind of rule.

    `part` gives all that such rules read of a pod, and `prepare` makes that ready for their tests.
    """

    part: Callable[[AdmissionRequest], Hashable]
    test: Callable[[Any, Policy], Test]
    prepare: Callable[[Any], Any] = lambda part: part


def watched_labels(policies: Iterable[Policy]) -> frozenset[str]:
    selectors = [policy.rules.pod_selector for policy in policies if policy.rules.pod_selector]
    return frozenset(each.key for selector in selectors for each in requirements(selector))


def _kinds(policies: Sequence[Policy], around: ClusterInfo) -> dict[str, _Kind]:
    keys = watched_labels(policies)
    return {
        "namespaceSelector": _Kind(AdmissionRequest.namespace_labels, lambda rule, _: matching.namespace_test(rule)),
        "podSelector": _Kind(lambda pod: pod.labels_under(keys), lambda rule, _: matching.labels_test(rule), dict),
        "subjects": _Kind(AdmissionRequest.origin, lambda rule, _: matching.subjects_test(rule)),
        "rbacUse": _Kind(AdmissionRequest.origin, lambda _, policy: matching.use_test(policy.name, around)),
        "schedulerNames": _Kind(
            lambda pod: pod.spec.scheduler_name,
            lambda rule, _: matching.names_test(rule, "spec.schedulerName", DEFAULT_SCHEDULER),
        ),
        "priorityClassNames": _Kind(
            lambda pod: pod.spec.priority_class_name, lambda rule, _: matching.priority_class_test(rule, around)
        ),
        "tolerations": _Kind(lambda pod: pod.spec.tolerations, lambda rule, _: matching.tolerations_test(rule)),
        "nodeSelectors": _Kind(
            lambda pod: tuple(pod.spec.node_selector.items()), lambda rule, _: matching.selectors_test(rule), dict
        ),
        "nodeAffinities": _Kind(
            lambda pod: pod.spec.affinity.node_affinity,
            lambda rule, _: matching.affinity_test(rule, "nodeAffinity"),
            matching.node_terms,
        ),
        "podAffinities": _Kind(
            lambda pod: matching.pod_terms(pod.spec.affinity.pod_affinity),
            lambda rule, _: matching.affinity_test(rule, "podAffinity"),
        ),
        "podAntiAffinities": _Kind(
            lambda pod: matching.pod_terms(pod.spec.affinity.pod_anti_affinity),
            lambda rule, _: matching.affinity_test(rule, "podAntiAffinity"),
        ),
        "crossNamespaceAffinity": _Kind(
            lambda pod: matching.crossing(pod.spec.affinity, pod.namespace),
            lambda rule, _: matching.crossing_test(rule),
        ),
        "devices": _Kind(AdmissionRequest.requests, lambda rule, _: devices_test(rule)),
        "reachableNodes": _Kind(
            lambda pod: NodeConstraints.of(pod.spec), lambda rule, _: around.reach.test(rule), around.reach.reachable
        ),
    }


class _Answers(NamedTuple):
    """What the rules of one kind make of one part. `checks` are in the order of their policies."""

    false: int
    unknown: int
    hidden: int
    checks: list[Check]


class _Column:
    """The rules of one kind, each with the number of its policy."""

    def __init__(self, name: str, kind: _Kind, tests: dict[int, Test]) -> None:
        self.name, self.part, self.numbers = name, kind.part, list(tests)
        self._prepare, self._tests = kind.prepare, list(tests.values())
        self._bits = [1 << number for number in tests]
        self.answers = BoundedCache(self._answer)

    def _answer(self, part: Hashable) -> _Answers:
        prepared = self._prepare(part)
        checks = [test(prepared) for test in self._tests]
        masks = dict.fromkeys((TRUE, FALSE, UNKNOWN, HIDDEN), 0)
        for bit, check in zip(self._bits, checks, strict=True):
            masks[check.outcome] |= bit
        return _Answers(masks[FALSE], masks[UNKNOWN], masks[HIDDEN], checks)


class RuleTable:
    """All policies' rules, by kind. `places` gives each policy's rule names and positions, without the condition."""

    def __init__(self, policies: Sequence[Policy], around: ClusterInfo) -> None:
        self.everyone = (1 << len(policies)) - 1
        self.columns: list[_Column] = []
        self.places: list[list[tuple[str, int]]] = [[] for _ in policies]
        self.conditions = {n: ConditionTest(p.rules.condition) for n, p in enumerate(policies) if p.rules.condition}
        self.conditional = sum(1 << number for number in self.conditions)
        given = [policy.rules.given() for policy in policies]
        for name, kind in _kinds(policies, around).items():
            tests = {n: kind.test(rules[name], policies[n]) for n, rules in enumerate(given) if name in rules}
            if tests:
                self.columns.append(_Column(name, kind, tests))
            for position, number in enumerate(tests):
                self.places[number].append((name, position))
        self.stable = [column for column in self.columns if column.name in STABLE_RULES]
        self.unstable = [column for column in self.columns if column.name not in STABLE_RULES]


class RuleResults:
    """How one pod stands with every policy. It starts with the stable rules; `complete` adds the others.

    A policy's bit is in `false`, `unknown` or `hidden` if one of its rules is. Conditions, which cost the most, are
    run only when `outcome` asks for them.
    """

    def __init__(self, table: RuleTable, pod: AdmissionRequest) -> None:
        self._table, self.pod = table, pod
        self.false = self.unknown = self.hidden = 0
        self._checks: dict[str, list[Check]] = {}
        self._conditions: dict[int, Check] = {}
        self._add(table.stable)
        self.out_of_scope = self.false

    def complete(self, pod: AdmissionRequest) -> None:
        """`pod` is the first one, after any filling in."""
        self.pod = pod
        self._add(self._table.unstable)

    def _add(self, columns: list[_Column]) -> None:
        for column in columns:
            false, unknown, hidden, self._checks[column.name] = column.answers[column.part(self.pod)]
            self.false |= false
            self.unknown |= unknown
            self.hidden |= hidden

    @property
    def live(self) -> int:
        """The policies of which no rule is known to be false."""
        return self._table.everyone & ~self.false

    def outcome(self, number: int) -> str:
        """That of all the rules of a policy together."""
        bit = 1 << number
        if bit & self._table.conditional & ~self.false and number not in self._conditions:
            check = self._conditions[number] = self._table.conditions[number](self.pod)
            if check.outcome == FALSE:
                self.false |= bit
            if check.outcome == UNKNOWN:
                self.unknown |= bit
            if check.outcome == HIDDEN:
                self.hidden |= bit
        return FALSE if bit & self.false else HIDDEN if bit & self.hidden else UNKNOWN if bit & self.unknown else TRUE

    def settle(self) -> None:
        """Run every condition that can matter, also those of policies that were not reached."""
        for number in members(self.live & self._table.conditional):
            self.outcome(number)

    def checks(self, number: int) -> list[tuple[str, Check]]:
        found = [(name, self._checks[name][position]) for name, position in self._table.places[number]]
        if number in self._table.conditions:
            found.append(("condition", self._conditions.get(number, _NOT_RUN)))
        return found

    def rule_rows(self) -> list[list[RuleTrace]]:
        """The checks of every policy. This is most of the cost of a trace, so it goes by columns."""
        rows: list[list[RuleTrace]] = [[] for _ in self._table.places]
        for column in self._table.columns:
            name = column.name
            for number, check in zip(column.numbers, self._checks[name], strict=True):
                rows[number].append(_rule_row(name, check))
        for number in self._table.conditions:
            rows[number].append(_rule_row("condition", self._conditions.get(number, _NOT_RUN)))
        return rows


def _rule_row(rule: str, check: Check) -> RuleTrace:
    return RuleTrace(rule, check.outcome, check.field, check.detail, list(check.witnesses) or UNSET)
