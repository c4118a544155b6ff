"""Extended resources, such as `nvidia.com/gpu: 1`, that a DeviceClass serves in place of a device plugin."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from allocator.kube import Caveat
from allocator.kube.core import Container, PodSpec
from allocator.kube.resource import DeviceClaim, DeviceRequest, ExactDeviceRequest
from allocator.nodes.resources import is_sidecar
from allocator.pipeline.cluster import Cluster
from allocator.values.prose import listed

IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"
ENTRY = "extended-resources"


def serving_classes(cluster: Cluster) -> dict[str, str]:
    """The class that answers to each resource name. Of several, the newest wins, then the first by name.

    A class answers to its implicit name only from 1.35.
    """
    by_name = sorted(cluster.classes.values(), key=lambda each: each.name, reverse=True)
    ranked = sorted(by_name, key=lambda each: each.metadata.creation_timestamp or "~")
    named = {each.spec.extended_resource_name: each.name for each in ranked if each.spec.extended_resource_name}
    return named | {IMPLICIT_PREFIX + name: name for name in cluster.classes if cluster.profile.minor > 34}


class ExtendedResources:
    """Those of one pod's resources that DRA can serve. Whether it does is decided node by node."""

    def __init__(self, spec: PodSpec, cluster: Cluster) -> None:
        self._containers = spec.init_containers + spec.containers
        self._inits = len(spec.init_containers)
        self._cluster = cluster
        asked = {name for each in self._containers for name, amount in each.resources.requests.items() if amount.nanos}
        on = cluster.profile.on("DRAExtendedResource") and any("/" in name for name in asked)
        self.classes = (
            {name: served for name, served in serving_classes(cluster).items() if name in asked} if on else {}
        )

    def on_node(self, node: int) -> frozenset[str]:
        allocatable = self._cluster.table.allocatable[node]
        if self._cluster.profile.minor == 34:
            return frozenset(self.classes.keys() - allocatable.keys())
        return frozenset(name for name in self.classes if not allocatable.get(name))

    def claim(self, resources: Collection[str]) -> tuple[DeviceClaim, dict[str, str]]:
        """The implicit claim for these resources, and the resource behind each of its requests."""
        requests, origins = [], {}
        for resource in sorted(resources):
            for index, count in self._counts(resource).items():
                name = f"container-{index}-request-{sorted(self._containers[index].resources.requests).index(resource)}"
                exactly = ExactDeviceRequest(device_class_name=self.classes[resource], count=count)
                requests.append(DeviceRequest(name=name, exactly=exactly))
                origins[name] = resource
        if self._cluster.profile.minor > 34:
            requests.sort(key=lambda request: request.name)
        return DeviceClaim(requests=tuple(requests)), origins

    def caveats(self, has_claims: bool) -> Iterator[Caveat]:
        """Where the 1.34 scheduler strays from the rule for these resources."""
        cluster = self._cluster
        for resource, chosen in sorted(self.classes.items()) if cluster.profile.for_defects.minor == 34 else ():
            rivals = sorted(name for name, c in cluster.classes.items() if c.spec.extended_resource_name == resource)
            if len(rivals) > 1:
                yield Caveat.defect(
                    f"The 1.34 scheduler serves {resource} from any of {listed(rivals)}, not always {chosen}."
                )
            if (has_claims or len(self.classes) > 1) and any(resource in room for room in cluster.table.allocatable):
                yield Caveat.defect(
                    f"For a pod with other DRA devices, the 1.34 scheduler also wants devices of class {chosen} "
                    f"on a node whose device plugin provides {resource}, so it may find no fit or take more devices."
                )

    def _counts(self, resource: str) -> dict[int, int]:
        counts = {index: count for index, each in enumerate(self._containers) if (count := _wanted(each, resource))}
        if self._cluster.profile.minor == 34:
            return counts
        # An init container that ends borrows the devices of the containers that start after it.
        lasting = {i: count for i, count in counts.items() if i >= self._inits or is_sidecar(self._containers[i])}
        short = {i: n - sum(m for j, m in lasting.items() if j > i) for i, n in counts.items() if i not in lasting}
        neediest = max(short, key=lambda index: short[index], default=None)
        return lasting if neediest is None or short[neediest] <= 0 else lasting | {neediest: short[neediest]}


def _wanted(container: Container, resource: str) -> int:
    amount = container.resources.requests.get(resource)
    return amount.whole if amount else 0
