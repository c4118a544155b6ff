"""A cluster with more nodes: copies of one that it has, or nodes of an instance type."""

import dataclasses
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from allocator.cluster.changes import ChangedCluster, apply_changes
from allocator.cluster.cluster import Cluster
from allocator.inspection.arguments import one_of, refusal
from allocator.kube import Caveat
from allocator.kube.core import Node, NodeStatus
from allocator.kube.meta import ObjectMeta
from allocator.kube.resource import ResourcePool, ResourceSlice
from allocator.provisioning.catalogue import Catalogue
from allocator.provisioning.entries import InstanceType
from allocator.provisioning.placeholders import bound_values
from allocator.report.changes import AddNodes
from allocator.values import Quantity


class NewNodes:
    """Nodes `like` a node or an instance type of the catalogue. Raises InputError if there is none of that name."""

    def __init__(self, cluster: Cluster, like: object, catalogue: Catalogue | None) -> None:
        types = {each.name: each for each in reversed(catalogue.types)} if catalogue else {}
        self._cluster = cluster
        self.like = one_of(like, [*cluster.table.names, *types], "like", "node or instance type")
        self._type = None if self.like in cluster.table.numbers else types[self.like]
        self.caveats: list[Caveat] = []
        if self._type:
            if not any(each.available for each in self._type.offerings):
                raise refusal("like", f"instance type `{self.like}` has no offering that is available")
            message = "Nodes of an instance type have only its labels, and no taints or DaemonSet pods."
            self.caveats.append(Caveat("NotModelled", message))

    def added(self, count: int) -> ChangedCluster:
        cluster = self._cluster
        if self._type is None or not count:
            return apply_changes(cluster, [AddNodes(self.like, count)] if count else [])
        nodes = [_node(self._type, number) for number in range(count)]
        slices = (each for node in nodes for each in _slices(self._type, node.name))
        objects = cluster.objects
        objects = dataclasses.replace(objects, nodes=(*objects.nodes, *nodes), slices=(*objects.slices, *slices))
        return ChangedCluster(cluster.with_objects(objects), cluster)


def _node(instance_type: InstanceType, number: int) -> Node:
    """They take turns among the zones on offer."""
    name, zones = (
        f"{instance_type.name}-new-{number + 1}",
        sorted({o.zone for o in instance_type.offerings if o.available}),
    )
    labels = {key: min(values) for key, values in instance_type.declared.items() if values}
    labels |= {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": zones[number % len(zones)]}
    allocatable = {resource: Quantity(amount) for resource, amount in instance_type.allocatable.items()}
    return Node(metadata=ObjectMeta(name=name, labels=labels), status=NodeStatus(allocatable=allocatable))


def _slices(instance_type: InstanceType, node: str) -> Iterator[ResourceSlice]:
    hardware = instance_type.hardware
    counts, values = Counter((spec.driver, spec.pool.name) for spec in hardware.slices), bound_values(hardware)
    for number, spec in enumerate(hardware.slices):
        key, devices = (spec.driver, spec.pool.name), []
        for device in spec.devices:
            bound = {"/".join(name): value for name, value in values.get((*key, device.name), {}).items()}
            unstated = {
                name: each for name, each in bound.items() if name.removeprefix(f"{key[0]}/") not in device.attributes
            }
            devices.append(replace(device, attributes=unstated | device.attributes))
        pool = ResourcePool(name=f"{node}/{spec.pool.name}", generation=1, resource_slice_count=counts[key])
        spec = replace(spec, node_name=node, pool=pool, devices=tuple(devices))
        yield ResourceSlice(metadata=ObjectMeta(name=f"{node}-{number}"), spec=spec)
