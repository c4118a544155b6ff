"""Finds the files in a source."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from allocator.kube.problems import Problem
from allocator.kube.reading import limits
from allocator.kube.reading.archives import File, Unpacker, is_manifest, refusal
from allocator.kube.reading.limits import OverLimit


class NamedBytes(NamedTuple):
    """An uploaded file."""

    name: str
    data: bytes


Source: TypeAlias = "str | os.PathLike[str] | bytes | NamedBytes | Mapping[str, Any] | Sequence[Source]"


def gather(source: Source) -> Iterator[File | Mapping[str, Any] | Problem]:
    """The files and ready-made objects of a source in order, with a problem for each that cannot be read."""
    unpacker = Unpacker()
    for item in _given(source):
        if not isinstance(item, File):
            yield item
            continue
        try:
            yield from unpacker.unpack(item)
        except (OverLimit, MemoryError) as error:
            yield refusal(item.name, getattr(error, "message", limits.OUT_OF_MEMORY))
            return


def _given(source: Source) -> Iterator[File | Mapping[str, Any] | Problem]:
    if isinstance(source, dict | Mapping):
        yield source
    elif isinstance(source, NamedBytes):
        yield File(*source)
    elif isinstance(source, bytes | bytearray | memoryview):
        yield File("", bytes(source))
    elif isinstance(source, str) and ("\n" in source or source.lstrip()[:1] in ("", "{")):
        yield File("", source.encode(errors="replace"))
    elif isinstance(source, str | os.PathLike):
        yield from _read_path(Path(source))
    elif isinstance(source, list | tuple):
        for each in source:
            if each is not None:  # What YAML libraries give for an empty document.
                yield from _given(each)
    else:
        yield refusal("", f"expected a path, bytes or Kubernetes objects, not {type(source).__name__}")


def _read_path(path: Path, found: bool = False) -> Iterator[File | Problem]:
    try:
        if not path.is_dir():
            yield File(str(path), _read_file(path), found)
            return
        for member in sorted(path.rglob("*")):
            if is_manifest(member.relative_to(path).as_posix()) and member.is_file():
                yield from _read_path(member, found=True)
    except (OverLimit, MemoryError) as error:
        yield refusal(str(path), getattr(error, "message", limits.OUT_OF_MEMORY))
    except (OSError, ValueError) as error:
        yield refusal(str(path)[:300], f"cannot be read: {getattr(error, 'strerror', None) or error}")


def _read_file(path: Path) -> bytes:
    most, buffer = limits.most_bytes(), io.BytesIO()
    with path.open("rb") as stream:
        stated = os.fstat(stream.fileno()).st_size  # zero for a pipe
        while max(stated, buffer.tell()) <= most:
            if not buffer.write(stream.read(2**20)):
                return buffer.getvalue()
    raise OverLimit(f"the file is larger than {most >> 20:,} MiB, the limit that {limits.BYTES_VARIABLE} sets")
