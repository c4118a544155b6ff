"""Advice that no re-run can prove, and the health findings that bear on a workload's cause."""

from collections.abc import Iterator, Mapping
from itertools import islice
from weakref import WeakKeyDictionary

from allocator.cluster.cluster import Cluster, per_cluster
from allocator.cluster.state import ClusterState, claims_named_by
from allocator.codes import FINDINGS
from allocator.devices.compiled import SubRequest
from allocator.devices.selectors import chain
from allocator.devices.slices import IndexedSlice
from allocator.explain.funnel import class_drivers
from allocator.health import claims, devices, nodes
from allocator.health.drivers import driver_troubles
from allocator.health.occurrence import ABSENT_KIND, Occurrence
from allocator.kube.core import Pod
from allocator.kube.objects import object_text
from allocator.nodes.table import NodeTable
from allocator.pipeline.results import WorkloadResult
from allocator.report import facts
from allocator.report.workloads import Cause, WorkloadReport
from allocator.scheduler.claims import serving_classes
from allocator.scheduler.cycle import SchedulingCycle
from allocator.scheduler.device_plugins import is_same_hardware
from allocator.values.prose import listed

_HELD = (
    "DevicesInUse", "CapacityExhausted", "DevicesIncompatible", "CountersExhausted", "RequestsCompete",
    "ConstraintUnsatisfied",
)  # fmt: skip
_LACKING = ("NoDevices", "TooFewDevices", "SelectorMismatch", "GangDoesNotFit", *_HELD)
_BEARS_ON = {
    "NodeWithoutSlices": _LACKING,
    "PoolEmpty": _LACKING,
    "DevicesMissing": _LACKING,
    "PoolIncomplete": ("PoolIncomplete", *_LACKING),
    "PoolInvalid": ("PoolInvalid", *_LACKING),
    "DeviceUnhealthy": ("DeviceTainted", "TooFewDevices", "GangDoesNotFit", *_HELD),
    "ClaimUnused": ("GangDoesNotFit", *_HELD),
    "ClaimStuckDeleting": ("GangDoesNotFit", *_HELD),
    "CountersOverdrawn": ("CountersExhausted",),
    "CapacityOverdrawn": ("CapacityExhausted",),
    "AttributeTypeConflict": ("SelectorError", "SelectorMismatch"),
    "AttributeUnreadable": ("SelectorError",),
    "NodeNotReady": ("NodeTainted", "NodeUnschedulable", *_LACKING),
}
"""The causes that each finding can account for."""
_MOST_FINDINGS = 3
_by_state: WeakKeyDictionary[ClusterState, tuple[NodeTable, list[Occurrence]]] = WeakKeyDictionary()
_FOR_VOLUMES = {
    "VolumeNodeConflict": (
        "A bound volume does not move. Add a suitable node where the volume is, or copy the data to a new "
        "PersistentVolumeClaim whose class has `volumeBindingMode: WaitForFirstConsumer`."
    ),
    "VolumeLimit": "Stop or move another pod with volumes on that node, or mount fewer volumes.",
    "VolumeInUse": "Stop the pod that uses the volume, or give this pod a volume of its own.",
}
_FOR_NODE_CLAIMS = {
    "Launched": "Look at the NodeClaim's events and its NodeClass for the cloud provider's error.",
    "Registered": "Look at the kubelet's log on the instance for why it has not joined the cluster.",
    "Initialized": (
        "A node is initialized once it is Ready, has lost its startup taints, and reports its extended resources and "
        "DRA drivers. Check the pods of the device plugin or driver on that node."
    ),
}


def next_steps(report: WorkloadReport, result: WorkloadResult, cluster: Cluster) -> list[str]:
    cause, stuck = report.cause, result.scheduling.stuck
    if cause is None or report.is_uncertain or report.verdict == "preempting":
        return []
    steps = list(_of_rollout(cause, result))
    if report.is_refused:
        steps += _of_quota(cause)
    elif isinstance(cause.facts, facts.NodeClaimOverdue):
        steps.append(_FOR_NODE_CLAIMS[cause.facts.condition])
        steps.append(f"Once that is mended, delete NodeClaim {cause.facts.node_claim} if it has not recovered.")
    elif cause.code in _FOR_VOLUMES:
        steps.append(_FOR_VOLUMES[cause.code])
    elif stuck and not stuck.blocked:
        steps += (*_of_priority(cause, stuck), *_of_device_plugins(cause, stuck), *_of_findings(cause, stuck, cluster))
    return list(dict.fromkeys(steps))


