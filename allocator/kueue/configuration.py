"""Kueue's Configuration: its rules, and how to find it in a ConfigMap."""

from __future__ import annotations

from typing import Any, NamedTuple

from allocator.devices.selectors import Selectors
from allocator.kube.paths import Key, Path, Raw, dig, render, text_at
from allocator.kube.problems import Problem
from allocator.kube.reading.entries import Entry, UnlocatedProblem, locate, plain, read_entries
from allocator.kube.reading.text import Unreadable
from allocator.kube.validation.field_path import FieldPath, quote, unique
from allocator.kube.validation.names import attribute_name, dns_label, driver_name, label_key
from allocator.kueue.schema import inspect

GROUP = "config.kueue.x-k8s.io/"
_MOST_MAPPINGS = 16
_MOST_CLASSES = 8


class Found(NamedTuple):
    """A Configuration as written. One in a ConfigMap has the `file` that holds it, or that is `unreadable`."""

    entry: Entry
    file: Path = ()
    unreadable: Problem | None = None

    def problems(self, faults: list[tuple[Path, str]]) -> list[Problem]:
        """Faults with their lines, which count from the top of the text that holds the Configuration itself."""
        if self.unreadable:
            return [self.unreadable]
        return list(locate(UnlocatedProblem("", path, text, self.entry.place.inside(*path)) for path, text in faults))


def entries_of(text: str) -> list[Entry | Problem]:
    return list(read_entries(text.encode(errors="replace")))


def find_in(entry: Entry) -> Found | None:
    """The Configuration that an object is or holds."""
    raw = entry.value
    if text_at(raw, "kind") == "Configuration" and text_at(raw, "apiVersion").startswith(GROUP):
        return Found(entry)
    files = dig(raw, "data") if text_at(raw, "kind") == "ConfigMap" else None
    if isinstance(files, dict):
        for name, text in files.items():
            if isinstance(text, str) and GROUP in text:
                for inner in entries_of(text):
                    if isinstance(inner, Problem):
                        return Found(entry, ("data", Key(name)), inner)
                    if text_at(inner.value, "kind") == "Configuration":
                        return Found(inner, ("data", Key(name)))
    return None


def review(value: Any, strict: bool = True) -> tuple[Raw, list[tuple[Path, str]]]:
    """The fields of a Configuration that fit, and what Kueue would refuse to start with."""
    try:
        top = inspect(plain(value), "Configuration", strict)
    except Unreadable as error:
        return {}, [((), error.message)]
    top["resources"]["quotaCheckStrategy"].choose("BlockUndeclared", "IgnoreUndeclared")
    mappings = top["resources"]["deviceClassMappings"]
    if mappings.at_most(_MOST_MAPPINGS, what="mappings"):
        unique(each["name"] for each in mappings)
        for mapping in mappings:
            _check_mapping(mapping)
        _check_sharing(mappings)
    return top.value or {}, list(dict.fromkeys(top.review.faults))


def faults_in(found: Found, strict: bool = True) -> tuple[Raw, list[tuple[Path, str]]]:
    """As `review`, with paths from the top of the object that was searched."""
    cleaned, faults = ({}, []) if found.unreadable else review(found.entry.value, strict)
    if found.file:
        faults = [(found.file, str(each)) for each in found.problems(faults)]
    return cleaned, faults


def _check_mapping(mapping: FieldPath) -> None:
    mapping["name"].check(label_key, required=True)
    classes = mapping["deviceClassNames"]
    classes.require("list the DeviceClasses that count toward this quota")
    classes.at_most(_MOST_CLASSES, what="classes")
    unique(classes)
    for name in classes:
        name.check(label_key)
    for source in mapping["sources"]:
        source.one_of("counter", "capacity")
        for kind, syntax in (("counter", dns_label), ("capacity", attribute_name)):
            if source[kind].present:
                source[kind]["name"].check(syntax, required=True)
                _check_meter(source[kind])
    if all(any(source[kind].present for source in mapping["sources"]) for kind in ("counter", "capacity")):
        mapping["sources"].fail("one mapping cannot have both counter and capacity sources")


def _check_meter(meter: FieldPath) -> None:
    meter["driver"].check(driver_name, required=True)
    expression = meter["deviceSelector"]["cel"]["expression"]
    if expression.require('write "true" for every device of the driver') and (
        error := Selectors(meter.profile).compiled(expression.text).compile_error
    ):
        expression.fail(f"does not compile: {error}")


def _check_sharing(mappings: FieldPath) -> None:
    """A class is in one mapping, unless each of its mappings tracks another counter."""
    seen: dict[str, dict[str, Path]] = {}
    for mapping in mappings:
        counter = next(filter(None, (source["counter"]["name"].text for source in mapping["sources"])), "")
        for name in mapping["deviceClassNames"]:
            others = {key: path for key, path in seen.get(name.text, {}).items() if path != mapping.path}
            if others and (not counter or counter in others or "" in others):
                name.fail(
                    f"{quote(name.text)} is in {render(next(iter(others.values()))[1:])} already; "
                    "mappings can share a class only if each tracks a different counter"
                )
            seen.setdefault(name.text, {}).setdefault(counter, mapping.path)
