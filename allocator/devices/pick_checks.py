"""The checks on a pick that the masks of a search cannot express, made in the scheduler's order."""

from collections.abc import Sequence

from allocator.devices.compiled import Constraint
from allocator.devices.errors import Aborted, AllocatorError
from allocator.devices.node_search import InitialState, NodeRequest, NodeSearch

Pick = tuple[NodeRequest, int]


def is_compatible(problem: NodeSearch, start: InitialState, picks: Sequence[Pick], position: int) -> bool:
    """A further share of a device is not tested again."""
    if not (problem.compatibility and problem.compatibility.differ) or start.shared >> position & 1:
        return True
    earlier = (each for _, each in picks if not start.shared >> each & 1)
    return not problem.compatibility.conflict(start.common_groups, [*earlier, position])


def broken_constraint(
    problem: NodeSearch, picks: Sequence[Pick], slot: NodeRequest, position: int
) -> Constraint | None:
    """The first of those that are checked pick by pick. Raises Aborted if a derived attribute fails before it."""
    for constraint, (covered, values) in problem.checked_in_order.items():
        if slot.subrequest not in covered:
            continue
        if values.failed[covered[slot.subrequest]] >> position & 1 and not problem.compiled.lenient:
            raise Aborted(AllocatorError("derived", constraint.claim, slot.subrequest, constraint, position))
        members = [
            (covered[each.subrequest], at) for each, at in [*picks, (slot, position)] if each.subrequest in covered
        ]
        having = [[masks[request] >> at & 1 for request, at in members] for masks in values.by_value]
        own = [each for each in having if each[-1]]
        if constraint.kind == "matchAttribute" and not any(map(all, own)):
            return constraint
        if constraint.kind == "distinctAttribute" and (not own or any(sum(each) > 1 for each in own)):
            return constraint
    return None
