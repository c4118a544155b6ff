"""Whether a pod keeps to what a constraint policy requires and allows."""

from collections.abc import Iterator
from typing import NamedTuple

from allocator.kube.placement import Toleration
from allocator.policy.admission_request import AdmissionRequest
from allocator.policy.matching import is_automatic
from allocator.policy.model import DEFAULT_SCHEDULER, Policy, TolerationEntry
from allocator.policy.outcomes import DecidingRule
from allocator.policy.requests import missing_check
from allocator.policy.wording import any_of, toleration_text

SCHEDULER, CLASS, SELECTOR, TOLERATIONS = "schedulerName", "priorityClassName", "nodeSelector", "tolerations"


class Slot(NamedTuple):
    """A place in a pod's spec for one value: one of the two names, or a key of the node selector."""

    field: str
    key: str = ""

    @property
    def path(self) -> str:
        return f"spec.{self.field}[{self.key}]" if self.field == SELECTOR else f"spec.{self.field}"


class Limits:
    """A constraint policy by slots. An empty name is written as the one that the API server would put there.

    In `required`, no values means any. `allowed` includes what the policy requires or defaults, and None means any.
    """

    def __init__(self, policy: Policy, default_class: str) -> None:
        self.policy = policy
        required, allowed, default = policy.required, policy.allowed, policy.default
        self.unset = {Slot(SCHEDULER): DEFAULT_SCHEDULER, Slot(CLASS): default_class}
        self.required = {Slot(SELECTOR, key): values for key, values in required.node_selectors.items()}
        self.defaults = {Slot(SELECTOR, key): value for key, value in default.node_selector.items()}
        self.allowed = {Slot(SELECTOR, key): values for key, values in (allowed.node_selectors or {}).items()}
        for slot, needed, permitted, value in (
            (Slot(SCHEDULER), required.scheduler_names, allowed.scheduler_names, default.scheduler_name),
            (Slot(CLASS), required.priority_class_names, allowed.priority_class_names, default.priority_class_name),
        ):
            self.required |= {slot: tuple(dict.fromkeys(name or self.unset[slot] for name in needed))} if needed else {}
            self.defaults |= {slot: value} if value else {}
            self.allowed[slot] = permitted
        self._closed = allowed.node_selectors is not None
        for slot in self.required.keys() | self.defaults.keys():
            self._allow_own(slot)
        self._names = [slot for slot in self.unset if self.allowed[slot] is not None]

    def _allow_own(self, slot: Slot) -> None:
        if slot not in self.allowed and (not self._closed or self.required.get(slot) == ()):
            self.allowed[slot] = None
        elif (listed := self.allowed.get(slot, ())) is not None:
            own = [self.defaults[slot]] if slot in self.defaults else []
            self.allowed[slot] = tuple(dict.fromkeys((*listed, *self.required.get(slot, ()), *own)))

    def meets_required(self, slot: Slot, value: str) -> bool:
        return not self.required.get(slot) or value in self.required[slot]

    def permits(self, slot: Slot, value: str) -> bool:
        listed = self.allowed.get(slot, () if self._closed else None)
        return listed is None or value in listed or value == self.unset.get(slot)

    def permits_toleration(self, toleration: Toleration) -> bool:
        entries = self.policy.allowed.tolerations
        return (
            entries is None
            or is_automatic(toleration)
            or toleration in self.policy.default.tolerations
            or any(_fits(toleration, entry) for entry in entries)
        )

    def violations(self, pod: AdmissionRequest) -> Iterator[DecidingRule]:
        for slot, values in self.required.items():
            value = self._value(pod, slot)
            if value is None or (values and value not in values):
                wanted = f"be {any_of(values)}" if values else "be set"
                yield DecidingRule(f"required.{slot.field}s", slot.path, f"it is {value or 'unset'}, and must {wanted}")
        keys = [Slot(SELECTOR, key) for key in pod.spec.node_selector] if self._closed else ()
        for slot in (*self._names, *keys):
            if not self.permits(slot, value := self._value(pod, slot) or ""):
                listed = self.allowed.get(slot)
                wanted = f"may only be {any_of(listed)}" if listed else "may not be set"
                yield DecidingRule(f"allowed.{slot.field}s", slot.path, f"it is {value or 'empty'}, and {wanted}")
        if self.policy.allowed.tolerations is not None:
            for index, each in enumerate(pod.spec.tolerations):
                if not self.permits_toleration(each):
                    yield DecidingRule(
                        "allowed.tolerations", f"spec.tolerations[{index}]", f"{toleration_text(each)} is not listed"
                    )
        if (classes := self.policy.allowed.device_class_names) is not None:
            asked = ((field, option.device_class) for field, options in pod.requests().each for option in options)
            for field, name in dict.fromkeys(asked):
                if name not in classes:
                    yield DecidingRule("allowed.deviceClassNames", field, f"device class {name} is not listed")

    def doubts(self, pod: AdmissionRequest) -> list[DecidingRule]:
        """What keeps a pod without violations from being known to have none."""
        missing = pod.requests().missing if self.policy.allowed.device_class_names is not None else ()
        return [DecidingRule("allowed.deviceClassNames", claim.field, missing_check(claim).detail) for claim in missing]

    def _value(self, pod: AdmissionRequest, slot: Slot) -> str | None:
        return value_in(pod, slot, self.unset.get(slot, ""))


def value_in(pod: AdmissionRequest, slot: Slot, unset: str) -> str | None:
    if slot.field == SELECTOR:
        return pod.spec.node_selector.get(slot.key)
    return (pod.spec.scheduler_name if slot.field == SCHEDULER else pod.spec.priority_class_name) or unset


def _fits(toleration: Toleration, entry: TolerationEntry) -> bool:
    return (
        entry.key in ("", toleration.key)
        and entry.operator in ("", toleration.operator)
        and entry.effect in ("", toleration.effect)
        and (entry.values is None or toleration.value in entry.values)
        and entry.toleration_seconds in (None, toleration.toleration_seconds)
    )
