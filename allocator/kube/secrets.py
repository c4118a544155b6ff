"""Blanks the values of Secrets in a text, leaving every other character and every line number as it is."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml

from allocator.kube.paths import Path
from allocator.kube.reading.text import Unreadable
from allocator.kube.reading.yaml_text import walk

_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
# Before `---`, and between two JSON documents.
_BOUNDARY = re.compile(r"(?<=[\n\r])(?=---(?:\s|$))|(?<=\}\n)(?=\{)|(?<=\}\r\n)(?=\{)")
_NAMES_A_SECRET = re.compile(r"kind\W{1,20}secret|stringData", re.IGNORECASE)
# With the fields of a mere reference to a Secret.
_PUBLIC = ("apiVersion", "kind", "type", "immutable", "spec", "apiGroup", "group", "name", "namespace")
_PUBLIC_METADATA = ("name", "generateName", "namespace", "labels")
_FIELD = re.compile(r"""([ \t-]*["']?([\w./-]+)["']?:)(?:[ \t]+(.*))?""")


def blank_secrets(text: str) -> str:
    """A what-if's text with `""` for each value of a Secret. A broken document with a Secret keeps only its keys."""
    if not re.search("secret|stringData", text, re.IGNORECASE):
        return text
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    body = text.removeprefix(mark)
    whole = _blank_parsed(body)
    if whole is not None:
        return mark + whole
    return mark + "".join(_blank_parsed(part) or _blank_lines(part) for part in _BOUNDARY.split(body))


def _blank_parsed(text: str) -> str | None:
    try:
        values = list(_values(text))
    except (yaml.YAMLError, Unreadable):
        return None
    if any(len(path) == 1 and _NAMES_A_SECRET.search(getattr(event, "value", "")) for path, event in values):
        return None  # Text that is broken in a way that leaves one long scalar.
    starts = [0, *(found.end() for found in _BREAK.finditer(text)), len(text)]
    pieces, done = [], 0
    for event in _secret_scalars(values):
        start, end = (starts[mark.line] + mark.column for mark in (event.start_mark, event.end_mark))
        anchor = f"&{event.anchor} " if event.anchor else ""
        pieces += [text[done:start], f'{anchor}""', *_BREAK.findall(text[start:end])]
        done = end
    return "".join([*pieces, text[done:]])


def _values(text: str) -> Iterator[tuple[Path, Any]]:
    """Gives up on a text whose values are far denser or deeper than a manifest's, since each is held with its path."""
    budget = 500_000 + 80 * len(text)
    for path, _, event in walk(text.encode(errors="replace"), lambda _: True):
        budget -= 300 + len(path) ** 2
        if budget < 0:
            raise Unreadable("too many values")
        yield path, event


def _secret_scalars(values: list[tuple[Path, Any]]) -> list[Any]:
    anchored = {event.anchor: event for _, event in values if isinstance(event, yaml.ScalarEvent)}
    kinds = [
        (path[:-1], getattr(anchored.get(event.anchor) if isinstance(event, yaml.AliasEvent) else event, "value", ""))
        for path, event in values
        if path[-1] == "kind"
    ]
    secrets = {path for path, kind in kinds if kind.lower() in ("secret", "secrets")}
    lists = {(*path, "items") for path, kind in kinds if kind == "SecretList"}
    secrets |= {path for path, _ in values if path[:-1] in lists}
    secrets |= {path[:-1] for path, _ in values if path[-1] == "stringData"}
    # What a Secret takes in through an alias is secret where it is written. Anchors come before their aliases.
    borrowed: set[Path] = set()
    anchors: dict[str, list[Path]] = {}
    for path, event in values:
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            anchors.setdefault(event.anchor, []).append(path)

    def private(path: Path) -> bool:
        return any(
            path[:length] in borrowed or (path[:length] in secrets and _is_private(path[length:]))
            for length in range(1, len(path) + 1)
        )

    for path, event in reversed(values):
        if isinstance(event, yaml.AliasEvent) and private(path):
            borrowed.update(anchors.get(event.anchor or "", ()))
    return [event for path, event in values if isinstance(event, yaml.ScalarEvent) and event.value and private(path)]


def _is_private(inside: Path) -> bool:
    if inside[:1] == ("metadata",):
        return len(inside) > 1 and inside[1] not in _PUBLIC_METADATA
    return bool(inside) and inside[0] not in _PUBLIC


def _blank_lines(text: str) -> str:
    if not _NAMES_A_SECRET.search(text):
        return text
    lines = []
    section, value_indent = "", None
    for line, ending in zip(_BREAK.split(text), [*_BREAK.findall(text), ""], strict=True):
        indent, field = len(line) - len(line.lstrip(" \t-")), _FIELD.fullmatch(line)
        if not field or (value_indent is not None and indent > value_indent):
            lines.append(("---" if line.startswith("---") else "") + ending)
            continue
        opening, key, value = field.groups("")
        section = section if value else key
        value_indent = indent if value[:1] in ("|", ">") else None
        public = (key in ("apiVersion", "kind") and not indent) or (section == "metadata" and key in _PUBLIC_METADATA)
        lines.append((line if public or not value else f'{opening} ""') + ending)
    return "".join(lines)
