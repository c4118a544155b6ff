"""Findings about what drivers publish, and about the DeviceClasses that select it."""

from collections.abc import Iterator

from allocator import cel
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import full_name
from allocator.devices.pools import generation_of
from allocator.devices.search.bits import first
from allocator.devices.selectors import Selectors, chain
from allocator.devices.slices import Column, IndexedSlice, Name, defect, elements, is_list
from allocator.explain.suggestions import closest
from allocator.health.occurrence import Occurrence
from allocator.kube.placement import taint_text
from allocator.values.prose import listed, plural
from allocator.values.releases import Behaviour


def slice_names(indexed_slices: list[IndexedSlice] | tuple[IndexedSlice, ...]) -> tuple[str, ...]:
    return tuple(f"ResourceSlice {indexed.slice.name}" for indexed in indexed_slices)


def _pools(cluster: Cluster) -> Iterator[Occurrence]:
    for (driver, _), pool in cluster.inventory.pools.items():
        published = cluster.inventory.published[pool.id]
        current = slice_names(pool.indexed_slices)
        if pool.status == "incomplete":
            message = f"Pool {pool.label} has {plural(pool.found, 'ResourceSlice')} but announces {pool.expected}"
            effect = "allocationMode All fails there" if pool.usable else "the scheduler skips its devices"
            yield Occurrence("PoolIncomplete", driver, current, f"{message}, so {effect}.")
        elif not any(indexed.devices for indexed in pool.indexed_slices):
            yield Occurrence("PoolEmpty", driver, current, f"Pool {pool.label} has no devices.")
        if pool.flaw:
            yield Occurrence("PoolInvalid", driver, current, f"Pool {pool.label} is invalid: {pool.flaw}.")
        if old := [indexed for indexed in published if indexed not in pool.indexed_slices]:
            older = plural(len(old), "older ResourceSlice")
            message = (
                f"Pool {pool.label} is at generation {generation_of(pool.indexed_slices[0])}, but still has {older}."
            )
            yield Occurrence("PoolStale", driver, slice_names(old), message)
        if (
            not cluster.profile.has(Behaviour.WHOLE_POOLS)
            and pool.status == "ready"
            and len({b.slice.spec.node_name for b in pool.indexed_slices} - {""}) > 1
        ):
            message = f"Pool {pool.label} spans nodes, so in 1.34 it is incomplete and allocationMode All fails."
            yield Occurrence("PoolIncomplete", f"{driver} split", current, message)


def current_blocks(cluster: Cluster) -> Iterator[IndexedSlice]:
    return (indexed for pool in cluster.inventory.pools.values() for indexed in pool.indexed_slices)


def parent_of(indexed: IndexedSlice, place: int) -> str:
    """The UUID of the card that a device is a partition of, where its driver publishes that."""
    parent = indexed.devices[place].attributes.get("parentUUID")
    return (parent.string or "") if parent else ""


def _unhealthy_devices(cluster: Cluster) -> Iterator[Occurrence]:
    """A driver taints a device that has failed. A taint from a DeviceTaintRule is an admin's choice."""
    for indexed in current_blocks(cluster):
        for device in (each for each in indexed.devices if each.taints):
            for taint in (each for each in device.taints if each.effect in ("NoSchedule", "NoExecute")):
                node = indexed.slice.spec.node_name
                subject = f"{device.name} of {node or indexed.pool[1]}"
                message = f"Driver {indexed.driver} has tainted {subject} with {taint_text(taint)}."
                objects = (*slice_names([indexed]), *([f"Node {node}"] if node else []))
                yield Occurrence("DeviceUnhealthy", indexed.driver, objects, message)
                break
    for name, running in cluster.running.items():
        for container in running.pod.status.container_statuses:
            if not container.allocated_resources_status:
                continue
            reported = (each for status in container.allocated_resources_status for each in status.resources)
            if failed := [each.resource_id for each in reported if each.health == "Unhealthy"]:
                node = running.pod.spec.node_name
                message = f"The kubelet on {node} reports {listed(failed)} of pod {name} as unhealthy."
                yield Occurrence("DeviceUnhealthy", "", (f"Pod {name}", f"Node {node}"), message)


