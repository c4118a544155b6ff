"""The published devices as Kueue sees them: all alike, whichever node has them and whoever holds them."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from allocator import cel
from allocator.devices.candidates import rounded
from allocator.devices.inventory import Inventory
from allocator.devices.search.bits import first, positions
from allocator.devices.selectors import Selector, Selectors, chain
from allocator.devices.slices import IndexedSlice
from allocator.kube.resource import Device, DeviceAsk, DeviceClass, DeviceSelector
from allocator.kueue.api import Meter, Source
from allocator.values.prose import agree, did_you_mean, plural


class UnmetRequest(Exception):
    """A request that Kueue turns down for what the cluster publishes. The message goes on from the request's name."""

    def __init__(self, code: str, message: str, retryable: bool = False) -> None:
        super().__init__(message)
        self.code, self.message, self.retryable = code, message, retryable


class _Reading(NamedTuple):
    """How many devices match, the names of what they have, and the largest amount of the one that is charged."""

    matched: int
    names: frozenset[str]
    largest: int | None


class Matcher:
    """The published devices that a request matches, for mappings that charge counters or capacity."""

    def __init__(self, inventory: Inventory, classes: Mapping[str, DeviceClass], selectors: Selectors) -> None:
        self._inventory, self._classes, self._selectors = inventory, classes, selectors
        self._readings: dict[Hashable, _Reading] = {}

    def take(self, ask: DeviceAsk, taken: dict[IndexedSlice, int]) -> None:
        """Add the first devices that match to those which a claim has taken. Raises UnmetRequest."""
        selectors, left = self._chain(ask), ask.count
        if left:
            for indexed in self._inventory.indexed_slices:
                verdicts, gone = chain(selectors, indexed), taken.get(indexed, 0)
                for place in positions((verdicts.true | verdicts.failed) & ~gone):
                    if verdicts.failed >> place & 1:
                        raise _failure(selectors, indexed, place)
                    taken[indexed] = taken.get(indexed, 0) | 1 << place
                    if not (left := left - 1):
                        return
        if left:
            raise _too_few(ask, ask.count - left, "its selectors")

    def largest(self, ask: DeviceAsk, source: Source) -> int:
        """The most that any device which matches would cost, in billionths. Raises UnmetRequest."""
        meter, kind = source.counter or source.capacity, "counter" if source.counter else "capacity"
        assert meter
        key = source, repr(ask)
        if key not in self._readings:
            self._readings[key] = self._read(ask, meter, bool(source.counter))
        matched, names, largest = self._readings[key]
        if matched < ask.count:
            raise _too_few(ask, matched, f"it and the {kind} source, in the complete pools of driver {meter.driver}")
        if meter.name not in names:
            message = f"is charged by the {kind} {meter.name}, which none of the devices that match has"
            others = [name for name in names if name.rpartition("/")[2] == meter.name.rpartition("/")[2]]
            hint = f"; Kueue takes {others[0]} for another name" if others else did_you_mean(meter.name, names)
            raise UnmetRequest(
                "TooFewDevices", message + hint + ("." if not hint.endswith("?") else ""), retryable=True
            )
        if largest is None:
            raise UnmetRequest(
                "CapacityUnsatisfiable", f"asks for more {meter.name} than any device's requestPolicy allows."
            )
        return largest

    def _read(self, ask: DeviceAsk, meter: Meter, counter: bool) -> _Reading:
        selectors, matched = self._chain(ask, meter.device_selector), 0
        kinds: dict[tuple[int, int], IndexedSlice] = {}
        for (driver, _), pool in self._inventory.pools.items():
            if driver == meter.driver and pool.found == pool.expected:
                for indexed in pool.indexed_slices:
                    verdicts = chain(selectors, indexed)
                    if verdicts.failed:
                        raise _failure(selectors, indexed, first(verdicts.failed))
                    matched += verdicts.true.bit_count()
                    kinds.setdefault((indexed.shape, verdicts.true), indexed)
        devices = [indexed.devices[place] for (_, mask), indexed in kinds.items() for place in positions(mask)]
        costs = [cost for device in devices for cost in _costs(device, ask, counter)]
        amounts = [max(0, nanos) for name, nanos in costs if name == meter.name and nanos is not None]
        return _Reading(matched, frozenset(name for name, _ in costs), max(amounts, default=None))

    def _chain(self, ask: DeviceAsk, *before: DeviceSelector) -> tuple[Selector, ...]:
        name = ask.device_class_name
        if name not in self._classes:
            hint = did_you_mean(name, self._classes) or "."
            raise UnmetRequest("ClassNotFound", f"names DeviceClass {name}, which does not exist{hint}", retryable=True)
        selectors = tuple(map(self._selectors.of, (*before, *self._classes[name].spec.selectors, *ask.selectors)))
        for error in filter(None, (each.compile_error for each in selectors)):
            raise UnmetRequest("InvalidSelector", f"depends on a selector that does not compile: {error}.")
        return selectors


def _costs(device: Device, ask: DeviceAsk, counter: bool) -> Iterator[tuple[str, int | None]]:
    if counter:
        yield from ((name, c.value.nanos) for use in device.consumes_counters for name, c in use.counters.items())
        return
    for name, capacity in device.capacity.items():
        amount = rounded(capacity, ask.capacity.requests.get(name) if ask.capacity else None)
        yield name, None if amount is None else amount.nanos


def _failure(selectors: tuple[Selector, ...], indexed: IndexedSlice, place: int) -> UnmetRequest:
    error = next(r for each in selectors if isinstance(r := each.on_device(indexed, place), cel.EvalError))
    device = f"{indexed.devices[place].name} of pool {'/'.join(indexed.pool)}"
    return UnmetRequest("InvalidSelector", f"depends on a selector that fails on {device}: {error.message}.")


def _too_few(ask: DeviceAsk, found: int, what: str) -> UnmetRequest:
    have = f"only {found:,}" if found else "none"
    return UnmetRequest(
        "TooFewDevices",
        f"needs {plural(ask.count, 'device')}, and {have} in the whole cluster {agree(found or 1, 'matches', 'match')} "
        f"{what}. Kueue gives no quota until enough are published, so no autoscaler gets to add the nodes.",
        retryable=True,
    )
