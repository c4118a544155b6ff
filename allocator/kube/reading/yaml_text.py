"""Builds values from libyaml's events by kubectl's rules, and finds the lines of fields."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from allocator.kube.paths import Path
from allocator.kube.reading.limits import ALIAS_ALLOWANCE, ALIAS_RATIO, MAX_ALIASED, OverLimit
from allocator.kube.reading.scalars import Scalar, Verbatim, key_text, resolve, resolver
from allocator.kube.reading.text import MAX_DEPTH, TOO_DEEP, Unreadable

_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MERGE = object()
_UNSEEN = object()
_ADVICE = {
    "cannot start any token": "indent with spaces, not tabs, and quote a value that starts with @, ` or %",
    "tab character": "indent with spaces, not tabs",
    "mapping values are not allowed": "check the indentation, and quote a value that holds `: `",
    "end of stream": "a quote is left open, or the file is cut short",
    "expected ','": "a comma or a closing bracket is missing",
    "expected ':'": "a key needs a colon and a space after it",
    "did not find expected": "check the indentation, and quote all of a value that starts with a quote or bracket",
    "escape": "use single quotes around text with backslashes",
}


class YamlReader:
    """The reader of one YAML file. A document is known by the line on which it starts."""

    def __init__(
        self, data: bytes, aliases: bool = True, verbatim: Verbatim = Verbatim.NONE, spare: int = ALIAS_ALLOWANCE
    ) -> None:
        self.data = data
        self._verbatim = verbatim
        self._resolve = resolver(verbatim)
        # Where a second object begins with no `---` before it.
        self.unseparated: list[int] = []
        self._next: Callable[[], Any] = _Parser(data).get_event
        self._plain: dict[str, Any] = {"<<": _MERGE}
        self._anchors: dict[str, Any] = {}
        # What aliases may still add. They share their anchor's value until the document is known to be within this.
        self.allowance = min(spare + ALIAS_RATIO * len(data), MAX_ALIASED) if aliases else 0
        self._measured: dict[int, tuple[int, int, Any]] = {}
        self._shares = False

    def documents(self) -> Iterator[tuple[int, Any]]:
        try:
            while event := self._next():
                if type(event) is MappingStartEvent:
                    yield from ((line, self._own(value)) for line, value in self._objects(event))
                elif isinstance(event, yaml.NodeEvent):
                    yield _line(event), self._own(self._value(event, 0))
        except yaml.YAMLError as error:
            raise self._explain(error) from None
        finally:
            self._plain, self._anchors, self._measured = {}, {}, {}

    def lines(self, paths: Collection[Path]) -> Iterator[tuple[Path, int]]:
        """The line of each of these paths that is written out."""
        return ((path, line) for path, line, _ in walk(self.data, paths.__contains__, self.unseparated))

    def _objects(self, start: Any) -> Iterator[tuple[int, Any]]:
        """A top-level mapping, split where a header repeats, as it does in dumps appended to one file."""
        line = _line(start)
        result: dict[str, Any] = {}
        while type(event := self._next()) is not MappingEndEvent:
            key = self._value(event, 1)
            if (
                key in ("apiVersion", "kind")
                and {key, "kind"} <= result.keys()
                and result.keys() & {"metadata", "items"}
            ):
                yield line, result
                line, result = _line(event), {}
                self.unseparated.append(line)
            self._put(result, key, self._value(self._next(), 1), event)
        if start.anchor:
            self._anchors[start.anchor] = result
        yield line, result

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        value: Any
        if kind is ScalarEvent:
            value = self._scalar(event)
        elif kind is AliasEvent:
            return self._alias(event, depth)
        elif depth > MAX_DEPTH:
            raise Unreadable(TOO_DEEP, _line(event))
        elif kind is MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not SequenceEndEvent:
                value.append("<<" if (each := self._value(item, depth + 1)) is _MERGE else each)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        result: dict[str, Any] = {}
        take = self._next
        while type(event := take()) is not MappingEndEvent:
            key, value = self._value(event, depth), self._value(take(), depth)
            if type(key) is str and value is not _MERGE:
                result[key] = value
            else:
                self._put(result, key, value, event)
        return result

    def _put(self, mapping: dict[str, Any], key: Any, value: Any, event: Any) -> None:
        if key is _MERGE:
            sources = value if isinstance(value, list) else [value]
            if not all(isinstance(source, dict) for source in sources):
                raise Unreadable("`<<` merges only mappings", _line(event))
            for source in reversed(sources):
                mapping.update(source)
        elif key is None or isinstance(key, dict | list):
            raise Unreadable(self._visible_cause(_line(event)) or "a key must be text", _line(event))
        else:
            as_written = self._verbatim is not Verbatim.NONE and type(event) is ScalarEvent and not event.tag
            mapping[event.value if as_written else key_text(key)] = "<<" if value is _MERGE else value

    def _scalar(self, event: Any) -> Any:
        text = event.value
        if event.tag:
            return _tagged(event)
        if not event.implicit[0]:
            return text
        value = self._plain.get(text, _UNSEEN)
        if value is _UNSEEN:
            value = self._plain[text] = _finite(self._resolve(text), event)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise Unreadable("this alias names no earlier anchor; quote a value that starts with `*`", _line(event))
        value = self._anchors[event.anchor]
        size, height = self._measure(value)
        self.allowance -= size
        if self.allowance < 0:
            message = "the aliases expand to far more data than the file holds; write the values out"
            raise OverLimit(message, _line(event))
        if depth + height > MAX_DEPTH:
            raise Unreadable(TOO_DEEP, _line(event))
        self._shares = True
        return value

    def _measure(self, value: Any) -> tuple[int, int]:
        """The size of a value with its aliases written out, and the levels below it."""
        if not isinstance(value, dict | list):
            return 4 + (len(value) if isinstance(value, str) else 0), 0
        if id(value) not in self._measured:
            size, height = 4, 0
            for part in (*value, *value.values()) if isinstance(value, dict) else value:
                more, below = self._measure(part)
                size, height = size + more, max(height, below + 1)
            self._measured[id(value)] = size, height, value  # Holding the value keeps its id from being used again.
        return self._measured[id(value)][:2]

    def _own(self, document: Any) -> Any:
        if document is _MERGE:
            return "<<"
        shares, self._shares = self._shares, False
        return _copy(document) if shares else document

    def _visible_cause(self, line: int) -> str:
        """A cause that shows on this line or the one before, and that the parser's own words would hide."""
        near = b"".join(self.data.split(b"\n", line)[max(line - 2, 0) : line])
        if "\N{NO-BREAK SPACE}".encode() in near:
            return "there is a no-break space here, as text pasted from a web page may have; use plain spaces"
        if b"{{" in near:
            return "this is a template with `{{ }}` in it; render it first, for example with `helm template`"
        return ""

    def _explain(self, error: yaml.YAMLError) -> Unreadable:
        if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
            line = self.data.count(b"\n", 0, getattr(error, "position", 0)) + 1
            return Unreadable("the text holds a control character, so it is not YAML or JSON", line)
        problem, line = error.problem or "", error.problem_mark.line + 1
        opened = error.context_mark.line + 1 if error.context_mark else line
        if re.search("end of stream|expected ':'|document indicator", problem):
            line = opened
        where = f" ({error.context} that starts on line {opened})" if opened != line else ""
        advice = next((f"; {advice}" for sign, advice in _ADVICE.items() if sign in problem), "")
        return Unreadable(self._visible_cause(line) or f"not valid YAML: {problem}{where}{advice}", line)


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _finite(value: Scalar, event: Any) -> Scalar:
    if value != value:
        raise Unreadable("JSON has no infinity or NaN; quote the value if it is text", _line(event))
    return value