def _attribute_types(cluster: Cluster) -> Iterator[Occurrence]:
    kinds: dict[Name, dict[str, list[IndexedSlice]]] = {}
    of_column: dict[Column, list[str]] = {}
    for indexed in current_blocks(cluster):
        for name, column in indexed.columns.items():
            if column not in of_column:
                typed = ((elements(value), is_list(value)) for value in column.groups)
                of_column[column] = sorted({values[0][0] + ("s" if many else "") for values, many in typed if values})
            for kind in of_column[column]:
                kinds.setdefault(name, {}).setdefault(kind, []).append(indexed)
    for name, by_kind in kinds.items():
        # One driver's list beside another's scalar is by design: a constraint reads a scalar as a list of one.
        drivers = [
            driver for indexed_slices in by_kind.values() for driver in {indexed.driver for indexed in indexed_slices}
        ]
        if len({kind.removesuffix("s") for kind in by_kind}) > 1 or len(set(drivers)) < len(drivers):
            ranked = sorted(by_kind.items(), key=lambda pair: (len(pair[1]), pair[0]))
            uses = listed(f"{kind} in {plural(len(indexed_slices), 'slice')}" for kind, indexed_slices in ranked)
            objects = slice_names([indexed for _, indexed_slices in ranked for indexed in indexed_slices[:10]])
            yield Occurrence(
                "AttributeTypeConflict", "/".join(name), objects, f"Attribute {'/'.join(name)} is published as {uses}."
            )


def _attributes(cluster: Cluster) -> Iterator[Occurrence]:
    lists = cluster.profile.on("DRAListTypeAttributes")
    for indexed in current_blocks(cluster):
        where = f"in ResourceSlice {indexed.slice.name}"
        if indexed.unreadable:
            device = indexed.devices[first(indexed.unreadable)]
            name, why = next((name, why) for name, value in device.attributes.items() if (why := defect(value, lists)))
            message = f"Every selector fails on {device.name} {where}, because of its attribute {name} ({why})."
            yield Occurrence("AttributeUnreadable", indexed.driver, slice_names([indexed]), message)
        prefix = f"{indexed.driver}/"
        for keys in {tuple(device.attributes) for device in indexed.devices}:
            if twice := [key for key in keys if key.startswith(prefix) and key.removeprefix(prefix) in keys]:
                message = f"A device {where} has both {twice[0]} and {twice[0].removeprefix(prefix)}."
                yield Occurrence("AttributeNamedTwice", indexed.driver, slice_names([indexed]), message)
                break


def _skipped(cluster: Cluster) -> Iterator[Occurrence]:
    for problem in cluster.objects.skipped:
        yield Occurrence(
            "ObjectSkipped", "", (problem.object,), f"An object cannot be read: {str(problem).rstrip('.')}."
        )


POOL_CHECKS = (_pools, _unhealthy_devices, _attribute_types, _attributes, _skipped)


def _missing_classes(cluster: Cluster) -> Iterator[Occurrence]:
    sources = [(each, each.spec.devices) for each in cluster.objects.claims]
    hints: dict[str, str] = {}
    for source, spec in (*sources, *((each, each.spec.spec.devices) for each in cluster.objects.templates)):
        for name in sorted({subrequest.device_class_name for subrequest in spec.subrequests} - cluster.classes.keys()):
            if name not in hints:
                hints[name] = "".join(f"; did you mean {meant}?" for meant in closest(name, cluster.classes)) or "."
            label = f"{source.kind} {full_name(source)}"
            yield Occurrence(
                "ClassMissing", name, (label,), f"{label} names DeviceClass {name}, which does not exist{hints[name]}"
            )


def _useless_classes(cluster: Cluster) -> Iterator[Occurrence]:
    compiled, indexed_slices = Selectors(cluster.profile), list(current_blocks(cluster))
    for name, device_class in cluster.classes.items():
        selectors, label = tuple(map(compiled.of, device_class.spec.selectors)), f"DeviceClass {name}"
        verdicts = [(indexed, chain(selectors, indexed)) for indexed in indexed_slices]
        if failing := [
            (indexed, failed) for indexed, each in verdicts if (failed := each.failed & ~indexed.unreadable)
        ]:
            indexed, place = failing[0][0], first(failing[0][1])
            error = next(r for each in selectors if isinstance(r := each.on_device(indexed, place), cel.EvalError))
            count = plural(sum(failed.bit_count() for _, failed in failing), "device")
            example = f"{indexed.devices[place].name} of pool {'/'.join(indexed.pool)}"
            message = f"{label} fails on {count}, such as {example}: {error.message}."
            yield Occurrence(
                "ClassSelectorError", name, (label, *slice_names([indexed for indexed, _ in failing[:10]])), message
            )
        elif indexed_slices and not any(each.true for _, each in verdicts):
            yield Occurrence("ClassMatchesNothing", name, (label,), f"{label} matches no published device.")


CLASS_CHECKS = (_missing_classes, _useless_classes)
