"""Compiling the order of a policy set into admission policies, which have none."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from allocator.kube import Caveat
from allocator.kube.paths import Raw
from allocator.policy.constraints import CLASS, SCHEDULER, SELECTOR, TOLERATIONS, Limits, Slot
from allocator.policy.export.objects import demands, for_no_match, for_policy, object_name
from allocator.policy.export.rules import TRANSLATED
from allocator.policy.export.text import Views
from allocator.policy.lints import requirements
from allocator.policy.model import NAME_LABEL, Policy
from allocator.policy.sets import PolicySet
from allocator.policy.settings import Settings
from allocator.values.prose import listed

# An API server gives a policy a budget of 10,000,000, and `rbacUse` asks twice at 350,000.
MOST_RBAC_RULES = 13
_LONGEST_EXPRESSION, _LARGEST_OBJECT = 100_000, 1_000_000
_FOLLOWERS = {CLASS: ("priority", "preemptionPolicy")}
EXPORTED, DIFFERS, COMPILED_IN, LEFT_OUT, NOT_NEEDED = "exported", "differs", "compiledIn", "leftOut", "notNeeded"


def obstacles(policy: Policy) -> list[Caveat]:
    """What keeps the policy's own rules from being exported."""
    condition = policy.rules.condition
    parts = [f"`{name}`" for name in policy.rules.given() if name not in TRANSLATED]
    if policy.allowed.device_class_names is not None:
        parts.append("`allowed.deviceClassNames`")
    if condition and "claims" in condition.variables:
        parts.append("a `condition` that reads `claims`")
    found = [Caveat("NeedsOtherObjects", f"An admission policy sees only the pod, so it cannot check {listed(parts)}.")]
    binds = [Caveat("UnsupportedCEL", "Its `condition` uses `cel.bind`, which admission policies do not have.")]
    return (found if parts else []) + (binds if condition and condition.binds else [])


@lru_cache(maxsize=4096)
def _namespaces(policy: Policy) -> frozenset[str] | None:
    """The only ones that it can match in, if it names them."""
    own = requirements(selector) if (selector := policy.rules.namespace_selector) else []
    lists = [frozenset(each.values) for each in own if (each.key, each.operator) == (NAME_LABEL, "In")]
    return frozenset.intersection(*lists) if lists else None


def may_meet(one: Policy, other: Policy) -> bool:
    """False only if no pod matches both."""
    first, second = _namespaces(one), _namespaces(other)
    return first is None or second is None or not first.isdisjoint(second)


def excesses(involved: Sequence[Policy], written: Raw) -> Iterator[Caveat]:
    """The API server's limits that the object made of these policies could pass."""
    scopes = [_namespaces(each) for each in involved if each.rules.rbac_use]
    asked = scopes.count(None) + max(Counter(name for each in scopes for name in each or ()).values(), default=0)
    if asked > MOST_RBAC_RULES:
        message = f"With the allows before it, it has {asked} `rbacUse` rules for one pod"
        yield Caveat("TooCostly", f"{message}. An API server's cost limit has room for {MOST_RBAC_RULES}.")
    spec = written["spec"]
    longest = max(len(each["expression"]) for each in (*spec.get("variables", ()), *spec["validations"]))
    if longest > _LONGEST_EXPRESSION or len(json.dumps(written)) > _LARGEST_OBJECT:
        yield Caveat("TooLarge", "With the allows before it, it is larger than an API server accepts.")


def unfilled(policy: Policy) -> Iterator[Caveat]:
    """What the policy itself would have written."""
    limits = Limits(policy, "")
    if limits.required:
        paths = listed(f"`{slot.path}`" for slot in limits.required)
        fate = "denied" if policy.enforced else "reported"
        yield Caveat("Stricter", f"`required` is only checked, never filled in: a pod that lacks {paths} is {fate}.")
    if limits.defaults or policy.default.tolerations:
        yield Caveat("DefaultLeftOut", "`default` is left out: an admission policy cannot change a pod.")