def _tagged(event: Any) -> Scalar:
    tag, text = event.tag.removeprefix("tag:yaml.org,2002:"), str(event.value)
    types = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}.get(tag)
    try:
        if tag == "binary":
            return base64.b64decode(text).decode(errors="replace")
        if types and type(resolve(text)) not in types:
            raise ValueError(tag)
    except ValueError:
        raise Unreadable(f"the value does not fit its tag !!{tag}", _line(event)) from None
    return _finite(resolve(text), event) if types else text


def walk(data: bytes, wanted: Callable[[Path], bool], starts: Collection[int] = ()) -> Iterator[tuple[Path, int, Any]]:
    """The path, line and first event of each wanted value. A path begins with its document's line.

    What lies inside an unwanted value is not visited. `starts` are lines on which a document begins without `---`.
    """
    take = _Parser(data).get_event

    def skip(event: Any) -> None:
        depth = int(isinstance(event, yaml.CollectionStartEvent))
        while depth:
            kind = type(take())
            if kind is not ScalarEvent and kind is not AliasEvent:
                depth += 1 if kind is MappingStartEvent or kind is SequenceStartEvent else -1
                if depth > MAX_DEPTH:
                    raise Unreadable(TOO_DEEP)

    def visit(path: Path, line: int, event: Any) -> Iterator[tuple[Path, int, Any]]:
        if len(path) > MAX_DEPTH + 2:
            raise Unreadable(TOO_DEEP, line)
        if not wanted(path) and not (len(path) == 1 and starts):
            skip(event)
            return
        yield path, line, event
        if type(event) is SequenceStartEvent:
            index = 0
            while type(item := take()) is not SequenceEndEvent:
                yield from visit((*path, index), _line(item), item)
                index += 1
        elif type(event) is MappingStartEvent:
            while type(key := take()) is not MappingEndEvent:
                if len(path) == 1 and _line(key) in starts:
                    path = (_line(key),)
                    yield path, _line(key), event
                skip(key)
                yield from visit((*path, getattr(key, "value", "")), _line(key), take())

    while event := take():
        if isinstance(event, yaml.NodeEvent):
            yield from visit((_line(event),), _line(event), event)
