"""What an admin could change: cordons, taints and feature gates."""

from collections.abc import Iterator

from allocator.explain.causes.requests import blocking_taints, rule_behind
from allocator.explain.funnel import Funnel
from allocator.explain.node_status import Diagnosis, NodeStatus
from allocator.kube.placement import taint_text
from allocator.nodes.filters import CORDON_TAINT
from allocator.nodes.rejections import Filter
from allocator.nodes.taints import ON_PURPOSE, is_failure, marks_hardware
from allocator.pipeline.proposals import Cost, Proposal
from allocator.report.changes import DeleteTaintRule, SetGate, UncordonNode, UntaintNode
from allocator.scheduler.claims import serving_classes
from allocator.values.prose import listed
from allocator.values.releases import Behaviour


def node_changes(diagnosis: Diagnosis, status: NodeStatus) -> Iterator[Proposal]:
    name, taints = diagnosis.name(status.node), diagnosis.cycle.filters.taints(status.node)
    if any(is_failure(taint) and taint.key != CORDON_TAINT.key for taint in taints):
        return
    if any(each.filter is Filter.CORDON for each in status.rejections):
        summary = f"Uncordon node {name}. Someone cordoned it on purpose, so find out why first."
        yield Proposal("cluster", Cost.OVERRIDE + 0.2, summary, (UncordonNode(name),))
    if taints := [taint for taint in taints if not (is_failure(taint) or marks_hardware(taint))]:
        changes = tuple(UntaintNode(name, key=key) for key in dict.fromkeys(taint.key for taint in taints))
        summary = f"Clear the taint {listed(map(taint_text, taints))} from node {name}. {ON_PURPOSE}"
        yield Proposal("cluster", Cost.OVERRIDE + 0.5, summary, changes)


def device_changes(diagnosis: Diagnosis, node: int, funnel: Funnel) -> Iterator[Proposal]:
    """Only the taints of rules can be removed. A driver would publish its own again."""
    taints = blocking_taints(diagnosis, node, funnel)
    behind = (rule_behind(diagnosis, node, taint, mask) for taint, mask in taints.items() if not is_failure(taint))
    if rules := list(dict.fromkeys(filter(None, behind))):
        summary = f"Delete DeviceTaintRule {listed(rules)}. {ON_PURPOSE}"
        yield Proposal("cluster", Cost.OVERRIDE + 0.5, summary, tuple(map(DeleteTaintRule, rules)))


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
