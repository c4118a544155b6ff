"""Known defects of the scheduler that a demand can trigger. The engine follows the intended rule and says so."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from allocator.devices.attributes import is_list
from allocator.devices.demand import Demand
from allocator.devices.inventory import Inventory
from allocator.devices.problem import Problem
from allocator.devices.search.bits import positions
from allocator.kube import Caveat, Profile
from allocator.kube.resource import DeviceTaintRule


def known_defects(
    demand: Demand, problems: Sequence[Problem], inventory: Inventory, rules: Sequence[DeviceTaintRule]
) -> list[Caveat]:
    profile = inventory.profile.for_defects
    found = [
        *_constraints(demand, inventory),
        *_counters(demand, problems, inventory),
        *_requests(demand, problems, profile),
        *_rules(rules if demand.requests and profile.on("DRADeviceTaintRules") else (), profile),
    ]
    return [Caveat.defect(text) for text in found]


def _before(profile: Profile, minor: int, patch: int) -> bool:
    """Whether the cluster may be on a release of `minor` older than `patch`."""
    return profile.minor == minor and (profile.patch is None or profile.patch < patch)


def _constraints(demand: Demand, inventory: Inventory) -> Iterator[str]:
    profile = inventory.profile.for_defects
    if any(each.kind == "distinctAttribute" for each in demand.constraints):
        if profile.minor == 34:
            yield "The 1.34 scheduler does not compare values under distinctAttribute, and will accept equal ones."
        else:
            yield (
                "Up to 1.36.3, distinctAttribute remembers only the latest device of each request, "
                "so the scheduler may accept equal values or choose other devices."
            )
    for constraint in demand.constraints if profile.on("DRAListTypeAttributes") else ():
        columns = set(inventory.columns(constraint.attribute))
        if any(value and is_list(value) for column in columns if column for value in column.values):
            yield (
                f"Up to 1.36.3, the scheduler does not apply lists to constraints such as that on {constraint.text}: "
                "a device with a list is accepted only as the first, and under matchAttribute nothing is after it."
            )
            break


def _counters(demand: Demand, problems: Sequence[Problem], inventory: Inventory) -> Iterator[str]:
    profile = inventory.profile.for_defects
    if not profile.on("DRAPartitionableDevices"):
        return
    slots = [(p, s, counted) for p in problems for s in p.slots if (counted := s.candidates.sized & p.traits.counted)]
    shared = any(counted & problem.traits.shareable for problem, _, counted in slots)
    rejected = any(slot.constrained or counted & ~slot.candidates.untainted for _, slot, counted in slots)
    if (shared or rejected) and (profile.minor < 36 or _before(profile, 36, 3)):
        yield (
            "Before 1.36.3, shared counters stay charged for a device that a taint or a constraint rejected, "
            "so the scheduler may find no fit or choose other devices."
        )
    if shared:
        yield "Up to 1.36.3, the scheduler may charge the counters of a shareable device too often or too seldom."
    if any(slot.ask.takes_all for _, slot, _ in slots) and (_before(profile, 35, 6) or _before(profile, 36, 2)):
        yield "Before 1.35.6 and 1.36.2, allocationMode All on a device that consumes counters crashes the scheduler."
    if profile.minor == 34:
        return
    if slots and inventory.twin_counter_pool:
        yield (
            f"Up to 1.36.3, the scheduler mixes up the counters of drivers that use the same pool name, "
            f"as two do with {inventory.twin_counter_pool}, so it may answer differently."
        )
    if inventory.broken_counter_pool and any(ask.takes_all for ask in demand.asks):
        yield (
            f"In 1.35 and 1.36 every node sees pool {inventory.broken_counter_pool}, which has shared counters and is "
            "incomplete or invalid, so the scheduler will fail allocationMode All on all of them."
        )


def _requests(demand: Demand, problems: Sequence[Problem], profile: Profile) -> Iterator[str]:
    if profile.minor < 36 and any(ask.takes_all and ask.alternative for ask in demand.asks):
        yield "Before 1.36, the scheduler mishandles allocationMode All in any but the first alternative."
    if profile.minor == 34 and profile.on("DRAConsumableCapacity") and demand.requests:
        yield "With DRAConsumableCapacity, the 1.34 scheduler may check the wrong device's capacity, or crash."
    if profile.minor == 34 and any(
        taint.effect == "NoExecute"
        for problem in problems
        for slot in problem.slots
        if slot.ask.spec.tolerations
        for block, place in map(problem.view.locate, positions(slot.eligible))
        for taint in block.taints[place]
    ):
        yield "In 1.34 a pod that tolerates a device's NoExecute taint will be scheduled and then evicted."


def _rules(rules: Sequence[DeviceTaintRule], profile: Profile) -> Iterator[str]:
    for rule in rules:
        if rule.spec.device_selector is None:
            yield f"DeviceTaintRule {rule.name} has no selector, and the scheduler will apply it to every device."
    if rules and _before(profile, 36, 3):
        yield "From 1.36.0 to 1.36.2 the scheduler may not apply DeviceTaintRules."
