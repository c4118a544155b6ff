"""Kueue's Configuration, from the settings or from the cluster's ConfigMap."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

from allocator.devices.selectors import Selectors
from allocator.kube.paths import Key, Path, Raw, dig, render, text_at
from allocator.kube.problems import InputError, Problem
from allocator.kube.reading.entries import Entry, Place, UnlocatedProblem, locate, plain, read_entries
from allocator.kube.reading.text import Unreadable
from allocator.kube.validation.field_path import FieldPath, quote, unique
from allocator.kube.validation.names import attribute_name, dns_label, driver_name, label_key
from allocator.kueue.api import Configuration, DeviceClassMapping, FairSharing, Source
from allocator.kueue.profiles import CAPACITY, COUNTERS, Release, release_of, renamed
from allocator.kueue.schema import inspect, shapes, typed

GROUP = "config.kueue.x-k8s.io/"
_MOST_MAPPINGS = 16
_MOST_CLASSES = 8
# Where each setting goes in a Configuration. Later ones win.
_FIELDS: dict[str, tuple[str, ...]] = {
    "resources": ("resources",),
    "deviceClassMappings": ("resources", "deviceClassMappings"),
    "excludeResourcePrefixes": ("resources", "excludeResourcePrefixes"),
    "quotaCheckStrategy": ("resources", "quotaCheckStrategy"),
    "featureGates": ("featureGates",),
    "kueueFeatureGates": ("featureGates",),
    "manageJobsWithoutQueueName": ("manageJobsWithoutQueueName",),
}
_WHOLE = "kueueConfiguration"
SETTINGS = ("kueueProfile", _WHOLE, *_FIELDS)
_MAPPINGS = _FIELDS["deviceClassMappings"]
_LITERAL_BLOCK = re.compile(r":\s*\|[-+0-9]*\s*(#.*)?$")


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
    for each in top["resources"]["transformations"]:
        each["strategy"].choose("Retain", "Replace")
    for each in top["fairSharing"]["preemptionStrategies"]:
        each.choose("LessThanOrEqualToFinalShare", "LessThanInitialShare")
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


@dataclass(frozen=True)
class Settings:
    """Kueue's settings, validated: a whole `configuration`, if one was given, and the `fields` that win over it."""

    release: Release = field(default_factory=Release)
    configuration: Raw | None = None
    fields: Raw = field(default_factory=dict)


class EffectiveConfig:
    """How Kueue runs. Without a Configuration, or at least its mappings, the set-up is not `known`."""

    def __init__(self, settings: Settings, found: Raw | None = None) -> None:
        whole = found if settings.configuration is None else settings.configuration
        self.known = whole is not None or dig(settings.fields, *_MAPPINGS) is not None
        self.release = settings.release
        self.configuration = typed(_merged(whole or {}, settings.fields), Configuration)
        self.resources = self.configuration.resources
        self.gates = self.release.gates(self.configuration.feature_gates)

    @property
    def fair_sharing(self) -> FairSharing | None:
        given = self.configuration.fair_sharing
        return given if given and given.enable else None

    def mappings_of(self, device_class: str) -> list[DeviceClassMapping]:
        return [each for each in self.resources.device_class_mappings if device_class in each.device_class_names]

    def obstacle(self, source: Source) -> str:
        """Why Kueue would not start with this source; empty if it would."""
        kind, gate = ("counter", COUNTERS) if source.counter else ("capacity", CAPACITY)
        return "" if gate in self.gates else f"a {kind} source {self.release.lacks(gate)}"


def read_settings(settings: Mapping[str, Any] | None) -> Settings:
    """Kueue's part of the settings; other names and empty values are passed over. Raises InputError."""
    given = {name: value for name in SETTINGS if (value := (settings or {}).get(name)) not in (None, "")}
    problems: list[Problem] = []
    read, whole = Settings(), None
    try:
        read = Settings(release_of(given["kueueProfile"])) if "kueueProfile" in given else read
    except ValueError as error:
        problems.append(Problem("", "settings.kueueProfile", None, str(error)))
    for name in filter(given.__contains__, _FIELDS):
        cleaned, faults = review(_nested(_FIELDS[name], given[name]))
        read = replace(read, fields=_merged(read.fields, cleaned))
        problems += [_in_setting(name, *fault) for fault in faults]
    if _WHOLE in given:
        try:
            whole = _pasted(given[_WHOLE]) if isinstance(given[_WHOLE], str) else _whole(given[_WHOLE])
            read = replace(read, configuration=whole.cleaned)
        except InputError as error:
            problems += [replace(each, object=_WHOLE) for each in error.problems]
    if given and not problems:
        problems += _gated_sources(read, given, whole)
    if problems:
        raise InputError(problems)
    return read


