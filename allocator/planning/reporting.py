"""What all plans share: their time limit, the fleet before and after, and their way into a dict."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import is_daemon_or_static
from allocator.devices.budget import Control
from allocator.devices.context import RunContext
from allocator.devices.slices import IndexedSlice
from allocator.inspection.arguments import refusal
from allocator.inspection.devices import class_devices
from allocator.kube import Caveat
from allocator.kube.problems import distinct_caveats
from allocator.pipeline.certainty import missing_kinds
from allocator.pipeline.options import read_options
from allocator.pipeline.stage import Options
from allocator.policy import Policies
from allocator.report.plans import FleetNode, NodeUse, Plan
from allocator.report.records import to_json
from allocator.values.prose import natural_key, sentences, time_text

PLAN_SECONDS = 120.0
OUT_OF_TIME = "The time limit was reached, so this is the best that was found until then."
Mark = Literal["freed", "added", "drained", "unsafe", "regressed"]
Settings = Mapping[str, object] | None
_NEEDED_KINDS = ("Node", "Pod", "ResourceClaim", "ResourceSlice", "DeviceClass", "DeviceTaintRule")


def start(
    control: Control | None, policies: Policies, settings: Settings, namespace: str | None = None
) -> tuple[RunContext, Options]:
    options = read_options(policies, settings, namespace=namespace)
    return RunContext(control or Control(seconds=PLAN_SECONDS), options.scoring), options


def names_in(value: object, path: str) -> Sequence[str]:
    if not isinstance(value, list | tuple | set | frozenset) or not all(isinstance(each, str) for each in value):
        raise refusal(path, "must be a list of names")
    return sorted(value) if isinstance(value, set | frozenset) else list(dict.fromkeys(value))


def own_devices(cluster: Cluster, device_class: str | None = None) -> dict[int, dict[IndexedSlice, int]]:
    """For each node, the devices that it alone can use."""
    found: dict[int, dict[IndexedSlice, int]] = {}
    for indexed, mask in class_devices(cluster, device_class).items():
        if len(nodes := cluster.inventory.seen_from[indexed]) == 1 and mask:
            found.setdefault(next(iter(nodes)), {})[indexed] = mask
    return found


def fleet(
    before: Cluster, after: Cluster, marks: Mapping[str, Mark], device_class: str | None = None
) -> list[FleetNode]:
    """With a class, only the nodes that have its devices, and only those devices."""
    old, new = _use(before, device_class), _use(after, device_class)
    return [
        FleetNode(name, total, old[name][1] if name in old else None, new[name][1] if name in new else None,
                  marks.get(name, ""))
        for name, (total, _) in sorted((old | new).items(), key=lambda pair: natural_key(pair[0]))
        if total or not device_class
    ]  # fmt: skip


def _use(cluster: Cluster, device_class: str | None) -> dict[str, tuple[int, NodeUse]]:
    devices, state, found = own_devices(cluster, device_class), cluster.state, {}
    for node, name in enumerate(cluster.table.names):
        own = devices.get(node, {}).items()
        used = sum((state.allocated_state.in_use(indexed) & mask).bit_count() for indexed, mask in own)
        pods = sum(not is_daemon_or_static(each.pod) for each in state.bound_pods.on[node])
        found[name] = sum(mask.bit_count() for _, mask in own), NodeUse(used, pods)
    return found


def finished(plan: Plan, cluster: Cluster, caveats: Iterable[Caveat] = ()) -> dict[str, Any]:
    """A plan that may not hold says so first."""
    gap = missing_kinds(cluster, _NEEDED_KINDS)
    plan.uncertainty = sentences(gap and gap.message, plan.uncertainty) or None
    lead = plan.uncertainty and f"This plan may not hold. {plan.uncertainty}"
    plan.summary = sentences(lead, plan.summary, not plan.complete and OUT_OF_TIME)
    plan.kubernetes, plan.caveats = cluster.kubernetes, distinct_caveats([*cluster.caveats, *caveats])
    plan.collected_at = time_text(cluster.collected_at) if cluster.collected_at else None
    as_dict: dict[str, Any] = to_json(plan)
    return as_dict
