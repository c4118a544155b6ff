"""How much a source may hold. docs/limits.md compares each figure with a cluster of 10,000 nodes."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from allocator.kube.reading.text import Unreadable

MAX_BYTES = 16 * 2**30
# Small archives may unpack to this much; larger ones to MAX_RATIO times their size.
ALWAYS_UNPACKED = 2**26
MAX_RATIO = 400
MAX_ARCHIVE_DEPTH = 8
MAX_MEMBERS = 500_000
MAX_OBJECTS = 2_000_000
# Entries with no `kind`. Each costs a message and a line number, so far more than an object does.
MAX_STRAYS = 10_000
# Beyond so many values, a file needs so many bytes for each. Compact dumps have over 15.
ALWAYS_PARSED = 2_000_000
BYTES_A_VALUE = 5
# Aliases may add this many characters and values to a source, plus a multiple of each file's size.
ALIAS_ALLOWANCE = 1_000_000
ALIAS_RATIO = 5
MAX_ALIASED = 100_000_000

BYTES_VARIABLE, OBJECTS_VARIABLE = "DRA_PORTAL_MAX_UNPACKED_MB", "DRA_PORTAL_MAX_OBJECTS"
OUT_OF_MEMORY = "there is not enough memory to read this; remove the kinds that are not needed, or add memory"
_CONTAINER_MEMORY = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class OverLimit(Unreadable):
    """A limit is passed, so the rest of the source is not read either."""


def most_bytes() -> int:
    """The largest text to hold. Refusing one that cannot fit is better than being killed for it."""
    return _setting(BYTES_VARIABLE, min(MAX_BYTES, _memory() // 2) >> 20) << 20


def most_objects() -> int:
    return _setting(OBJECTS_VARIABLE, MAX_OBJECTS)


def check_objects(count: int) -> None:
    if count > (most := most_objects()):
        raise OverLimit(
            f"the input holds more than {most:,} objects; leave some kinds out, or raise {OBJECTS_VARIABLE}"
        )


def check_text(data: bytes) -> None:
    """Refuse, from its punctuation alone, a text that would take far more memory to parse than to hold."""
    if len(data) <= ALWAYS_PARSED:
        return
    values = sum(map(data.count, (b"\n", b",", b"{", b"[")))
    if values > ALWAYS_PARSED and values * BYTES_A_VALUE >= len(data):
        raise OverLimit(f"the file holds more than {ALWAYS_PARSED:,} tiny or empty values, which no cluster dump does")


def check_documents(data: bytes) -> None:
    """Refuse a text that is not one JSON document, if it starts too many documents or items."""
    if len(data) > ALWAYS_PARSED and data.count(b"\n") > most_objects():
        check_objects(max(data.count(opening) for opening in (b"\n---", b"\n- ", b"\n{")))


def _setting(name: str, default: int) -> int:
    if not (text := os.environ.get(name)):
        return default
    if not text.isdecimal() or len(text) > 18 or not int(text):
        raise OverLimit(f"{name} must be a whole number above zero, not {text[:40]!r}")
    return int(text)


@cache
def _memory() -> int:
    sizes = [2 * MAX_BYTES]
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_MEMORY:
        with suppress(ValueError, OSError):
            sizes.append(int(Path(path).read_text()))
    return min(size for size in sizes if size > 0)
