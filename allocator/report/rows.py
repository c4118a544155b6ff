"""The rows of a cluster's lists."""

from typing import Any

from allocator.kube.paths import Raw
from allocator.report.records import Record


class DeviceRow(Record):
    """A published device. It has no `node` if it serves several."""

    driver: str
    pool: str
    name: str
    node: str | None
    product: str
    classes: list[str]
    state: str
    reason: str
    claims: list[str]
    attributes: dict[str, Any]
    capacity: dict[str, str]
    taints: list[str]


class NodeRow(Record):
    """A node, with the number of its pods, and of its devices in each state."""

    name: str
    inferred: bool
    unschedulable: bool
    kubelet_version: str
    labels: dict[str, str]
    taints: list[str]
    allocatable: dict[str, str]
    pods: int
    devices: dict[str, int]
    ready: bool | None = None


class ClaimRow(Record):
    """A ResourceClaim, with its devices and the pods that use it."""

    namespace: str
    name: str
    state: str
    classes: list[str]
    node: str | None
    devices: list[str]
    pods: list[str]
    owners: list[str]
    allocation: Raw | None


class PartitionCount(Record):
    """How many partitions of one kind are held, and how many more fit if no other kind is allocated."""

    kind: str
    held: int
    free: int


class DeviceTotalsRow(Record):
    """The devices of one class, product or node. A device with overlapping partitions counts once.

    `freeInList` counts the free rows of the list of devices instead, where each partition has its own.
    `holders` has the first few claims.
    """

    name: str
    total: int
    held: int
    tainted: int
    unusable: int
    free: int
    partitioned: bool
    partitions: list[PartitionCount]
    holders: list[str]
    holder_count: int
    free_in_list: int | None = None


class NamespaceTotalsRow(Record):
    """The whole devices, partitions and shares that a namespace holds. `holders` has the first few claims."""

    name: str
    held: int
    partitions: int
    shares: int
    claims: int
    holders: list[str]


class PoolRow(Record):
    """A pool at its newest generation. `nodes` holds the first few of those that see it."""

    driver: str
    name: str
    node: str | None
    nodes: list[str]
    node_count: int
    generation: int
    state: str
    usable: bool
    reason: str
    slices: int
    expected_slices: int
    stale_slices: int
    devices: int
    allocated: int
    counter_sets: int