def missed_defaults(policy: Policy | None, allows: Sequence[Policy], fillers: Sequence[Policy]) -> Iterator[Caveat]:
    """Where the rules, or those of the allows before it, read what other policies would have filled in."""
    readers = [*allows, *filter(None, [policy])]
    others = [each for each in fillers if each is not policy and (policy is None or may_meet(policy, each))]
    slots = {slot for each in others for slot in _written(each)}
    read = {slot for slot in slots if any(_reads(each, slot) for each in readers)}
    if read:
        names = listed(each.name for each in others if not read.isdisjoint(_written(each)))
        paths = listed(f"`{slot.path}`" for slot in sorted(read))
        message = f"It depends on {paths}, which the portal first fills in from {names}."
        yield Caveat("MayDiffer", f"{message} Here a pod is checked as it is sent, so the answer may differ.")


@lru_cache(maxsize=4096)
def _written(policy: Policy) -> frozenset[Slot]:
    limits = Limits(policy, "")
    single = [slot for slot, values in limits.required.items() if len(values) == 1]
    return frozenset([*single, *limits.defaults, *([Slot(TOLERATIONS)] if policy.default.tolerations else [])])


def _reads(policy: Policy, slot: Slot) -> bool:
    rules, required, allowed = policy.rules, policy.required, policy.allowed
    fields = [(slot.field, slot.key) if slot.key else (slot.field,), *zip(_FOLLOWERS.get(slot.field, ()))]
    if rules.condition and any(rules.condition.reads(("object", "spec", *field)) for field in fields):
        return True
    if slot.field == SELECTOR:
        in_rule = rules.node_selectors == () or slot.key in dict(rules.node_selectors or ())
        return in_rule or slot.key in required.node_selectors or allowed.node_selectors is not None
    parts = {
        SCHEDULER: (rules.scheduler_names, required.scheduler_names, allowed.scheduler_names),
        CLASS: (rules.priority_class_names, required.priority_class_names, allowed.priority_class_names),
        TOLERATIONS: (rules.tolerations, allowed.tolerations),
    }
    return any(each is not None for each in parts[slot.field])


def skipping(allows: Sequence[Policy]) -> Iterator[Caveat]:
    """For a policy with a condition, while onUnknown is skip."""
    message = "Since `onUnknown` is skip, it has `failurePolicy: Ignore`."
    yield Caveat("SkipsSilently", f"{message} Where its condition fails it is skipped, but with no warning.")
    if names := [each.name for each in allows if each.rules.condition]:
        message = f"If the condition of {listed(names, 5, 'or')} fails for a reason other than a missing field"
        yield Caveat("Looser", f"{message}, such as a wrong type, this policy is skipped too.")


class Export:
    """Policies as ValidatingAdmissionPolicies.

    `objects` are for the cluster, and `rows` say what became of each policy. `default_class` is the global default
    PriorityClass: empty if there is none, None if that is not known.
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
        if reasons := obstacles(policy):
            self._lost.append(policy)
            return _row(policy, LEFT_OUT, reasons)
        self._allows.append(policy)
        return _row(policy, COMPILED_IN)

    def _restrict(self, policy: Policy) -> Raw:
        if reasons := [*obstacles(policy), *self._after_lost()]:
            return _row(policy, LEFT_OUT, reasons)
        remarks = list(unfilled(policy))
        if not demands(policy, self._views()):
            idle = [Caveat("NoEffect", "It restricts nothing.")]
            return _row(policy, LEFT_OUT if remarks else NOT_NEEDED, remarks or idle)
        allows = [each for each in self._allows if may_meet(policy, each)]
        lenient = self._settings.on_unknown == "skip" and policy.rules.condition is not None
        remarks += missed_defaults(policy, allows, self._fillers)
        remarks += skipping(allows) if lenient else ()
        name = object_name(policy, self._names[policy.name] > 1)
        return self._add(policy, allows, for_policy(name, policy, allows, self._views(), lenient), remarks)

    def _no_match(self) -> Raw:
        if reasons := self._after_lost():
            return _row(None, LEFT_OUT, reasons)
        remarks = list(missed_defaults(None, self._allows, self._fillers))
        return self._add(None, self._allows, for_no_match(self._allows, self._views()), remarks)

    def _add(self, policy: Policy | None, allows: Sequence[Policy], pair: list[Raw], remarks: list[Caveat]) -> Raw:
        if reasons := list(excesses([*allows, *filter(None, [policy])], pair[0])):
            return _row(policy, LEFT_OUT, reasons)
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
