"""What an admin could change: cordons, taints and feature gates."""

from collections.abc import Iterator

from allocator.explain.causes.requests import blocking_taints, rule_behind
from allocator.explain.fixes.pod_edits import is_condition
from allocator.explain.funnel import Funnel
from allocator.explain.node_status import Diagnosis, NodeStatus
from allocator.kube.placement import taint_text
from allocator.nodes.rejections import Filter
from allocator.pipeline.proposals import Cost, Proposal
from allocator.report.changes import Change, DeleteTaintRule, SetGate, UncordonNode, UntaintDevices, UntaintNode
from allocator.scheduler.claims import serving_classes
from allocator.values.prose import listed
from allocator.values.releases import Behaviour


def node_changes(diagnosis: Diagnosis, status: NodeStatus) -> Iterator[Proposal]:
    name = diagnosis.name(status.node)
    if any(each.filter is Filter.CORDON for each in status.rejections):
        yield Proposal("cluster", Cost.UNCORDON, f"Uncordon node {name}.", (UncordonNode(name),))
    if taints := [taint for taint in diagnosis.cycle.filters.taints(status.node) if not is_condition(taint)]:
        changes = tuple(UntaintNode(name, key=key) for key in dict.fromkeys(taint.key for taint in taints))
        summary = f"Clear the taint {listed(map(taint_text, taints))} from node {name}."
        yield Proposal("cluster", Cost.UNTAINT, summary, changes)


def device_changes(diagnosis: Diagnosis, node: int, funnel: Funnel) -> Iterator[Proposal]:
    view = diagnosis.view(node)
    changes: list[Change] = []
    steps = []
    for taint, mask in blocking_taints(diagnosis, node, funnel).items():
        if rule := rule_behind(diagnosis, node, taint, mask):
            changes.append(DeleteTaintRule(rule))
            steps.append(f"delete DeviceTaintRule {rule}")
        else:
            for indexed, part in view.split(mask):
                names = (device.name for place, device in enumerate(indexed.devices) if part >> place & 1)
                changes += [UntaintDevices(taint.key, *indexed.pool, name) for name in names]
            steps.append(
                f"clear the taint {taint_text(taint)} from {listed(view.names(mask))} on {diagnosis.name(node)}"
            )
    if changes:
        summary = listed(dict.fromkeys(steps))
        yield Proposal("cluster", Cost.UNTAINT, f"{summary[0].upper()}{summary[1:]}.", tuple(dict.fromkeys(changes)))


def gate_changes(diagnosis: Diagnosis) -> Iterator[Proposal]:
    """Gates that are off although the cluster or the pod has something that they would switch on."""
    cluster, cycle = diagnosis.cluster, diagnosis.cycle
    indexed_slices = {indexed.shape: indexed for indexed in cluster.inventory.indexed_slices}.values()
    devices = [device for indexed in indexed_slices for device in indexed.devices]
    specs = [each.spec for each in cycle.known_claims]
    requests = [request for spec in specs for request in spec.requests]
    binding = any(device.binding_conditions for device in devices)
    in_use = {
        "DRAPrioritizedList": any(request.first_available for request in requests),
        "DRAAdminAccess": any(request.exactly and request.exactly.admin_access is not None for request in requests),
        "DRAPartitionableDevices": any(device.consumes_counters for device in devices)
        or any(each.spec.per_device_node_selection for each in cluster.objects.slices),
        "DRAConsumableCapacity": any(device.allow_multiple_allocations for device in devices)
        or any(subrequest.capacity for spec in specs for subrequest in spec.subrequests)
        or any(constraint.distinct_attribute for spec in specs for constraint in spec.constraints),
        "DRADerivedAttributes": any(each.derived_attributes for spec in specs for each in spec.subrequests),
        "DRADeviceCompatibilityGroups": any(each.slice.spec.has_compatibility_groups for each in indexed_slices),
        "DRAOptionalNodeOperations": any(each.spec.skip_node_operations for each in cluster.objects.slices),
        "DRADeviceBindingConditions": binding,
        "DRAResourceClaimDeviceStatus": binding,
        "DRAExtendedResource": not serving_classes(cluster).keys().isdisjoint(cycle.filters.requests),
        "DRAListTypeAttributes": cluster.profile.has(Behaviour.LIST_ATTRIBUTES)
        and any(indexed.unreadable for indexed in indexed_slices),
    }
    for gate, wanted in in_use.items():
        if wanted and not cluster.profile.on(gate):
            yield Proposal("cluster", Cost.GATE, f"Turn on the feature gate {gate}.", (SetGate(gate, True),))
