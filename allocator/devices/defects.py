"""Known defects of the scheduler that a pod's claims can trigger. The engine follows the intended rule and says so."""

from collections.abc import Iterator, Sequence

from allocator.devices.compiled import CompiledClaims
from allocator.devices.inventory import Inventory
from allocator.devices.node_search import NodeSearch
from allocator.devices.search.bits import positions
from allocator.devices.slices import is_list
from allocator.kube import Caveat
from allocator.kube.resource import DeviceTaintRule
from allocator.values.releases import Defect


def known_defects(
    compiled: CompiledClaims, problems: Sequence[NodeSearch], inventory: Inventory, rules: Sequence[DeviceTaintRule]
) -> Iterator[Caveat]:
    profile = inventory.profile
    yield from _constraints(compiled, inventory)
    if profile.on("DRAPartitionableDevices"):
        yield from _counters(compiled, problems, inventory)
    if any(subrequest.takes_all and subrequest.alternative for subrequest in compiled.subrequests):
        yield from profile.defect(Defect.ALL_IN_ALTERNATIVE)
    if profile.on("DRAConsumableCapacity") and compiled.requests:
        yield from profile.defect(Defect.WRONG_CAPACITY)
    if (evicted := profile.defect(Defect.TOLERATED_THEN_EVICTED)) and _tolerates_no_execute(problems):
        yield from evicted
    if sum(subrequest.spec.count for subrequest in compiled.subrequests) >= 2**63:
        yield from profile.defect(Defect.COUNTS_OVERFLOW)
    if rules and compiled.requests and profile.on("DRADeviceTaintRules"):
        for rule in rules:
            if rule.spec.device_selector is None:
                yield from profile.defect(Defect.RULE_WITHOUT_SELECTOR, rule.name)
        yield from profile.defect(Defect.RULES_NOT_APPLIED)


def _constraints(compiled: CompiledClaims, inventory: Inventory) -> Iterator[Caveat]:
    profile = inventory.profile
    if any(each.kind == "distinctAttribute" for each in compiled.constraints):
        yield from profile.defect(Defect.DISTINCT_IGNORED) + profile.defect(Defect.DISTINCT_FORGETS)
    if not profile.on("DRAListTypeAttributes"):
        return
    for constraint in compiled.constraints:
        columns = set(inventory.columns(constraint.attribute))
        if any(value and is_list(value) for column in columns if column for value in column.values):
            yield from profile.defect(Defect.LISTS_IN_CONSTRAINTS, constraint.text)
            break


def _counters(compiled: CompiledClaims, problems: Sequence[NodeSearch], inventory: Inventory) -> Iterator[Caveat]:
    profile = inventory.profile
    slots = [(p, s, counted) for p in problems for s in p.slots if (counted := s.candidates.sized & p.traits.counted)]
    shared = any(counted & problem.traits.shareable for problem, _, counted in slots)
    if shared or any(slot.constrained or counted & ~slot.candidates.untainted for _, slot, counted in slots):
        yield from profile.defect(Defect.COUNTERS_STAY_CHARGED)
    if shared:
        yield from profile.defect(Defect.COUNTERS_OF_SHARES)
    if any(slot.subrequest.takes_all for _, slot, _ in slots):
        yield from profile.defect(Defect.ALL_WITH_COUNTERS)
    if slots and inventory.twin_counter_pool:
        yield from profile.defect(Defect.SAME_POOL_NAME, inventory.twin_counter_pool)
    if any(subrequest.takes_all for subrequest in compiled.subrequests) and inventory.broken_counter_pool:
        yield from profile.defect(Defect.ALL_WITH_BROKEN_POOL, inventory.broken_counter_pool)
        if profile.uses_basic_allocator:
            yield from profile.defect(Defect.ALL_WITH_BROKEN_POOL_IN_BASIC, inventory.broken_counter_pool)


def _tolerates_no_execute(problems: Sequence[NodeSearch]) -> bool:
    return any(
        taint.effect == "NoExecute"
        for problem in problems
        for slot in problem.slots
        if slot.subrequest.spec.tolerations
        for indexed, place in map(problem.view.locate, positions(slot.eligible))
        for taint in indexed.taints[place]
    )