def about_the_node(pod: Pod, cause: Cause, cluster: Cluster) -> list[str]:
    """For a pod that does not start: the findings about its node and its claims, and the state of its driver."""
    name, own = (
        pod.spec.node_name,
        [claim for each in claims_named_by(pod) if (claim := cluster.state.claims.get(each))],
    )
    objects = {f"Node {name}", *(object_text(claim.key) for claim in own)}
    steps = [_worded(each) for each in _occurrences(cluster) if not objects.isdisjoint(each.objects)][:_MOST_FINDINGS]
    if cause.code == "PrepareFailed" and name in cluster.table.numbers:
        for driver in dict.fromkeys(result.driver for claim in own for result in claim.results):
            steps += driver_troubles(cluster, driver, [cluster.table.numbers[name]], if_absent=False)
    return steps


def _occurrences(cluster: Cluster) -> list[Occurrence]:
    """What-ifs that change no node, device, pod or claim share them."""
    known = _by_state.get(cluster.state)
    if known is None or known[0] is not cluster.table:
        checks, missing = (*devices.POOL_CHECKS, *nodes.CHECKS, *claims.CHECKS), cluster.objects.record.missing
        found = [each for check in checks for each in check(cluster) if ABSENT_KIND.get(each.code) not in missing]
        known = _by_state[cluster.state] = cluster.table, found
    return known[1]


def _worded(occurrence: Occurrence) -> str:
    return f"{occurrence.message} {FINDINGS[occurrence.code].advice}"


def _of_rollout(cause: Cause, result: WorkloadResult) -> Iterator[str]:
    rollout = result.admission.workload.rollout
    if rollout and cause.code != "RolloutDeadlock":
        yield (
            f"The rolling update of {object_text(rollout.deployment)} keeps its old pods until a new one is ready, "
            f"because maxUnavailable comes to {rollout.max_unavailable}. So it needs room for one pod more."
        )


def _of_quota(cause: Cause) -> Iterator[str]:
    fact = cause.facts
    if isinstance(fact, facts.QuotaDenial) and fact.kind == "ResourceQuota":
        if not fact.shortages:
            yield "Set those requests and limits in each container, or give the namespace a LimitRange with defaults."
        elif any(each.key.endswith("/devices") for each in fact.shortages):
            yield "A claim counts against the quota even if it is not allocated. `allocationMode: All` counts as 32."


def _drivers(cycle: SchedulingCycle) -> set[str]:
    subrequests = (each for variant in cycle.variants for each in variant.solver.compiled.subrequests)
    return {driver for each in subrequests for driver in class_drivers(each)}


def _of_priority(cause: Cause, cycle: SchedulingCycle) -> Iterator[str]:
    priorities, running = cycle.cluster.priorities, cycle.cluster.running
    own, held_by = priorities.of(cycle.pod), (name for users in cycle.state.users.values() for name in users)
    if cause.code in (*_HELD, "GangDoesNotFit") and cycle.variants[0].claims and own is not None:
        theirs = (priorities.of(running[name].pod) for name in held_by if name in running)
        if any(each is not None and each < own for each in theirs):
            yield (
                "Pods of lower priority hold devices, but the scheduler never preempts a pod for its DRA devices. "
                "A higher priority does not help."
            )


def _of_device_plugins(cause: Cause, cycle: SchedulingCycle) -> Iterator[str]:
    """The pod asks for the hardware in one way, and the nodes offer it in the other."""
    cluster, fact = cycle.cluster, cause.facts
    offered = {name for room in cluster.table.allocatable for name, amount in room.items() if "/" in name and amount}
    if cause.code == "NoDevices":
        for resource in sorted(name for name in offered if any(is_same_hardware(name, it) for it in _drivers(cycle))):
            yield f"A device plugin offers {resource}. To use it, put it in `resources.limits` and drop the claim."
    if not isinstance(fact, facts.NodeRefusal):
        return
    drivers = {indexed.driver for indexed in cluster.inventory.indexed_slices if indexed.devices}
    for resource in (each.resource for each in fact.shortfalls if each.allocatable == "0"):
        served = serving_classes(cluster).get(resource)
        if same := listed(sorted(driver for driver in drivers if is_same_hardware(resource, driver))):
            how = "Ask for it with a ResourceClaimTemplate"
            if not served:
                how += f", or set `extendedResourceName: {resource}` in its DeviceClass"
            if not cluster.profile.on("DRAExtendedResource"):
                how += f"{', or' if served else ' and'} turn on the feature gate DRAExtendedResource"
            where = f"on {fact.node}" if resource in offered else "here"
            offer = f"driver {same} offers such devices through DRA"
            yield f"No device plugin offers {resource} {where}, but {offer}. {how}."


