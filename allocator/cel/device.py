"""A device as an expression sees it."""

from collections.abc import Mapping
from typing import Any

from allocator.cel.dialect import Dialect
from allocator.cel.library.quantities import published
from allocator.cel.runtime import Domains
from allocator.cel.types import ANY, BOOL, DEVICE, DYN, MAP, QUANTITY, STRING, Type
from allocator.values import Quantity, Semver

Scalar = bool | int | str | Semver
Value = Scalar | tuple[Scalar, ...]


class DeviceValue(dict[str, Any]):
    """The input of a program: a map of the device's fields, as in Kubernetes. Build it with `make_device`."""

    __slots__ = ()


def make_device(
    driver: str,
    attributes: Mapping[tuple[str, str], Value],
    capacity: Mapping[tuple[str, str], Quantity],
    allow_multiple: bool,
) -> DeviceValue:
    """A device whose attributes and capacities are keyed by (domain, id)."""
    values, amounts = Domains(), Domains()
    for (domain, name), value in attributes.items():
        values.setdefault(domain, {})[name] = value
    for (domain, name), quantity in capacity.items():
        amounts.setdefault(domain, {})[name] = published(quantity.nanos, quantity.style)
    return DeviceValue(driver=driver, attributes=values, capacity=amounts, allowMultipleAllocations=allow_multiple)


def device_type(dialect: Dialect) -> Type:
    fields = {
        "driver": STRING,
        "attributes": MAP.of(STRING, MAP.of(STRING, DYN if dialect.has_lists else ANY)),
        "capacity": MAP.of(STRING, MAP.of(STRING, QUANTITY)),
        "allowMultipleAllocations": BOOL,
    }
    return Type(DEVICE.name, fields=tuple(fields.items()))
