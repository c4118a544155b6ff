"""Changes one field of a YAML text, and leaves every other character as it was typed."""

import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode

MAX_DEPTH = 40
_COMMENT = re.compile(r"(?<!\S)#.*")
_NULL = "tag:yaml.org,2002:null"
# Plain only if no YAML reader could take it for anything but this text.
_PLAIN = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z][\w./-]*", re.IGNORECASE | re.ASCII)


class Unfit(ValueError):
    """The text cannot be changed safely. The message says why."""


def parse(text: str) -> MappingNode:
    try:
        _refuse_the_unusual(text)
        root = yaml.compose(text, yaml.SafeLoader)
    except Unfit:
        raise
    except (yaml.YAMLError, ValueError, OverflowError):  # the last two for an escape beyond Unicode
        raise Unfit("The text is not one well-formed YAML document.") from None
    if not isinstance(root, MappingNode):
        raise Unfit("The text is not a YAML mapping.")
    return root


def _refuse_the_unusual(text: str) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent):
            raise Unfit("The text uses YAML aliases, so one change could alter two places.")
        if depth > MAX_DEPTH:
            raise Unfit("The text is nested too deeply.")


def plain(node: Node) -> Any:
    """Every scalar as its text, and null as None."""
    if isinstance(node, ScalarNode):
        return None if node.tag == _NULL else node.value
    if not isinstance(node, MappingNode):
        return [plain(each) for each in node.value]
    mapping = {key.value: plain(value) for key, value in node.value if isinstance(key, ScalarNode)}
    if len(mapping) < len(node.value):
        raise Unfit(f"The mapping at line {node.start_mark.line + 1} repeats a key, or has one that is not text.")
    return mapping


def line_of(text: str, path: Sequence[str]) -> int | None:
    try:
        mapping, index, _ = _descend(parse(text), path)
    except Unfit:
        return None
    return int((mapping if index is None else mapping.value[index][0]).start_mark.line + 1)


def changed(text: str, path: Sequence[str], value: Any) -> str:
    """The text with `value` at `path`. None removes the field, and the mappings below the top that it leaves empty."""
    root = parse(text)
    mapping, index, depth = _descend(root, path)
    if value is None and (index is None or depth < len(path) - 1):
        return text
    if value is None and depth > 1 and len(mapping.value) == 1:
        return changed(text, path[:-1], None)
    if index is not None and depth < len(path) - 1 and plain(mapping.value[index][1]):
        raise Unfit(f"`{path[depth]}` is not a mapping.")
    for key in reversed(path[depth + 1 :]):
        value = {key: value}
    result = _spliced(text, mapping, index, path[depth], value)
    _verify(root, result, path[: depth + 1], value)
    return result


def _descend(mapping: MappingNode, path: Sequence[str], depth: int = 0) -> tuple[MappingNode, int | None, int]:
    """The innermost mapping on the path, the place of the path's next key in it, and that key's depth."""
    index = next((at for at, (key, _) in enumerate(mapping.value) if key.value == path[depth]), None)
    if index is not None and depth < len(path) - 1:
        inner = mapping.value[index][1]
        if isinstance(inner, MappingNode) and inner.value:
            return _descend(inner, path, depth + 1)
    return mapping, index, depth


def _spliced(text: str, mapping: MappingNode, index: int | None, key: str, value: Any) -> str:
    if not mapping.value:
        raise Unfit("The text is an empty mapping.")
    indent = "\n" + " " * mapping.value[0][0].start_mark.column
    entry = "" if value is None else _entry(key, value, bool(mapping.flow_style)).replace("\n", indent)
    if index is None:
        end = _end(text, mapping.value[-1][1])
        at = end if mapping.flow_style else _end_of_line(text, end)
        return f"{text[:at]}{', ' if mapping.flow_style else indent}{entry}{text[at:]}"
    start, end = mapping.value[index][0].start_mark.index, _end(text, mapping.value[index][1])
    if value is None and mapping.flow_style and mapping.value[index + 1 :]:
        end = mapping.value[index + 1][0].start_mark.index
    elif value is None and mapping.flow_style and index:
        start = _end(text, mapping.value[index - 1][1])
    comments = "".join(each + indent for each in _comments(text, start, end, mapping))
    before, after = text[:start] + comments, text[end:]
    if value is None and not mapping.flow_style:
        rest, _, below = after.partition("\n")
        return before + after.lstrip(" ") if rest.strip() else before.rstrip(" ") + below
    return before + entry + after


def _end(text: str, node: Node) -> int:
    """Just after its last character. A block's own end lies beyond the comments that follow it."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return len(text[: node.end_mark.index].rstrip())
    return _end(text, node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])


def _end_of_line(text: str, at: int) -> int:
    found = text.find("\n", at)
    return len(text) if found < 0 else found


def _comments(text: str, start: int, end: int, node: Node) -> list[str]:
    """Those inside what is replaced. They move above it."""
    gaps = []
    for scalar in _scalars(node):
        if start <= scalar.start_mark.index < end:
            gaps.append(text[start : scalar.start_mark.index])
            start = scalar.end_mark.index
    return [found for gap in [*gaps, text[start:end]] for found in _COMMENT.findall(gap)]


def _scalars(node: Node) -> Iterator[ScalarNode]:
    if isinstance(node, ScalarNode):
        yield node
        return
    for child in (each for pair in node.value for each in pair) if isinstance(node, MappingNode) else node.value:
        yield from _scalars(child)


def _entry(key: str, value: Any, flow: bool = False) -> str:
    if not flow and value and isinstance(value, dict):
        lines = [_entry(*pair) for pair in value.items()]
    elif not flow and isinstance(value, list) and any(isinstance(each, dict) for each in value):
        lines = [f"- {inline(each)}" for each in value]
    else:
        return f"{inline(key)}: {inline(value)}"
    return "\n".join([f"{inline(key)}:", *lines]).replace("\n", "\n  ")


def inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_entry(*pair, flow=True) for pair in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if not isinstance(value, str) or _PLAIN.fullmatch(value):
        return _as_read(value)  # type: ignore[no-any-return]
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=sys.maxsize).rstrip("\n")


def _as_read(value: Any) -> Any:
    """What `plain` gives for the value once it is written."""
    if isinstance(value, dict):
        return {key: _as_read(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_as_read(each) for each in value]
    return value if isinstance(value, str) else str(value).lower()


def _verify(root: MappingNode, result: str, path: Sequence[str], value: Any) -> None:
    """YAML has more layouts than the splice knows. In any other, the text stays as it is."""
    expected = inner = plain(root)
    for key in path[:-1]:
        inner = inner[key]
    if value is None:
        del inner[path[-1]]
    else:
        inner[path[-1]] = _as_read(value)
    try:
        same = _filled(plain(parse(result))) == _filled(expected)
    except Unfit:
        same = False
    if not same:
        raise Unfit("The form cannot write into this layout of the text. Change the YAML itself.")


def _filled(document: dict[str, Any]) -> dict[str, Any]:
    """A `spec:` that has lost its last field reads as null."""
    return {key: value or None for key, value in document.items()}
