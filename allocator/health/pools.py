"""Findings about what drivers publish."""

from __future__ import annotations

from collections.abc import Iterator

from allocator.cluster.cluster import Cluster
from allocator.devices.attributes import Name, defect, elements, is_list
from allocator.devices.blocks import Column, IndexedSlice
from allocator.devices.pools import generation_of
from allocator.devices.search.bits import first
from allocator.health.cases import Occurrence
from allocator.kube.releases import Behaviour
from allocator.values.prose import listed, plural


def slice_names(blocks: list[IndexedSlice] | tuple[IndexedSlice, ...]) -> tuple[str, ...]:
    return tuple(f"ResourceSlice {block.slice.name}" for block in blocks)


def _pools(cluster: Cluster) -> Iterator[Occurrence]:
    for (driver, _), pool in cluster.inventory.pools.items():
        published = cluster.inventory.published[pool.id]
        current = slice_names(pool.blocks)
        if pool.status == "incomplete":
            message = f"Pool {pool.label} has {plural(pool.found, 'ResourceSlice')} but announces {pool.expected}"
            effect = "allocationMode All fails there" if pool.usable else "the scheduler skips its devices"
            yield Occurrence("PoolIncomplete", driver, current, f"{message}, so {effect}.")
        elif not any(block.devices for block in pool.blocks):
            yield Occurrence("PoolEmpty", driver, current, f"Pool {pool.label} has no devices.")
        if pool.flaw:
            yield Occurrence("PoolInvalid", driver, current, f"Pool {pool.label} is invalid: {pool.flaw}.")
        if old := [block for block in published if block not in pool.blocks]:
            older = plural(len(old), "older ResourceSlice")
            message = f"Pool {pool.label} is at generation {generation_of(pool.blocks[0])}, but still has {older}."
            yield Occurrence("PoolStale", driver, slice_names(old), message)
        if (
            not cluster.profile.has(Behaviour.WHOLE_POOLS)
            and pool.status == "ready"
            and len({b.slice.spec.node_name for b in pool.blocks} - {""}) > 1
        ):
            message = f"Pool {pool.label} spans nodes, so in 1.34 it is incomplete and allocationMode All fails."
            yield Occurrence("PoolIncomplete", f"{driver} split", current, message)


def current_blocks(cluster: Cluster) -> Iterator[IndexedSlice]:
    return (block for pool in cluster.inventory.pools.values() for block in pool.blocks)


def _attribute_types(cluster: Cluster) -> Iterator[Occurrence]:
    kinds: dict[Name, dict[str, list[IndexedSlice]]] = {}
    of_column: dict[Column, list[str]] = {}
    for block in current_blocks(cluster):
        for name, column in block.columns.items():
            if column not in of_column:
                typed = ((elements(value), is_list(value)) for value in column.groups)
                of_column[column] = sorted({values[0][0] + "s" * many for values, many in typed if values})
            for kind in of_column[column]:
                kinds.setdefault(name, {}).setdefault(kind, []).append(block)
    for name, by_kind in kinds.items():
        # One driver's list beside another's scalar is by design: a constraint reads a scalar as a list of one.
        drivers = [driver for blocks in by_kind.values() for driver in {block.driver for block in blocks}]
        if len({kind.removesuffix("s") for kind in by_kind}) > 1 or len(set(drivers)) < len(drivers):
            ranked = sorted(by_kind.items(), key=lambda pair: (len(pair[1]), pair[0]))
            uses = listed(f"{kind} in {plural(len(blocks), 'slice')}" for kind, blocks in ranked)
            objects = slice_names([block for _, blocks in ranked for block in blocks[:10]])
            yield Occurrence(
                "AttributeTypeConflict", "/".join(name), objects, f"Attribute {'/'.join(name)} is published as {uses}."
            )


def _attributes(cluster: Cluster) -> Iterator[Occurrence]:
    lists = cluster.profile.on("DRAListTypeAttributes")
    for block in current_blocks(cluster):
        where = f"in ResourceSlice {block.slice.name}"
        if block.unreadable:
            device = block.devices[first(block.unreadable)]
            name, why = next((name, why) for name, value in device.attributes.items() if (why := defect(value, lists)))
            message = f"Every selector fails on {device.name} {where}, because of its attribute {name} ({why})."
            yield Occurrence("AttributeUnreadable", block.driver, slice_names([block]), message)
        prefix = f"{block.driver}/"
        for keys in {tuple(device.attributes) for device in block.devices}:
            if twice := [key for key in keys if key.startswith(prefix) and key.removeprefix(prefix) in keys]:
                message = f"A device {where} has both {twice[0]} and {twice[0].removeprefix(prefix)}."
                yield Occurrence("AttributeNamedTwice", block.driver, slice_names([block]), message)
                break


def _skipped(cluster: Cluster) -> Iterator[Occurrence]:
    for problem in cluster.objects.skipped:
        yield Occurrence(
            "ObjectSkipped", "", (problem.object,), f"An object cannot be read: {str(problem).rstrip('.')}."
        )


CHECKS = (_pools, _attribute_types, _attributes, _skipped)
