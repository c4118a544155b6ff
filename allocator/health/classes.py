"""Findings about DeviceClasses."""

from collections.abc import Iterator

from allocator import cel
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import full_name
from allocator.devices.search.bits import first
from allocator.devices.selectors import Selectors, chain
from allocator.explain.suggestions import closest
from allocator.health.occurrence import Occurrence
from allocator.health.pools import current_blocks, slice_names
from allocator.values.prose import plural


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


CHECKS = (_missing_classes, _useless_classes)
