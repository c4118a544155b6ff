"""A short cut for large YAML in the block style that kubectl prints.

Most lines of a dump are `key: value` and repeat, so each distinct line is parsed once. Any other entry goes to the
full reader by itself. At anything in doubt the short cut gives up, and the full reader takes the whole file.
It halves the time of reading such a dump, which is the only reason for a second reader.
"""

import io
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from allocator.kube.paths import Path
from allocator.kube.reading.scalars import Scalar, Verbatim, resolve, resolver
from allocator.kube.reading.text import Unreadable
from allocator.kube.reading.yaml_text import YamlReader

# Column, key, value, and the mapping of just this entry if equal ones may be one object.
_Token = tuple[int, Any, Any, dict[str, Any] | None]
_ITEM = object()  # The key of a list item.
_BELOW = object()  # The value of an entry whose content follows.
_END = -1  # The column of the end of a document.

_SIMPLE = re.compile(
    rb"( *)(- )?([A-Za-z_][\w./-]*):"
    rb"""(?: (?:(\w[\w./+=@,()-]*(?:[ :][\w./+=@,()-]+)*)|"([ !#-\[\]-~]*)"|'([ -&(-~]*)'|(\{\}|\[\])))?\r?\n?"""
)
_EMPTY = re.compile(rb" *(?:#[ -~]*)?\r?\n?")
_ENTRY = re.compile(rb"""( {0,100})(?:(- )|[\w"'.])""")
_OTHER_BREAK = re.compile(rb"\r(?!\n)|\xc2\x85|\xe2\x80[\xa8\xa9]")
_AT_MARGIN = re.compile(rb"\n(?=[^\s#])")
# Emitters fold a scalar only beyond column 80, so a shorter line is not continued.
_UNFOLDED = 80
_MOST_REMEMBERED = 50_000
# Device attributes and capacities are most of a dump's mappings, and have few distinct values.
_SHARED_KEYS = ("int", "bool", "string", "version", "value")


class _GiveUp(Exception):
    pass


def block_documents(data: bytes, verbatim: Verbatim = Verbatim.NONE) -> list[tuple[int, Any]] | None:
    """What `YamlReader.documents` would give, though equal parts may be one object. None if the short cut fails."""
    try:
        return list(_BlockReader(data, verbatim).documents())
    except (_GiveUp, Unreadable):
        return None


class BlockLines(YamlReader):
    """Finds lines in a file that the short cut has read, parsing only the top-level entries and items asked about."""

    def lines(self, paths: Collection[Path]) -> Iterator[tuple[Path, int]]:
        kept = []
        line, document, key, index = 1, 0, "", 0
        for part in _AT_MARGIN.split(self.data):
            breaks = part.count(b"\n")
            if part.startswith(b"- "):
                kept.append(part if (document, key, index) in paths else b"-" + b"\n" * breaks)
                index += 1
            elif part.startswith(b"---") or not part[:1].strip(b" #\r\n"):
                kept.append(part)
                document = 0
            else:
                document, key, index = document or line, part.partition(b":")[0].strip(b"\"' ").decode(), 0
                kept.append(part if (document, key) in paths else b"_not_asked_about_:" + b"\n" * breaks)
            line += breaks + 1
        return YamlReader(b"\n".join(kept)).lines(paths)


class _BlockReader:
    def __init__(self, data: bytes, verbatim: Verbatim) -> None:
        self._data = data
        self._verbatim = verbatim
        self._stream = io.BytesIO(data)
        self._line_start = 0
        self._take = self._tokens().__next__

    def documents(self) -> Iterator[tuple[int, Any]]:
        line, counted = 1, 0
        while (token := self._take())[1] is not None:
            if token[0] == _END:
                continue
            line, counted = line + self._data.count(b"\n", counted, self._line_start), self._line_start
            is_mapping_at_margin = token[0] == 0 and token[1] is not _ITEM
            document, token = self._block(token)
            if token[0] != _END or not is_mapping_at_margin:
                raise _GiveUp
            yield line, document

    def _block(self, token: _Token) -> tuple[Any, _Token]:
        """The list or mapping that starts with `token`, and the token after it."""
        take = self._take
        column, key, value, alone = token
        token = take()
        if alone and token[0] < column:
            return alone, token
        is_list = key is _ITEM
        result: Any = [] if is_list else {}
        while True:
            if value is _BELOW:
                if token[0] > column or (token[0] == column and token[1] is _ITEM):
                    value, token = self._block(token)
                else:
                    value = None
            if is_list:
                result.append(value)
            elif column or key not in result:
                result[key] = value
            else:
                raise _GiveUp  # Perhaps two objects with no `---` between them.
            if token[0] != column or (token[1] is _ITEM) != is_list:
                return result, token
            _, key, value, _ = token
            token = take()

    def _tokens(self) -> Iterator[_Token]:
        known: dict[bytes, tuple[_Token, ...]] = {}
        at_start, meaning = True, resolver(self._verbatim)
        for line in self._stream:
            tokens = known.get(line)
            if at_start:
                self._line_start = self._stream.tell() - len(line)
            if tokens is None:
                tokens = _simple(line, meaning)
                if tokens is None:
                    tokens = self._entry(line)
                else:
                    if len(known) > _MOST_REMEMBERED:
                        known.clear()
                    known[line] = tokens
            for token in tokens:
                at_start = token[0] == _END
                yield token
        while True:
            yield _END, None, None, None

    def _entry(self, first: bytes) -> tuple[_Token, ...]:
        """Read one list item or mapping entry, with all the lines that belong to it, by the full rules."""
        opening = _ENTRY.match(first)
        if not opening or first.startswith(b"..."):
            raise _GiveUp
        column, is_item = len(opening[1]), bool(opening[2])
        inside = (b" " * (column + 1), *([] if is_item else [b" " * column + b"- "]))
        lines = [first]
        for line in self._stream:
            if not line.startswith(inside) and line.strip(b" \r\n"):
                self._stream.seek(-len(line), io.SEEK_CUR)
                break
            lines.append(line)
        text = b"".join(lines)
        if b"\n- " in text:
            raise _GiveUp  # It may be inside brackets or quotes, where BlockLines would take it for an item.
        found: list[Any] = [value for _, value in YamlReader(text, aliases=False, verbatim=self._verbatim).documents()]
        if _OTHER_BREAK.search(text) or len(found) != 1 or not isinstance(found[0], list if is_item else dict):
            raise _GiveUp
        entries = found[0].items() if isinstance(found[0], dict) else ((_ITEM, item) for item in found[0])
        return tuple((column, key, value, None) for key, value in entries)


def _simple(line: bytes, meaning: Callable[[str], Scalar]) -> tuple[_Token, ...] | None:
    match = _SIMPLE.fullmatch(line) if len(line) < _UNFOLDED else None
    if not match:
        if line in (b"---\n", b"---\r\n"):
            return ((_END, "---", None, None),)
        return () if _EMPTY.fullmatch(line) else None
    indent, dash, name, bare, double, single, empty = match.groups()
    key = resolve(name.decode())
    if not isinstance(key, str):
        return None
    value: Any = _BELOW
    if bare:
        value = meaning(bare.decode())
    elif empty:
        value = {} if empty == b"{}" else []
    elif double is not None or single is not None:
        value = (double or single or b"").decode()
    alone = {key: value} if key in _SHARED_KEYS and value is not _BELOW else None
    entry = (len(indent) + (2 if dash else 0), key, value, alone)
    return ((len(indent), _ITEM, _BELOW, None), entry) if dash else (entry,)
