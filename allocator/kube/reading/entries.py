"""The objects of a source, one by one, with lists flattened and a way back to their lines."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import msgspec
import yaml

from allocator.kube.kinds import USED_KINDS
from allocator.kube.paths import Path, dig, render, text_at
from allocator.kube.problems import Problem
from allocator.kube.reading import json_text, limits
from allocator.kube.reading.json_text import JsonReader, NotJson
from allocator.kube.reading.limits import OverLimit
from allocator.kube.reading.scalars import Verbatim, key_text
from allocator.kube.reading.sources import File, Source, gather
from allocator.kube.reading.text import MAX_DEPTH, TOO_DEEP, Unreadable, to_utf8, without_chatter
from allocator.kube.reading.yaml_block import BlockLines, block_documents
from allocator.kube.reading.yaml_text import YamlReader

_PASTED = {
    rb"^[^\n#]{0,200}<<-? ?['\"]?[A-Z_]+['\"]?[^\n]{0,200}$": (
        "a shell here-document; keep only the lines between the command and its closing word"
    ),
    rb"^Name: {2,}\S+[ \t\r]*$": (
        "the output of `kubectl describe`, which is not YAML; use `kubectl get ... -o yaml` instead"
    ),
    rb"^NAME(?:SPACE)? {2,}[A-Z]+": "the table that `kubectl get` prints; add `-o yaml` to the command",
    rb"^(?:[^\s:][^\n]{0,80}?)?(?:[$%>]|\S#|\xe2\x9d\xaf) (?:sudo )?(?:kubectl|oc|k|helm|cat|microk8s|k3s) "
    rb"|^(?:kubectl|oc) [a-z]": "a shell prompt or command; remove that line",
    rb"^[ \t]*(?:\.{3,}|\xe2\x80\xa6|[\[(<] ?(?:\.{3}|\xe2\x80\xa6|snip|truncated|omitted) ?[\])>])[ \t\r]*$": (
        "a mark for lines that were left out; paste the whole object"
    ),
}
_MOST_SEARCHED = 2**20
_KIND = re.compile(rb"\bkind\W{1,8}([a-z]+?)(?:List)?\b", re.IGNORECASE)
_Reader = JsonReader | YamlReader
_LARGE = 64 * 1024
_MEANT_AS_JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*["/]')


def pasted_hint(text: bytes) -> str:
    """A phrase that names a line which looks like terminal output and not YAML; empty if there is none."""
    text = text[:_MOST_SEARCHED]
    for pattern, what in _PASTED.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count(b"\n", 0, found.start()) + 1
            return f"line {line} looks like {what}"
    return ""


def may_hold_used_kind(file: File, text: bytes) -> bool:
    """Whether the file's path or text names a kind that the engine reads. A file that is cut short may name none."""
    used = {kind.lower() for kind in USED_KINDS}
    path = PurePosixPath(file.name.lower())
    for word in re.findall("[a-z]+", f"{path.parent.name} {path.name}"):
        if not used.isdisjoint((word, word.removesuffix("s"), word.removesuffix("es"))):
            return True
    named = {kind.decode().lower() for kind in _KIND.findall(text)}
    if not named:
        return b"apiVersion" in text
    return not named.isdisjoint(used) or named == {"list"} or b"config.kueue.x-k8s.io" in text


class Place(NamedTuple):
    """Where an object is: its file, the reader that can find lines in it, and the path from the file's top."""

    file: str = ""
    reader: _Reader | None = None
    path: Path = ()

    def inside(self, *steps: str | int) -> Place:
        return Place(self.file, self.reader, (*self.path, *steps))

    @property
    def unseparated(self) -> bool:
        """Whether the object follows another with no `---` between them."""
        return isinstance(self.reader, YamlReader) and self.path[0] in self.reader.unseparated


class Entry(NamedTuple):
    """What stands where an object should. It may be any value."""

    value: Any
    place: Place


class UnlocatedProblem(NamedTuple):
    """A problem whose line is not looked up yet. `place` is that of the field."""

    object: str
    path: Path
    message: str
    place: Place


class UnusedFile(Problem):
    """A file that cannot be parsed, and that seems to hold no kind that a snapshot needs."""


