"""From picks to the AllocationResults that the scheduler would write."""

import uuid
from collections.abc import Iterator, Sequence

from allocator.devices.backtracker import Picks
from allocator.devices.candidates import consumption
from allocator.devices.compiled import CompiledClaims, SubRequest
from allocator.devices.node_devices import NodeDevices
from allocator.kube import Profile
from allocator.kube.placement import NodeSelector, NodeSelectorRequirement, NodeSelectorTerm
from allocator.kube.resource import (
    AllocationResult,
    DeviceAllocationConfiguration,
    DeviceAllocationResult,
    DeviceClaim,
    DeviceRequestAllocationResult,
)


def allocations(
    compiled: CompiledClaims, picks: Picks, view: NodeDevices, node: str, claims: Sequence[str], profile: Profile
) -> list[AllocationResult]:
    """One result for each claim. Share IDs, random in a cluster, are derived from the claims' names."""
    results = []
    for number, (claim, name) in enumerate(zip(compiled.claims, claims, strict=True)):
        own = [(slot.subrequest, position) for slot, position in picks if slot.subrequest.claim == number]
        devices = DeviceAllocationResult(
            results=tuple(_result(*pick, view, f"{name}/{index}", profile) for index, pick in enumerate(own)),
            config=tuple(_config(claim, list(dict.fromkeys(subrequest for subrequest, _ in own)))),
        )
        results.append(AllocationResult(devices=devices, node_selector=_node_selector([p for _, p in own], view, node)))
    return results


def _result(
    subrequest: SubRequest, position: int, view: NodeDevices, seed: str, profile: Profile
) -> DeviceRequestAllocationResult:
    indexed, place = view.locate(position)
    device = indexed.devices[place]
    shared = device.allow_multiple_allocations and profile.on("DRAConsumableCapacity")
    return DeviceRequestAllocationResult(
        request=subrequest.name,
        driver=indexed.driver,
        pool=indexed.pool[1],
        device=device.name,
        admin_access=subrequest.admin or None,
        tolerations=subrequest.spec.tolerations,
        binding_conditions=device.binding_conditions,
        binding_failure_conditions=device.binding_failure_conditions,
        share_id=str(uuid.uuid5(uuid.NAMESPACE_OID, seed)) if shared else None,
        consumed_capacity=consumption(device, subrequest.capacity, profile) or {} if shared else {},
        skip_node_operations=indexed.slice.spec.skip_node_operations,
    )


def _config(claim: DeviceClaim, chosen: Sequence[SubRequest]) -> Iterator[DeviceAllocationConfiguration]:
    for name, device_class in {subrequest.device_class.name: subrequest.device_class for subrequest in chosen}.items():
        requests = tuple(subrequest.name for subrequest in chosen if subrequest.device_class.name == name)
        for entry in device_class.spec.config:
            yield DeviceAllocationConfiguration(source="FromClass", requests=requests, opaque=entry.opaque)
    for config in claim.config:
        # Kubernetes repeats an entry for each request that it names.
        times = sum(subrequest.name in config.requests or subrequest.parent in config.requests for subrequest in chosen)
        for _ in range(times if config.requests else 1):
            yield DeviceAllocationConfiguration(source="FromClaim", requests=config.requests, opaque=config.opaque)


def _node_selector(chosen: Sequence[int], view: NodeDevices, node: str) -> NodeSelector | None:
    terms: list[NodeSelectorTerm] = []
    for position in chosen:
        spec, device = view.locate(position)[0].slice.spec, view.device(position)
        source = device if spec.per_device_node_selection else spec
        if source.node_name or device.binds_to_node:
            only = NodeSelectorRequirement(key="metadata.name", operator="In", values=(node,))
            return NodeSelector(node_selector_terms=(NodeSelectorTerm(match_fields=(only,)),))
        terms += source.node_selector.node_selector_terms if source.node_selector else ()
    expressions = _distinct([each for term in terms for each in term.match_expressions])
    fields = _distinct([each for term in terms for each in term.match_fields])
    term = NodeSelectorTerm(match_expressions=expressions, match_fields=fields)
    return NodeSelector(node_selector_terms=(term,)) if expressions or fields else None


def _distinct(requirements: Sequence[NodeSelectorRequirement]) -> tuple[NodeSelectorRequirement, ...]:
    found: dict[object, NodeSelectorRequirement] = {}
    for each in requirements:
        found.setdefault((each.key, each.operator, frozenset(each.values)), each)
    return tuple(found.values())
