"""The published devices: their state, their classes, and how partitions count as one device."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from allocator.cluster.cluster import Cluster, per_cluster
from allocator.devices.budget import Budget, Control, OutOfBudget
from allocator.devices.compatibility import groups_of
from allocator.devices.inventory import OPTIONAL_OPERATIONS
from allocator.devices.pools import CounterScope, Pool
from allocator.devices.search.bits import connected, union
from allocator.devices.search.feasibility import Feasibility
from allocator.devices.search.ledger import Account, Ledger
from allocator.devices.search.needs import Need
from allocator.devices.selectors import Selectors, Verdicts, chain
from allocator.devices.slices import IndexedSlice, plain_value
from allocator.explain.suggestions import Devices
from allocator.kube.placement import taint_text
from allocator.kube.resource import Device

State = Literal["free", "held", "shared", "blocked", "tainted", "unusable"]
_PRODUCT_ATTRIBUTES = ("productName", "model", "pciDevice", "tpuGen", "family")
_LIMIT = Control(seconds=2, steps=200_000)


def device_id(indexed: IndexedSlice, place: int) -> str:
    return "/".join((*indexed.pool, indexed.devices[place].name))


def node_of(indexed: IndexedSlice, place: int) -> str | None:
    """None for a device that serves several nodes."""
    return indexed.slice.spec.node_name or indexed.devices[place].node_name or None


@per_cluster
def current_devices(cluster: Cluster) -> Devices:
    indexed_slices = (indexed for pool in cluster.inventory.pools.values() for indexed in pool.indexed_slices)
    return {indexed: (1 << len(indexed.devices)) - 1 for indexed in indexed_slices if indexed.devices}


@per_cluster
def class_verdicts(cluster: Cluster) -> dict[str, dict[IndexedSlice, Verdicts]]:
    """For each class, the slices in which it selects a device or fails on one."""
    compiled, found = Selectors(cluster.profile), {}
    for name, device_class in sorted(cluster.classes.items()):
        selectors = tuple(map(compiled.of, device_class.spec.selectors))
        found[name] = {indexed: each for indexed in current_devices(cluster) if any(each := chain(selectors, indexed))}
    return found


def class_devices(cluster: Cluster, name: str | None) -> Devices:
    """The devices of a class, or all of them."""
    if name is None:
        return current_devices(cluster)
    return {indexed: each.true for indexed, each in class_verdicts(cluster)[name].items() if each.true}


@dataclass(frozen=True, slots=True)
class Item:
    """A published device. It is `blocked` by others of its counter sets. `node` is empty if it serves several nodes."""

    indexed: IndexedSlice
    place: int
    scope: CounterScope | None
    node: str
    product: str
    classes: tuple[str, ...]
    state: State
    reason: str
    claims: tuple[str, ...]

    @property
    def device(self) -> Device:
        return self.indexed.devices[self.place]

    def text(self, *names: str) -> str:
        return attribute_text(self.indexed, self.place, names)


def attribute_text(indexed: IndexedSlice, place: int, names: tuple[str, ...]) -> str:
    """The first of these attributes of the driver's own that the device has."""
    for name in names:
        if attribute := indexed.attribute((indexed.driver, name), place):
            return str(plain_value(attribute))
    return ""


def items(cluster: Cluster) -> Iterator[Item]:
    compiled = Selectors(cluster.profile)
    classes = {name: tuple(map(compiled.of, each.spec.selectors)) for name, each in sorted(cluster.classes.items())}
    for pool in cluster.inventory.pools.values():
        for indexed in pool.indexed_slices:
            members = {name: mask for name, selectors in classes.items() if (mask := chain(selectors, indexed).true)}
            for place, device in enumerate(indexed.devices):
                holds = cluster.state.allocated_state.on(indexed, place)
                node = indexed.slice.spec.node_name or device.node_name
                state: tuple[State, str]
                if holds:
                    state = "held" if any(hold.share is None for hold in holds) else "shared", ""
                else:
                    state = _unallocated(cluster, pool, indexed, place, node)
                yield Item(
                    indexed,
                    place,
                    pool.scopes.get(indexed) if device.consumes_counters else None,
                    node,
                    attribute_text(indexed, place, _PRODUCT_ATTRIBUTES) or indexed.driver,
                    tuple([name for name, mask in members.items() if mask >> place & 1]),
                    *state,
                    tuple(dict.fromkeys(hold.claim for hold in holds)),
                )


