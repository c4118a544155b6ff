"""A snapshot's lists: their names, and how each is searched, filtered, sorted and exported."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import allocator


@dataclass(frozen=True, eq=False)
class Listing:
    """A list of a snapshot, with its columns. In the name of a field, a dot steps into an object."""

    name: str
    search: tuple[str, ...]
    """The fields in which `q` looks."""
    filters: Mapping[str, str]
    """Query parameter to the field that it must equal, or be among."""
    columns: tuple[str, ...] = field(kw_only=True)
    """The fields that `sort` takes and the CSV holds."""
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict, kw_only=True)
    """For a filter with a fixed set of values, that set. The API refuses any other."""


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


_BOOLEAN = ("true", "false")
COUNTS = ("total", "held", "tainted", "unusable", "free")

DIAGNOSIS = Listing(
    "diagnosis",
    ("namespace", "name", "summary", "owner"),
    _same("kind", "namespace", "name", "verdict", "waitingHelps", "owner")
    | {"cause": "cause.code", "clusterQueue": "kueue.clusterQueue"},
    columns=(
        "kind",
        "namespace",
        "name",
        "verdict",
        "cause.code",
        "waitingHelps",
        "summary",
        "owner",
        "since",
        "wants",
    ),
    choices={"verdict": allocator.VERDICTS, "waitingHelps": _BOOLEAN},
)
FINDINGS = Listing(
    "findings",
    ("message", "objects"),
    _same("code", "severity"),
    columns=("severity", "code", "count", "message", "advice", "objects"),
    choices={"severity": ("error", "warning", "info")},
)
DEVICES = Listing(
    "devices",
    ("name", "node", "pool", "product", "claims"),
    _same("name", "node", "driver", "pool", "product", "state") | {"class": "classes", "claim": "claims"},
    columns=(
        *("driver", "pool", "name", "node", "product", "classes", "state", "reason", "claims", "taints"),
        *("capacity", "attributes"),
    ),
    choices={"state": ("free", "held", "shared", "blocked", "tainted", "unusable")},
)
NODES = Listing(
    "nodes",
    ("name", "taints", "labels"),
    _same("name", "unschedulable", "kubeletVersion") | {"label": "labels"},
    columns=(
        *("name", "kubeletVersion", "unschedulable", "taints", "pods"),
        *(f"devices.{count}" for count in COUNTS),
        *("allocatable", "labels"),
    ),
    choices={"unschedulable": _BOOLEAN},
)
POOLS = Listing(
    "pools",
    ("driver", "name", "node"),
    _same("driver", "name", "node", "state"),
    columns=(
        *("driver", "name", "node", "nodeCount", "state", "reason", "generation"),
        *("slices", "expectedSlices", "staleSlices", "devices", "allocated", "counterSets"),
    ),
)
CLASSES = Listing(
    "classes",
    ("name", "selectors", "drivers", "extendedResourceName"),
    _same("name") | {"driver": "drivers"},
    columns=("name", "drivers", "selectors", "extendedResourceName", "devices", "allocated", "errors", "claims"),
)
CLAIMS = Listing(
    "claims",
    ("namespace", "name", "node", "pods", "owners"),
    _same("namespace", "name", "state", "node") | {"class": "classes", "pod": "pods"},
    columns=("namespace", "name", "state", "classes", "node", "devices", "pods", "owners"),
)
QUEUES = Listing(
    "queues",
    ("name", "cohort", "namespaces"),
    _same("name", "cohort", "state"),
    columns=("name", "cohort", "state", "reasons", "namespaces", "pendingWorkloads", "admittedWorkloads"),
)
PENDING = Listing(
    "pending",
    ("namespace", "name", "owner"),
    _same("kind", "namespace", "name", "owner"),
    columns=("kind", "namespace", "name", "owner", "since"),
)
DEVICE_COUNTS = Listing("deviceCounts", (), {}, columns=("class", "product", "state", "namespace", "count"))
TOP_LEVEL = (DIAGNOSIS, FINDINGS, DEVICES, NODES, POOLS, CLASSES, CLAIMS)
AFTER_THE_DIAGNOSIS = (DIAGNOSIS, FINDINGS, QUEUES)
INVENTORY = {
    by: Listing(
        f"by{by.title()}",
        ("name",),
        _same("name"),
        columns=("name", "held", "partitions", "shares", "claims", "holders")
        if by == "namespace"
        else ("name", *COUNTS, "partitions", "holderCount", "holders"),
    )
    for by in ("class", "product", "node", "namespace")
}
CHANGES = Listing(
    "changes",
    ("name", "node", "pods", "detail"),
    _same("part", "change", "node"),
    columns=("part", "change", "name", "node", "detail"),
)
