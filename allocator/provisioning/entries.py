"""One entry of a catalogue, checked and turned into an instance type."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any, NamedTuple

from allocator.kube.paths import Key, Path, Raw
from allocator.kube.schema.check import ShapeCheck, explain_unknown, to_quantity
from allocator.kube.schema.shapes import Shapes
from allocator.kube.validation.field_path import quote
from allocator.kube.validation.names import label_key, label_value
from allocator.nodes.requirements import ARCH, CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL, OS, RENAMED, ZONE, is_restricted
from allocator.provisioning.templates import NO_HARDWARE, NODE_FIELDS, Faults, Hardware, read_hardware
from allocator.values.prose import did_you_mean

CAPACITY_TYPES = ("spot", "on-demand", "reserved")
_KEYS = ("price", "available", "requirements", "zone", "capacitytype", "reservationcapacity", "compatible")
_DEAREST = 10**12
_zone_fault = lru_cache(maxsize=256)(label_value)
NOT_LABELS = frozenset({ARCH, CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL, OS, ZONE})
"""Keys that come from an entry's other fields, or from the pool."""
_KWOK = "karpenter.kwok.sh/instance-"
_SIZED = re.compile(r"\w+\.(nano|micro|small|medium|large|\d*xlarge|metal)", re.ASCII)
_SHAPES: Shapes = {
    "InstanceType": {
        "name": "str",
        "architecture": "str",
        "operatingSystems": "[str]",
        "resources": "{quantity}",
        "offerings": "[any]",
        "labels": "{str}",
        "overhead": "{quantity}",
        "dynamicResources": "DynamicResources",
        "learned": "bool",
    },
    "DynamicResources": {"resourceSliceTemplates": "[Template]", "attributeBindings": "[Binding]"},
    "Template": {"driver": "str", "pool": "str", "devices": "[any]", "sharedCounters": "[any]"}
    | dict.fromkeys(NODE_FIELDS, "any"),
    "Binding": {"attribute": "str", "devices": "[BoundDevice]"},
    "BoundDevice": {"driver": "str", "pool": "str", "device": "str"},
}


class Offering(NamedTuple):
    """An instance type in one zone and capacity type. `price` is for an hour, and None if it is not known."""

    zone: str
    capacity_type: str
    price: Decimal | None = None
    available: bool = True

    @property
    def rank(self) -> tuple[bool, Decimal]:
        """Cheapest first, and unknown prices last."""
        return self.price is None, self.price or Decimal(0)

    def long_form(self) -> Raw:
        pairs = ((CAPACITY_TYPE, self.capacity_type), (ZONE, self.zone))
        return {
            "Price": number(self.price),
            "Available": self.available,
            "Requirements": [{"key": key, "operator": "In", "values": [value]} for key, value in pairs],
        }


def number(price: Decimal | None) -> float | None:
    return None if price is None else float(price)


def read_offering(written: Any, at: Path, faults: Faults, warnings: Faults) -> Offering:
    """The result means nothing if a fault was added."""
    if not isinstance(written, dict):
        faults.append((at, "must be a mapping, such as {capacityType: spot, zone: a, price: 0.1}"))
        return Offering("", "")
    spelt = {key.lower(): key for key in written}
    for key in sorted(spelt.keys() - _KEYS):
        warnings.append(((*at, spelt[key]), f"unknown key, passed over{did_you_mean(key, _KEYS)}"))
    found: dict[str, list[tuple[Path, Any]]] = {ZONE: [], CAPACITY_TYPE: []}
    for short, key in (("zone", ZONE), ("capacitytype", CAPACITY_TYPE)):
        if short in spelt:
            found[key].append(((*at, spelt[short]), written[spelt[short]]))
    if name := spelt.get("requirements"):
        for key, path, value in _required(written[name], (*at, name), faults, warnings):
            found[key].append((path, value))
    available = written.get(spelt.get("available"))
    if not isinstance(available, bool | None):
        faults.append(((*at, spelt["available"]), "must be true or false"))
    return Offering(
        _one(found[ZONE], at, "zone", faults),
        _one(found[CAPACITY_TYPE], at, "capacity type", faults),
        _price(written, spelt.get("price", "price"), at, faults),
        available is not False,
    )


def _required(written: Any, at: Path, faults: Faults, warnings: Faults) -> Iterator[tuple[str, Path, Any]]:
    if not isinstance(written, list | None):
        faults.append((at, "must be a list"))
        return
    for index, item in enumerate(written or ()):
        each = {name.lower(): value for name, value in item.items()} if isinstance(item, dict) else {}
        key, values = each.get("key"), each.get("values")
        if not isinstance(key, str):
            faults.append(((*at, index), "must be a mapping with `key`, `operator` and `values`"))
        elif (key := RENAMED.get(key, key)) not in (ZONE, CAPACITY_TYPE):
            warnings.append(((*at, index, "key"), f"{quote(key)} is ignored; only zone and capacity type count"))
        else:
            if each.get("operator") != "In":
                faults.append(((*at, index, "operator"), "must be `In`"))
            for value in values if isinstance(values, list) else [None]:
                yield key, (*at, index, "values"), value


def _one(given: list[tuple[Path, Any]], at: Path, what: str, faults: Faults) -> str:
    if not given:
        faults.append((at, f"needs a {what}"))
        return ""
    path, value = given[-1]
    if not isinstance(value, str) or not value:
        faults.append((path, f"must give the {what} as text"))
        return ""
    if given[0][1] != value:
        faults.append((path, f"an offering has one {what}; write an offering for each"))
    elif what == "zone" and (fault := _zone_fault(value)):
        faults.append((path, f"{quote(value)} {fault}"))
    elif what != "zone" and value not in CAPACITY_TYPES:
        faults.append((path, f"{quote(value)} is not one of {', '.join(CAPACITY_TYPES)}"))
    return value