def _unallocated(cluster: Cluster, pool: Pool, indexed: IndexedSlice, place: int, node: str) -> tuple[State, str]:
    device, profile, table = indexed.devices[place], cluster.profile, cluster.table
    if not pool.usable:
        return "unusable", f"its pool is {pool.status}"
    seen_from = cluster.inventory.seen_from[indexed]
    if not seen_from or (node and node not in table.numbers):
        return "unusable", "no node of the snapshot can use it"
    if table.not_ready and table.not_ready.issuperset([table.numbers[node]] if node else seen_from):
        return "unusable", "its node is not ready" if node else "no node that can use it is ready"
    if node and table.nodes[table.numbers[node]].spec.unschedulable:
        return "unusable", "its node is cordoned"
    if indexed.unreadable >> place & 1:
        return "unusable", "selectors fail on one of its attributes"
    if device.consumes_counters and not profile.on("DRAPartitionableDevices"):
        return "unusable", "DRAPartitionableDevices is off"
    if device.binding_conditions and not profile.on("DRADeviceBindingConditions"):
        return "unusable", "DRADeviceBindingConditions is off"
    if indexed.slice.spec.skip_node_operations and cluster.inventory.may_skip_operations.isdisjoint(seen_from):
        return "unusable", f"it needs {OPTIONAL_OPERATIONS}, which its node does not declare"
    if indexed.taints[place]:
        return "tainted", ", ".join(map(taint_text, indexed.taints[place]))
    if device.consumes_counters and (scope := pool.scopes.get(indexed)):
        uses, common = scope.uses(device), dict(cluster.state.allocated_state.common_groups_of(scope))
        for counter_set, groups in groups_of(device):
            if not groups & common.get(counter_set, groups):
                return "blocked", f"it shares no compatibility group with the devices in use of {counter_set}"
        for index, (total, drawn) in enumerate(
            zip(scope.totals, cluster.state.allocated_state.drawn[scope], strict=True)
        ):
            if drawn + uses.get(index, 0) > total.nanos:
                return "blocked", "counter {1} of {0} is used up".format(*scope.names[index])
    return "free", ""


def units(every: Iterable[Item]) -> Iterator[list[Item]]:
    """Physical units: a device on its own, or all that share counter sets and cannot exist together."""
    by_scope: dict[CounterScope, list[Item]] = {}
    for item in every:
        if item.scope is None:
            yield [item]
        else:
            by_scope.setdefault(item.scope, []).append(item)
    for scope, sharing in by_scope.items():
        bits = {counter_set: 1 << index for index, (counter_set, _) in enumerate(scope.names)}
        footprints = [(union(bits.get(use.counter_set, 0) for use in i.device.consumes_counters), i) for i in sharing]
        for _, linked in connected(footprints, lambda pair: pair[0]):
            group = [item for _, item in linked]
            total = [0] * len(scope.totals)
            for item in group:
                for index, amount in scope.uses(item.device).items():
                    total[index] += amount
            overlap = any(amount > limit.nanos for amount, limit in zip(total, scope.totals, strict=True))
            overlap = overlap or len({groups for item in group for _, groups in groups_of(item.device)}) > 1
            yield from [group] if overlap else ([item] for item in group)


def fit_at_once(free: Sequence[Item], drawn: Sequence[int]) -> int:
    """How many of these free partitions of one unit could be allocated together."""
    scope = free[0].scope
    assert scope
    by_group: dict[str, list[dict[int, int]]] = {}
    for item in free:
        for group in frozenset[str]().union(*(groups for _, groups in groups_of(item.device))):
            by_group.setdefault(group, []).append(scope.uses(item.device))
    counters = sorted({index for uses in by_group.values() for each in uses for index in each})
    left = tuple(scope.totals[index].nanos - drawn[index] for index in counters)
    return max(
        _most(left, tuple(tuple(each.get(index, 0) for index in counters) for each in uses))
        for uses in by_group.values()
    )


@lru_cache(maxsize=4096)
def _most(left: tuple[int, ...], uses: tuple[tuple[int, ...], ...]) -> int:
    """Never more than fit; fewer only if the search runs out of budget."""
    accounts = [Account(index, amount) for index, amount in enumerate(left)]
    prices = {device: {a: n for a, n in zip(accounts, use, strict=True) if n} for device, use in enumerate(uses)}
    ledger = Ledger([prices], {})
    feasibility, count = Feasibility(len(uses), 0, ledger, Budget(_LIMIT)), 1
    try:
        while feasibility.holds([(Need((1 << len(uses)) - 1, count + 1, 0, False, ()),)], ledger.full):
            count += 1
    except OutOfBudget:
        pass
    return count
