"""Turns a file's bytes into clean UTF-8 with the same line numbers."""

import codecs
import json
import re

from allocator.kube.problems import InputError, Problem

MAX_DEPTH = 150
TOO_DEEP = f"the data is nested more than {MAX_DEPTH} levels deep"

# What kubectl prints on standard error, a shell prompt, and the fences of a pasted code block.
_CHATTER = re.compile(
    rb"\n(?:\x1b\[[0-9;]*m)?(?:[Ww]arning:|WARNING:|[Ee]rror: |Error from server|[IWEF][0-9]{4} [0-9]{2}:[0-9]{2}:"
    rb"|No resources found|Unable to connect to|The connection to the server|Flag --|[$%>] kubectl |```)[^\n]*"
)


class Unreadable(Exception):
    """Text that cannot be parsed. The message never quotes the text, which may hold secrets."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.line = line


def to_utf8(data: bytes) -> bytes:
    """UTF-8 without byte-order marks, from UTF-8, UTF-16 or UTF-32."""
    encoding = json.detect_encoding(data)
    if encoding == "utf-8" and data.isascii():
        return data
    # Piece by piece, because a dump with one emoji takes four times its size when it is decoded whole.
    pieces, done = (data[start : start + 2**20] for start in range(0, len(data), 2**20)), bytearray()
    try:
        for text in codecs.iterdecode(pieces, encoding):
            done += text.encode()
    except UnicodeDecodeError as error:
        if encoding not in ("utf-16", "utf-32") and b"\0" in data[:4096]:
            raise Unreadable("this is not YAML or JSON text, nor a gzip, tar or zip archive") from None
        line = done.count(b"\n") + error.object.count(b"\n", 0, error.start) + 1
        name = encoding.removesuffix("-sig").upper()
        raise Unreadable(f"the text is not valid {name}; save the file as UTF-8", line) from None
    return bytes(done).replace(b"\n" + codecs.BOM_UTF8, b"\n")


def decode_text(data: bytes) -> str:
    """A file's text, as the readers see it. Raises InputError if it is not text."""
    try:
        return to_utf8(data).decode()
    except Unreadable as error:
        raise InputError(Problem("", "", error.line, error.message)) from None


def without_chatter(data: bytes) -> bytes:
    """The text with kubectl's warning and error lines left empty."""
    if _CHATTER.match(b"\n" + data[:100]) or _CHATTER.search(data):
        return _CHATTER.sub(b"\n", b"\n" + data)[1:]
    return data


def split_documents(text: str) -> list[str]:
    """The YAML documents of a text as they were typed, without the `---` lines between them."""
    return re.split(r"^---[ \t]*(?:\r?\n|\Z)", text, flags=re.MULTILINE)