def _nested(path: tuple[str, ...], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _merged(base: Raw, over: Raw) -> Raw:
    """`over` wins field by field, and gate by gate."""
    resources = base.get("resources", {}) | over.get("resources", {})
    gates = renamed(base.get("featureGates", {})) | renamed(over.get("featureGates", {}))
    return base | over | {"resources": resources, "featureGates": gates}


def _in_setting(name: str, path: Path, message: str) -> Problem:
    return Problem("", render(("settings", name, *path[len(_FIELDS[name]) :])), None, message)


class _Whole:
    """The Configuration in an object or a text. Raises InputError."""

    def __init__(self, entries: list[Entry | Problem], text: str = "") -> None:
        if unreadable := [each for each in entries if isinstance(each, Problem)]:
            raise InputError(unreadable)
        objects = [each for each in entries if isinstance(each, Entry)]
        holders = [(each, found) for each in objects if (found := find_in(each))]
        if not holders and not (len(objects) == 1 and _is_headless(objects[0].value)):
            raise InputError(f"holds no Configuration of {GROUP[:-1]}; give it, its ConfigMap or Kueue's manifests")
        self._holder, self._found = holders[-1] if holders else (objects[0], Found(objects[0]))
        self._text = text
        self.cleaned, faults = ({}, []) if self._found.unreadable else review(self._found.entry.value)
        if problems := self.problems(faults):
            raise InputError(problems)

    def problems(self, faults: list[tuple[Path, str]]) -> list[Problem]:
        """Faults with their lines in what was given."""
        problems, file = self._found.problems(faults), self._found.file
        if not (problems and file and self._text):
            return problems
        start = locate([UnlocatedProblem("", file, "", self._holder.place.inside(*file))])[0].line or 0
        # Only in a literal block is each line of the file a line of the text.
        literal = _LITERAL_BLOCK.search("".join(self._text.split("\n")[start - 1 : start]))
        return [replace(each, line=start + ((each.line or 0) if literal else 0) or None) for each in problems]


def _is_headless(value: Any) -> bool:
    """Whether these are a Configuration's fields, written without its API version."""
    return (
        isinstance(value, dict)
        and text_at(value, "kind") in ("", "Configuration")
        and "apiVersion" not in value
        and (not value or any(name in shapes()["Configuration"] or name in _FIELDS for name in value))
    )


@lru_cache(maxsize=4)
def _pasted(text: str) -> _Whole:
    return _Whole(entries_of(text), text)


def _whole(value: Any) -> _Whole:
    objects = value if isinstance(value, list) else [value]
    if not all(isinstance(each, Mapping) for each in objects):
        raise InputError("must be a Configuration or its ConfigMap, as an object or as text")
    return _Whole(list(read_entries(objects)) if value else [Entry({}, Place())])


def _gated_sources(read: Settings, given: Raw, whole: _Whole | None) -> Iterator[Problem]:
    faults = _obstacles(read)
    if whole and dig(read.fields, *_MAPPINGS) is None:
        yield from (replace(each, object=_WHOLE) for each in whole.problems(faults))
    # Mappings that suit the default profile may be tried under an older one; the answer then has a caveat.
    elif faults and _obstacles(replace(read, release=Release())):
        name = "deviceClassMappings" if "deviceClassMappings" in given else "resources"
        yield from (_in_setting(name, *fault) for fault in faults)


def _obstacles(read: Settings) -> list[tuple[Path, str]]:
    config = EffectiveConfig(read)
    return [
        ((*_MAPPINGS, index, "sources", place), obstacle)
        for index, mapping in enumerate(config.resources.device_class_mappings)
        for place, source in enumerate(mapping.sources)
        if (obstacle := config.obstacle(source))
    ]
