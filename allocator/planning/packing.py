"""Packing pods onto fewer nodes, as an integer program for HiGHS.

The model is relaxed: it counts resources and devices, and leaves out constraints between devices and between pods.
So no moves can free more nodes than it does, and its solution has to be replayed through the scheduler.
"""

import math
from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple

from allocator.nodes.resources import Amounts

_MOST_VARIABLES = 60_000


class LikePods(NamedTuple):
    """Like pods: what each `needs`, how many are `on` each node now, and the `nodes` that they could go to."""

    needs: Amounts
    on: Mapping[int, int]
    nodes: frozenset[int]


class Packing(NamedTuple):
    """The pods of each group on each node, the nodes that this frees, and the most that any packing frees."""

    counts: dict[tuple[Hashable, int], int]
    freed: frozenset[int]
    upper_bound: int


def pack(
    groups: Mapping[Hashable, LikePods],
    room: Mapping[int, Amounts],
    candidates: Collection[int],
    seconds: float,
    most: Mapping[tuple[Hashable, int], int],
    only_from_freed: bool = False,
) -> Packing | None:
    """Frees the most `candidates`, and then moves the fewest pods. None if the model is too large or time runs out.

    `room` is what each node has without these pods; a resource that it leaves out has no limit. `most` caps counts.
    """
    import highspy  # it brings NumPy, which no other question should wait for

    if seconds <= 0 or sum(len(each.nodes) for each in groups.values()) > _MOST_VARIABLES:
        return None
    model = highspy.Highs()  # type: ignore[no-untyped-call]
    for name, value in {"output_flag": False, "time_limit": seconds, "mip_rel_gap": 0.0, "threads": 1}.items():
        model.setOptionValue(name, value)
    weight = sum(sum(each.on.values()) for each in groups.values()) + 1  # one more node is worth any number of moves
    freed = {node: model.addIntegral(0, 1, obj=-weight) for node in candidates}
    counts, by_node = {}, dict[int, list[Hashable]]()
    for shape, group in groups.items():
        for node in group.nodes.union(group.on):
            now = group.on.get(node, 0)
            fitting = (room[node][name] // amount for name, amount in group.needs.items() if name in room[node])
            limit = min([most.get((shape, node), weight), sum(group.on.values()), *fitting])
            limit = max(limit, now) if node in group.nodes else now
            count = counts[shape, node] = model.addIntegral(0, limit)
            by_node.setdefault(node, []).append(shape)
            if node in freed:
                model.addConstr(count + limit * freed[node] <= limit)
            if now:
                leaving = model.addVariable(0, now, obj=1)
                model.addConstr(count + leaving >= now)
            if now and only_from_freed:
                model.addConstr(count + now * freed[node] >= now if node in freed else count >= now)
        model.addConstr(model.qsum(counts[shape, n] for n in group.nodes.union(group.on)) == sum(group.on.values()))
    for node, shapes in by_node.items():
        for name, left in room[node].items():
            needs = {shape: groups[shape].needs[name] for shape in shapes if name in groups[shape].needs}
            # A node that is overcommitted may stay so.
            limit = max(left, sum(need * groups[each].on.get(node, 0) for each, need in needs.items()))
            if needs and limit > 0:
                used = model.qsum(need / limit * counts[each, node] for each, need in needs.items())
                model.addConstr(used + freed[node] <= 1 if node in freed else used <= 1)
    model.minimize()
    solution, info = model.getSolution(), model.getInfo()
    if not solution.value_valid or not math.isfinite(info.mip_dual_bound):
        return None
    values = solution.col_value
    return Packing(
        {key: round(values[each.index]) for key, each in counts.items()},
        frozenset(node for node, each in freed.items() if values[each.index] > 0.5),
        min(math.floor((weight - 0.5 - info.mip_dual_bound) / weight), len(candidates)),
    )