def read_entries(source: Source, verbatim: Verbatim = Verbatim.NONE) -> Iterator[Entry | Problem]:
    """Every object in order, and a problem for each file that cannot be read to its end."""
    return entries_of(gather(source), verbatim)


def entries_of(
    gathered: Iterable[File | Mapping[str, Any] | Problem], verbatim: Verbatim = Verbatim.NONE
) -> Iterator[Entry | Problem]:
    reading = _Reading(verbatim)
    for item in gathered:
        if isinstance(item, Problem):
            yield item
            continue
        name = item.name if isinstance(item, File) else ""
        try:
            yield from reading.entries(item) if isinstance(item, File) else _flatten(item, Place())
        except MemoryError:
            yield Problem("", "", None, limits.OUT_OF_MEMORY, name)
            return
        except Unreadable as error:
            if isinstance(item, File) and not isinstance(error, OverLimit):
                yield _parse_problem(item, error)
                continue
            yield Problem("", "", error.line, error.message, name)
            if isinstance(error, OverLimit):
                return


def _parse_problem(file: File, error: Unreadable) -> Problem:
    try:
        text = to_utf8(file.data)
    except Unreadable:
        text = file.data
    hint = pasted_hint(text)
    message = error.message if hint in error.message else f"{error.message}; {hint}"
    kind = Problem if may_hold_used_kind(file, text) else UnusedFile
    return kind("", "", error.line, message, file.name)


def _documents(data: bytes, verbatim: Verbatim, spare: int) -> tuple[_Reader, Iterable[tuple[int, Any]]]:
    data = to_utf8(data)
    limits.check_text(data)
    if json_text.looks_like_json(data) and (document := json_text.single_document(data)) is not None:
        return JsonReader(data), [(0, document)]
    limits.check_documents(data)
    data = without_chatter(data)
    as_json, as_yaml = JsonReader(data), YamlReader(data, verbatim=verbatim, spare=spare)
    if not json_text.looks_like_json(data):
        documents = block_documents(data, verbatim) if len(data) > _LARGE else None
        return (BlockLines(data), documents) if documents else (as_yaml, as_yaml.documents())
    try:
        return as_json, as_json.documents()
    except NotJson as error:
        try:
            return as_yaml, list(as_yaml.documents())
        except Unreadable as other:
            raise (error if _MEANT_AS_JSON.match(data) else other) from None


class _Reading:
    """One pass over the files of a source, which share the limits on objects and aliases."""

    def __init__(self, verbatim: Verbatim) -> None:
        self._verbatim = verbatim
        self._spare = limits.ALIAS_ALLOWANCE
        self._objects = self._strays = 0

    def entries(self, file: File) -> Iterator[Entry]:
        # In a folder or an archive, a file counts from its first Kubernetes object; values files and the like never do.
        held: list[Entry] | None = [] if file.found else None
        most = limits.most_objects()
        for entry in self._all(file):
            self._objects += 1
            if self._objects > most:
                limits.check_objects(self._objects)
            stray = not (text_at(entry.value, "kind") or _has_header(entry.value))
            if stray and held is not None:
                if len(held) <= limits.MAX_STRAYS:
                    held.append(entry)
                continue
            if stray and not self._strays and (hint := pasted_hint(to_utf8(file.data))):
                raise Unreadable(f"this is not a Kubernetes object; {hint}")
            if stray or held:
                self._strays += len(held or [entry])
                if self._strays > limits.MAX_STRAYS:
                    raise OverLimit(f"more than {limits.MAX_STRAYS:,} entries have no `kind`; is this a cluster dump?")
                yield from held or ()
            held = None
            yield entry

    def _all(self, file: File) -> Iterator[Entry]:
        reader, documents = _documents(file.data, self._verbatim, self._spare)
        for start, document in documents:
            if isinstance(reader, YamlReader):
                self._spare = min(self._spare, reader.allowance)
            if text_at(document, "apiVersion") and dig(document, "items", 0, "metadata") and "kind" not in document:
                raise Unreadable(
                    "the list has no `kind`, which kubectl writes after the items; the file may be cut short"
                )
            if document is not None:
                yield from _flatten(document, Place(file.name, reader, (start,)))


