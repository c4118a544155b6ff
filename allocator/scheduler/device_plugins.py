"""Which extended resources and DRA drivers stand for the same hardware."""

from collections.abc import Iterator

from allocator.cluster.cluster import Cluster
from allocator.devices.selectors import Selectors, chain
from allocator.devices.slices import IndexedSlice


def is_same_hardware(resource: str, driver: str) -> bool:
    """By their names: nvidia.com/gpu and nvidia.com/mig-1g.5gb go with gpu.nvidia.com, for example."""
    domain, _, kind = resource.partition("/")
    return driver in (domain, f"{kind}.{domain}") or (driver == f"gpu.{domain}" and kind.startswith(("mig-", "gpu.")))


def offered_twice(cluster: Cluster, selectors: Selectors, node: int) -> Iterator[tuple[str, IndexedSlice]]:
    """The resources of a node's device plugins that one of its own slices offers too."""
    for resource, amount in cluster.table.allocatable[node].items():
        if "/" in resource and amount:
            classes = [each for each in cluster.classes.values() if each.spec.extended_resource_name == resource]
            served = [tuple(map(selectors.of, each.spec.selectors)) for each in classes]
            for indexed in cluster.inventory.views[node].indexed_slices:
                if indexed.slice.spec.node_name and (
                    is_same_hardware(resource, indexed.driver) or any(chain(each, indexed).true for each in served)
                ):
                    yield resource, indexed
                    break