def _of_findings(cause: Cause, cycle: SchedulingCycle, cluster: Cluster) -> Iterator[str]:
    """Only those about the drivers that the pod's classes name, and about nodes that it could go to."""
    if not any(cause.code in causes for causes in _BEARS_ON.values()):
        return
    drivers, table = _drivers(cycle), cluster.table
    selected = {f"Node {table.names[node]}": node for node in _nodes_that_could_serve(cause, cycle)}
    bearing = [
        each
        for each in _occurrences(cluster)
        if cause.code in _BEARS_ON.get(each.code, ()) and _concerns(each, drivers, selected, cause, cluster)
    ]
    yield from map(_worded, islice(bearing, _MOST_FINDINGS))
    for driver in sorted(drivers):
        lacking = [
            selected[each.objects[0]] for each in bearing if (each.code, each.group) == ("NodeWithoutSlices", driver)
        ]
        if cause.code == "NoDevices" and all(
            each.driver != driver or not each.devices for each in cluster.inventory.indexed_slices
        ):
            lacking = list(selected.values())
        if lacking:
            yield from driver_troubles(cluster, driver, lacking)


def _nodes_that_could_serve(cause: Cause, cycle: SchedulingCycle) -> list[int]:
    """Those that the pod selects, and of a sort that has devices for each of its requests.

    If no node of a sort has devices of a request's driver, the sort counts only when the pod finds its devices nowhere.
    """
    finds_none = cause.code in ("NoDevices", "SelectorMismatch", "PoolIncomplete", "PoolInvalid")

    def may_have(asked: SubRequest, slices: list[IndexedSlice]) -> bool:
        drivers = class_drivers(asked)
        own = [each for each in slices if each.devices and (each.driver in drivers or not drivers)]
        return any(chain(asked.selectors, each).true for each in own) if own else finds_none

    found: set[int] = set()
    for alike in nodes.alike_nodes(cycle.cluster):
        slices = [each for node in alike for each in cycle.cluster.inventory.views[node].indexed_slices]
        for variant in cycle.variants:
            if all(any(may_have(each, slices) for each in request) for request in variant.solver.compiled.requests):
                found.update(filter(cycle.filters.affine, alike))
    return sorted(found.intersection(cycle.nodes))


def _concerns(found: Occurrence, drivers: set[str], nodes: Mapping[str, int], cause: Cause, cluster: Cluster) -> bool:
    first = found.objects[0]
    kind, _, name = first.partition(" ")
    if found.code == "NodeNotReady":
        slices = cluster.inventory.views[cluster.table.numbers[name]].indexed_slices
        is_named = isinstance(cause.facts, facts.NodeRefusal) and cause.facts.node == name
        return is_named or (
            first in nodes and any(each.slice.spec.node_name and each.driver in drivers for each in slices)
        )
    if kind == "ResourceClaim":
        claim = cluster.state.claims[name]
        selector = claim.status.allocation and claim.status.allocation.node_selector
        is_near = not selector or not cluster.table.matching(selector).isdisjoint(nodes.values())
        return is_near and any(result.driver in drivers for result in claim.results)
    named = [each for each in found.objects if each.startswith("Node ")]
    if kind == "ResourceSlice" and (node := _nodes_of_slices(cluster).get(name)):
        named.append(f"Node {node}")
    return found.group.partition("/")[0] in drivers and (not named or named[0] in nodes)


@per_cluster
def _nodes_of_slices(cluster: Cluster) -> dict[str, str]:
    return {each.name: each.spec.node_name for each in cluster.objects.slices}