class Spellings:
    """How unquoted YAML scalars were written. A file is read once more when it is first asked about."""

    def __init__(self) -> None:
        self._reader: YamlReader | None = None
        self._documents: dict[str | int, Any] = {}

    def at(self, place: Place) -> str | None:
        if not isinstance(place.reader, YamlReader):
            return None
        if place.reader is not self._reader:
            self._reader, self._documents = place.reader, {}
            with suppress(Unreadable):  # The first reading reports the file's fault when it gets there.
                self._documents.update(_documents(place.reader.data, Verbatim.ALL, limits.ALIAS_ALLOWANCE)[1])
        found = dig(self._documents, *place.path)
        return found if isinstance(found, str) else None


def _has_header(value: Any) -> bool:
    return isinstance(value, dict) and "apiVersion" in value and "metadata" in value


def _is_list(value: Any, kind: str) -> bool:
    if kind.endswith("List"):
        return (kind == "List" or "items" in value) and isinstance(value.get("items") or [], list)
    # kubectl goes by `items` alone, so a slip in a list's kind must not hide all its objects.
    return bool(kind) and "items" in value and isinstance(value["items"], list) and not dig(value, "metadata", "name")


def _flatten(value: Any, place: Place, header: dict[str, str] | None = None, depth: int = 0) -> Iterator[Entry]:
    if depth > MAX_DEPTH:
        raise Unreadable(TOO_DEEP)
    if isinstance(value, msgspec.Raw):
        value = json_text.decode(value)
    elif not isinstance(value, dict) and isinstance(value, Mapping):
        value = dict(value)
    kind = text_at(value, "kind")
    if isinstance(value, list) and not depth:
        items, header = value, None
    elif _is_list(value, kind):
        items, place = value.get("items") or [], place.inside("items")
        header = {"apiVersion": text_at(value, "apiVersion"), "kind": kind[:-4]} if kind[1:].endswith("List") else None
    else:
        if header and isinstance(value, dict):
            value = header | value | {name: text for name, text in header.items() if not value.get(name)}
        yield Entry(value, place)
        return
    limits.check_objects(len(items))
    for index, item in enumerate(items):
        if place.reader:  # The list is ours, so each item can be freed as soon as it has been used.
            items[index] = None
        if item is not None:
            yield from _flatten(item, place.inside(index), header, depth + 1)


def plain(value: Any, depth: int = 0) -> Any:
    """A copy made only of JSON's types, in which no two parts are the same object."""
    if value is None or type(value) in (str, int, bool):
        return value
    if depth > MAX_DEPTH:
        raise Unreadable(TOO_DEEP)
    if isinstance(value, dict | Mapping):
        return {key_text(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return value
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, date) else str(value)


def locate(findings: Iterable[UnlocatedProblem | Problem]) -> tuple[Problem, ...]:
    """Problems with their lines, from one more pass over each file. A missing field gets its parent's line."""
    listed = list(findings)
    wanted: defaultdict[_Reader, set[Path]] = defaultdict(set)
    for finding in listed:
        if isinstance(finding, UnlocatedProblem) and finding.place.reader:
            wanted[finding.place.reader].update(_prefixes(finding.place.path))
    lines = {reader: _lines(reader, paths) for reader, paths in wanted.items()}

    def problem(finding: UnlocatedProblem) -> Problem:
        known = lines[finding.place.reader] if finding.place.reader else {}
        line = next((known[path] for path in _prefixes(finding.place.path) if path in known), None)
        return Problem(finding.object, render(finding.path), line, finding.message, finding.place.file)

    return tuple(each if isinstance(each, Problem) else problem(each) for each in listed)


def _prefixes(path: Path) -> Iterator[Path]:
    return (path[:length] for length in range(len(path), 0, -1))


def _lines(reader: _Reader, paths: set[Path]) -> dict[Path, int]:
    found: dict[Path, int] = {}
    try:
        for path, line in reader.lines(paths):
            found[path] = line
    except (yaml.YAMLError, Unreadable, RecursionError):
        pass  # The file's own fault is reported already; the lines before it still hold.
    return found
