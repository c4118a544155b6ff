"""Filling in what a pod leaves unset, as a JSON Patch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jsonpointer import JsonPointer
from msgspec.structs import replace

from allocator.kube import to_api
from allocator.kube.core import Pod
from allocator.kube.paths import Raw
from allocator.kube.placement import Toleration
from allocator.policy.admission_request import AdmissionRequest
from allocator.policy.cluster_info import PriorityClass
from allocator.policy.constraints import CLASS, SCHEDULER, SELECTOR, TOLERATIONS, Limits, Slot, value_in
from allocator.policy.raw import items_at, map_at
from allocator.policy.wording import toleration_text

_ADMINS_FORBID = "an admin's constraint does not accept it"


class DefaultValue(NamedTuple):
    """A value for a pod that has none. `obstacle` says why it is not written after all."""

    policy: str
    slot: Slot
    value: Any
    unset: str = ""
    obstacle: str = ""

    @property
    def text(self) -> str:
        return toleration_text(self.value) if isinstance(self.value, Toleration) else str(self.value)


class Defaulting(NamedTuple):
    """The defaults written into a pod. `pod` is the changed one, and `taken` says which policy each is from."""

    pod: AdmissionRequest
    patch: list[Raw]
    taken: list[DefaultValue]
    unwritten: list[DefaultValue]
    """Those that the pod has room for, and that an obstacle keeps out."""

    @property
    def warnings(self) -> list[str]:
        return [
            f"{each.policy}: {each.text} is not written to {each.slot.path}: {each.obstacle}" for each in self.unwritten
        ]


def offers(
    collected: Sequence[Limits], guards: Sequence[Limits], classes: Mapping[str, PriorityClass]
) -> list[DefaultValue]:
    """What these policies would write into an empty pod. Teams come after admins, and within what `guards` accept."""
    admins, teams = ([each for each in collected if bool(each.policy.team) is side] for side in (False, True))
    found = []
    for slot in dict.fromkeys(slot for each in (*admins, *teams) for slot in (*each.required, *each.defaults)):
        candidates = [*_candidates(slot, admins, ()), *_candidates(slot, teams, guards)]
        if offer := min(candidates, key=lambda each: bool(each.obstacle), default=None):
            missing = slot.field == CLASS and offer.value != offer.unset and offer.value not in classes
            found.append(offer._replace(obstacle="that class is not in the snapshot") if missing else offer)
    for each in (*admins, *teams):
        for toleration in each.policy.default.tolerations:
            barred = each.policy.team and not all(guard.permits_toleration(toleration) for guard in guards)
            found.append(
                DefaultValue(each.policy.name, Slot(TOLERATIONS), toleration, "", _ADMINS_FORBID if barred else "")
            )
    return found


def _candidates(slot: Slot, collected: Sequence[Limits], guards: Sequence[Limits]) -> Iterator[DefaultValue]:
    single = [(each, each.required[slot][0]) for each in collected if len(each.required.get(slot, ())) == 1]
    defaults = [
        (each, each.defaults[slot])
        for each in collected
        if slot in each.defaults and all(other.meets_required(slot, each.defaults[slot]) for other in collected)
    ]
    for each, value in single[:1] or defaults:
        accepted = all(guard.meets_required(slot, value) and guard.permits(slot, value) for guard in guards)
        yield DefaultValue(each.policy.name, slot, value, each.unset.get(slot, ""), "" if accepted else _ADMINS_FORBID)


def fill(pod: AdmissionRequest, offered: Sequence[DefaultValue], classes: Mapping[str, PriorityClass]) -> Defaulting:
    """Nothing that the pod sets is overwritten."""
    taken: list[DefaultValue] = []
    unwritten = []
    if isinstance(pod.raw.get("spec"), dict):
        for offer in offered:
            if not _has_room(pod, offer, taken):
                continue
            if offer.obstacle:
                unwritten.append(offer)
            else:
                taken.append(offer)
    changed, patch = _written(pod, taken, classes) if taken else (pod, [])
    return Defaulting(changed, patch, taken, unwritten)


def _has_room(pod: AdmissionRequest, offer: DefaultValue, taken: Sequence[DefaultValue]) -> bool:
    if offer.slot.field == TOLERATIONS:
        held = (*pod.spec.tolerations, *(each.value for each in taken if each.slot == offer.slot))
        return not any(own.key == offer.value.key and own.effect == offer.value.effect for own in held)
    if offer.slot.field == SELECTOR:
        return offer.slot.key not in pod.spec.node_selector
    return bool(value_in(pod, offer.slot, offer.unset) == offer.unset and value_in(pod, offer.slot, "") != offer.value)


def _written(
    pod: AdmissionRequest, taken: Sequence[DefaultValue], classes: Mapping[str, PriorityClass]
) -> tuple[AdmissionRequest, list[Raw]]:
    names = {each.slot.field: each.value for each in taken if each.slot.field in (SCHEDULER, CLASS)}
    labels = {each.slot.key: each.value for each in taken if each.slot.field == SELECTOR}
    added = tuple([each.value for each in taken if each.slot.field == TOLERATIONS])
    if CLASS in names:
        # The API server has filled these in for the class that the pod had before.
        names |= {"priority": classes[names[CLASS]].value, "preemptionPolicy": classes[names[CLASS]].preemption_policy}
    written = pod.raw["spec"] | names
    patch = [_add(value, field) for field, value in names.items()]
    if labels:
        own = written.get(SELECTOR)
        patch += (
            [_add(labels[key], SELECTOR, key) for key in labels] if isinstance(own, dict) else [_add(labels, SELECTOR)]
        )
        written[SELECTOR] = map_at(written, SELECTOR) | labels
    if added:
        own, new = written.get(TOLERATIONS), list(map(to_api, added))
        patch += [_add(each, TOLERATIONS, "-") for each in new] if isinstance(own, list) else [_add(new, TOLERATIONS)]
        written[TOLERATIONS] = items_at(written, TOLERATIONS) + new
    spec = replace(
        pod.spec,
        scheduler_name=names.get(SCHEDULER, pod.spec.scheduler_name),
        priority_class_name=names.get(CLASS, pod.spec.priority_class_name),
        priority=names.get("priority"),
        node_selector=pod.spec.node_selector | labels,
        tolerations=pod.spec.tolerations + added,
    )
    return pod.changed(written, spec), patch


def _add(value: Any, field: str, key: str = "") -> Raw:
    return {"op": "add", "path": JsonPointer.from_parts(filter(None, ["spec", field, key])).path, "value": value}


def apply_to(pod: Pod, defaulting: Defaulting) -> Pod:
    """The typed form of the pod that was filled in, with the same changes."""
    if not defaulting.taken:
        return pod
    new = defaulting.pod.spec
    spec = replace(
        pod.spec,
        scheduler_name=new.scheduler_name,
        priority_class_name=new.priority_class_name,
        priority=pod.spec.priority if new.priority is None else new.priority,
        node_selector=new.node_selector,
        tolerations=new.tolerations,
    )
    return replace(pod, spec=spec)
