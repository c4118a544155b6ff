"""Compiling the order of a policy set into admission policies, which have none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from allocator.kube import Caveat
from allocator.kube.paths import Raw
from allocator.policy.export import notes
from allocator.policy.export.checks import demands
from allocator.policy.export.objects import for_no_match, for_policy, object_name
from allocator.policy.export.views import Views
from allocator.policy.model import Policy
from allocator.policy.sets import PolicySet
from allocator.policy.settings import Settings
from allocator.values.prose import listed

EXPORTED, DIFFERS, COMPILED_IN, LEFT_OUT, NOT_NEEDED = "exported", "differs", "compiledIn", "leftOut", "notNeeded"


class Export:
    """`objects` are for the cluster, and `rows` say what became of each policy.

    `default_class` is the global default PriorityClass: empty if there is none, None if that is not known.
    """

    def __init__(self, policies: PolicySet, settings: Settings, default_class: str | None) -> None:
        self.objects: list[Raw] = []
        self._settings, self._default_class = settings, default_class
        self._names = Counter(policy.name for policy in policies)
        self._fillers = [policy for policy in policies if policy.enforced and policy.fills]
        self._allows: list[Policy] = []
        self._lost: list[Policy] = []
        self.rows = [self._allow(each) if each.type == "allow" else self._restrict(each) for each in policies]
        if settings.no_match_action == "deny":
            self.rows.append(self._no_match())

    def caveats(self) -> Iterator[Caveat]:
        used = {each["name"] for written in self.objects for each in written["spec"].get("variables", ())}
        if "priorityClassName" not in used:
            return
        if self._default_class is None:
            message = "With no snapshot, the cluster is taken to have no global default PriorityClass."
            yield Caveat("DefaultClassUnknown", message)
        else:
            state = f"is {self._default_class}" if self._default_class else "is not set"
            message = f"The global default PriorityClass {state} in the snapshot. Export again if that changes."
            yield Caveat("DefaultClassFrozen", message)

    def _allow(self, policy: Policy) -> Raw:
        if not policy.enforced:
            return _row(policy, NOT_NEEDED, [Caveat("NoEffect", "An allow that is not enforced decides nothing.")])
        if policy.team and self._settings.no_match_action == "deny":
            message = "A team's allow does not count while `noMatchAction` is deny."
            return _row(policy, NOT_NEEDED, [Caveat("NoEffect", message)])
        if obstacles := notes.obstacles(policy):
            self._lost.append(policy)
            return _row(policy, LEFT_OUT, obstacles)
        self._allows.append(policy)
        return _row(policy, COMPILED_IN)

    def _restrict(self, policy: Policy) -> Raw:
        if obstacles := [*notes.obstacles(policy), *self._after_lost()]:
            return _row(policy, LEFT_OUT, obstacles)
        remarks = list(notes.unfilled(policy))
        if not demands(policy, self._views()):
            idle = [Caveat("NoEffect", "It restricts nothing.")]
            return _row(policy, LEFT_OUT if remarks else NOT_NEEDED, remarks or idle)
        allows = [each for each in self._allows if notes.may_meet(policy, each)]
        lenient = self._settings.on_unknown == "skip" and policy.rules.condition is not None
        remarks += notes.missed_defaults(policy, allows, self._fillers)
        remarks += notes.skipping(allows) if lenient else ()
        name = object_name(policy, self._names[policy.name] > 1)
        return self._add(policy, allows, for_policy(name, policy, allows, self._views(), lenient), remarks)

    def _no_match(self) -> Raw:
        if obstacles := self._after_lost():
            return _row(None, LEFT_OUT, obstacles)
        remarks = list(notes.missed_defaults(None, self._allows, self._fillers))
        return self._add(None, self._allows, for_no_match(self._allows, self._views()), remarks)

    def _add(self, policy: Policy | None, allows: Sequence[Policy], pair: list[Raw], remarks: list[Caveat]) -> Raw:
        if excesses := list(notes.excesses([*allows, *filter(None, [policy])], pair[0])):
            return _row(policy, LEFT_OUT, excesses)
        self.objects += pair
        return _row(policy, DIFFERS if remarks else EXPORTED, remarks, pair[0]["metadata"]["name"])

    def _after_lost(self) -> list[Caveat]:
        names = listed(each.name for each in self._lost)
        message = f"It comes after {names}, which cannot be exported, so it would deny pods that are allowed there."
        return [Caveat("AfterUnexportableAllow", message)] if self._lost else []

    def _views(self) -> Views:
        return Views(self._default_class or "")


def _row(policy: Policy | None, status: str, remarks: Iterable[Caveat] = (), name: str | None = None) -> Raw:
    """No policy stands for `noMatchAction: deny`."""
    return {
        "name": policy and policy.name,
        "type": policy.type if policy else "noMatch",
        "enforcement": policy.enforcement if policy else "enforce",
        "status": status,
        "exportedAs": name,
        "notes": [each.to_dict() for each in remarks],
    }