def _price(written: Raw, key: str, at: Path, faults: Faults) -> Decimal | None:
    if key not in written:
        faults.append(((*at, key), "is required; write null if the price is not known"))
    if written.get(key) is None:
        return None
    try:
        price = Decimal(str(written[key]))
        if math.isfinite(price) and 0 <= price <= _DEAREST:
            return price
    except (InvalidOperation, ValueError):
        pass
    faults.append(((*at, key), "must be the price of an hour: a number that is not negative"))
    return None


@dataclass(frozen=True, eq=False)
class InstanceType:
    """An instance type.

    Amounts are in billionths. `declared` has each label's values, `fields` the entry as written.
    """

    name: str
    declared: Mapping[str, frozenset[str]]
    capacity: Mapping[str, int]
    allocatable: Mapping[str, int]
    offerings: tuple[Offering, ...]
    hardware: Hardware
    fields: Raw

    @property
    def learned(self) -> bool:
        return bool(self.fields.get("learned"))

    def long_form(self) -> Raw:
        return self.fields | {"offerings": [each.long_form() for each in self.offerings]}


class EntryReader:
    """The reader of one catalogue's entries. Types with equal templates share their Hardware."""

    def __init__(self) -> None:
        self._hardware: dict[str, tuple[Hardware, Faults]] = {}

    def read(self, written: Raw) -> tuple[InstanceType | None, Faults, Faults]:
        """The type unless it has faults, then its faults and its warnings. `written` holds only JSON's types."""
        check = ShapeCheck(_SHAPES)
        fields: Raw = check.clean(written, "InstanceType")
        warnings = [(each.path, explain_unknown(each, _SHAPES).message) for each in check.unknown]
        if check.misfits:
            return None, check.misfits, warnings
        faults = list(_faults(fields))
        offerings = tuple(
            read_offering(each, ("offerings", index), faults, warnings)
            for index, each in enumerate(fields.pop("offerings", ()))
        )
        hardware, flaws = self._hardware_of(fields.get("dynamicResources"))
        faults += [(("dynamicResources", *path), message) for path, message in flaws]
        return None if faults else _instance_type(fields, offerings, hardware), faults, warnings

    def _hardware_of(self, written: Raw | None) -> tuple[Hardware, Faults]:
        if not written:
            return NO_HARDWARE, []
        key = repr(written)
        if key not in self._hardware:
            self._hardware[key] = read_hardware(written)
        return self._hardware[key]


def _faults(fields: Raw) -> Iterator[tuple[Path, str]]:
    for name in ("name", "architecture", "operatingSystems", "resources", "offerings"):
        if not fields.get(name):
            yield (name,), "is required"
    if fields.get("resources"):
        for name in ("cpu", "memory"):
            if name not in fields["resources"]:
                yield ("resources", Key(name)), "is required"
    for name in ("resources", "overhead"):
        for resource, amount in fields.get(name, {}).items():
            if to_quantity(amount).nanos < 0:
                yield (name, Key(resource)), "must not be negative"
    values: list[tuple[Path, str]] = [((name,), fields.get(name, "")) for name in ("name", "architecture")]
    values += [(("operatingSystems", index), name) for index, name in enumerate(fields.get("operatingSystems", ()))]
    for key, value in fields.get("labels", {}).items():
        values.append((("labels", Key(key)), value))
        if fault := label_fault(key):
            yield ("labels", Key(key)), fault
    yield from ((path, f"{quote(value)} {fault}") for path, value in values if (fault := label_value(value)))


@lru_cache(maxsize=1024)
def label_fault(key: str) -> str | None:
    if RENAMED.get(key, key) in NOT_LABELS or is_restricted(key):
        return "cannot be set here; it comes from the entry's other fields or from Karpenter"
    return label_key(key)


def _instance_type(fields: Raw, offerings: tuple[Offering, ...], hardware: Hardware) -> InstanceType:
    name = fields["name"]
    sizes = {key: to_quantity(amount) for key, amount in ({"pods": 110} | fields["resources"]).items()}
    capacity = {key: amount.nanos for key, amount in sizes.items()}
    allocatable = dict(capacity)
    for key, amount in fields.get("overhead", {"cpu": "100m", "memory": "10Mi"}).items():
        allocatable[key] = max(capacity.get(key, 0) - to_quantity(amount).nanos, 0)
    allocatable["memory"] = max(allocatable["memory"] - huge_pages(capacity), 0)
    sized, family = _SIZED.fullmatch(name), re.split("[.-]", name, maxsplit=1)
    labels = {
        INSTANCE_TYPE: name,
        ARCH: fields["architecture"],
        f"{_KWOK}cpu": str(sizes["cpu"]),
        f"{_KWOK}memory": str(sizes["memory"]),
        f"{_KWOK}family": family[0] if len(family) > 1 else name[0],
        f"{_KWOK}size": sized[1] if sized else str(sizes["cpu"]),
    } | fields.get("labels", {})
    declared = {RENAMED.get(key, key): frozenset([value]) for key, value in labels.items()} | {
        OS: frozenset(fields["operatingSystems"]),
        ZONE: frozenset([each.zone for each in offerings]),
        CAPACITY_TYPE: frozenset([each.capacity_type for each in offerings]),
    }
    return InstanceType(name, declared, capacity, allocatable, offerings, hardware, fields)


def huge_pages(capacity: Mapping[str, int]) -> int:
    return sum(amount for name, amount in capacity.items() if name.startswith("hugepages-"))
