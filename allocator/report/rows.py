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
