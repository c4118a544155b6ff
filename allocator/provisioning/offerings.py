"""Where and at what price an instance type is sold, in the long and the short form."""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any, NamedTuple

from allocator.kube.paths import Path, Raw
from allocator.kube.validation.field_path import quote
from allocator.kube.validation.names import label_value
from allocator.nodes.requirements import CAPACITY_TYPE, RENAMED, ZONE
from allocator.provisioning.templates import Faults
from allocator.values.prose import did_you_mean

CAPACITY_TYPES = ("spot", "on-demand", "reserved")
_KEYS = ("price", "available", "requirements", "zone", "capacitytype", "reservationcapacity", "compatible")
_DEAREST = 10**12
_zone_fault = lru_cache(maxsize=256)(label_value)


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
            warnings.append(((*at, index, "key"), f"{quote(key)} is passed over; only zone and capacity type count"))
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
