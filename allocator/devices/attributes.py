"""Attribute names and values as selectors and constraints see them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from allocator.kube.resource import DeviceAttribute
from allocator.values import Semver

Name = tuple[str, str]
"""A domain and an identifier."""
Scalar = bool | int | str | Semver
Element = tuple[str, bool | int | str]
"""A value with its type, so that 1, true and "1" differ. Versions compare as text."""
T = TypeVar("T")


def split_name(name: str, driver: str) -> Name:
    domain, slash, identifier = name.partition("/")
    return (domain, identifier) if slash else (driver, name)


def by_name(published: Mapping[str, T], driver: str) -> dict[Name, T]:
    """File values under their full names. Of `id` and `driver/id` the qualified one wins."""
    return {split_name(name, driver): published[name] for name in sorted(published, key=lambda name: "/" in name)}


def is_list(attribute: DeviceAttribute) -> bool:
    return bool(attribute.ints or attribute.bools or attribute.strings or attribute.versions)


def elements(attribute: DeviceAttribute) -> tuple[Element, ...]:
    """The values of an attribute; a scalar is a list of one."""
    if attribute.string is not None:
        return (("string", attribute.string),)
    scalars: tuple[int | str | None, ...] = (attribute.int_, attribute.bool_, attribute.string, attribute.version)
    lists: tuple[tuple[int | str, ...], ...] = (attribute.ints, attribute.bools, attribute.strings, attribute.versions)
    for kind, scalar, many in zip(("int", "bool", "string", "version"), scalars, lists, strict=True):
        if scalar is not None or many:
            return tuple((kind, value) for value in (many if scalar is None else (scalar,)))
    return ()


def cel_value(attribute: DeviceAttribute) -> Scalar | tuple[Scalar, ...]:
    """Raises ValueError for an attribute with no value, or a version that is not one."""
    values = tuple(Semver.parse(str(value)) if kind == "version" else value for kind, value in elements(attribute))
    if not values:
        raise ValueError("unsupported attribute value")
    return values if is_list(attribute) else values[0]


def plain_value(attribute: DeviceAttribute) -> object:
    """The value as JSON."""
    values = [value for _, value in elements(attribute)]
    return values if is_list(attribute) else next(iter(values), None)


def defect(attribute: DeviceAttribute, lists: bool) -> str:
    """Why CEL cannot read this attribute, which fails every selector on its device; empty if it can."""
    if attribute.string is not None or attribute.int_ is not None:
        return ""
    if is_list(attribute) and not lists:
        return "unsupported attribute value"
    try:
        cel_value(attribute)
    except ValueError as error:
        return str(error)
    return ""
