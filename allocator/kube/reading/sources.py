"""Finds the files in a source. Archives are unpacked in memory, within limits."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, TypeAlias

from allocator.kube.problems import Problem

MAX_BYTES = 2**30
# Small uploads may unpack to this much; larger ones to MAX_RATIO times their size.
ALWAYS_UNPACKED = 2**26
MAX_RATIO = 400
MAX_ARCHIVE_DEPTH = 8

_READABLE = re.compile(r"\.(?:(?:ya?ml|json|tar|zip)(?:\.(?:gz|bz2|xz))?|tgz)\Z", re.IGNORECASE)
_COMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    OverflowError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)


class NamedBytes(NamedTuple):
    """An uploaded file."""

    name: str
    data: bytes


Source: TypeAlias = "str | os.PathLike[str] | bytes | NamedBytes | Mapping[str, Any] | Sequence[Source]"


class File(NamedTuple):
    """A text file. One that was `found` in a folder or an archive need not be a manifest."""

    name: str
    data: bytes
    found: bool = False


class _TooBig(Exception):
    pass


def gather(source: Source) -> Iterator[File | Mapping[str, Any] | Problem]:
    """The files and ready-made objects of a source in order, with a problem for each that cannot be read."""
    if isinstance(source, dict | Mapping):
        yield source
    elif isinstance(source, NamedBytes):
        yield from _open(File(*source))
    elif isinstance(source, bytes | bytearray | memoryview):
        yield from _open(File("", bytes(source)))
    elif isinstance(source, str) and ("\n" in source or source.lstrip()[:1] in ("", "{")):
        yield File("", source.encode(errors="replace"))
    elif isinstance(source, str | os.PathLike):
        yield from _read_path(Path(source))
    elif isinstance(source, list | tuple):
        for each in source:
            if each is not None:  # What YAML libraries give for an empty document.
                yield from gather(each)
    else:
        yield _refusal("", f"expected a path, bytes or Kubernetes objects, not {type(source).__name__}")


def _refusal(name: str, message: str) -> Problem:
    return Problem("", "", None, message, name)


def _is_manifest(name: str) -> bool:
    *folders, base = PurePosixPath(name).parts or ("",)
    hidden = any(folder == "__MACOSX" or (folder.startswith(".") and folder != "..") for folder in folders)
    return not hidden and not base.startswith("._") and bool(_READABLE.search(base))


def _read_path(path: Path, found: bool = False) -> Iterator[File | Problem]:
    try:
        if path.is_dir():
            for member in sorted(path.rglob("*")):
                if _is_manifest(member.relative_to(path).as_posix()) and member.is_file():
                    yield from _read_path(member, found=True)
            return
        with path.open("rb") as stream:
            data = _read_at_most(stream, MAX_BYTES)
    except _TooBig:
        yield _refusal(str(path), f"the file is larger than {MAX_BYTES >> 20} MiB")
    except (OSError, ValueError) as error:
        yield _refusal(str(path)[:300], f"cannot be read: {getattr(error, 'strerror', None) or error}")
    else:
        yield from _open(File(str(path), data, found))


def _read_at_most(stream: IO[bytes], limit: int) -> bytes:
    buffer = io.BytesIO()
    while chunk := stream.read(2**20):
        buffer.write(chunk)
        if buffer.tell() > limit:
            raise _TooBig
    return buffer.getvalue()


def _open(file: File) -> Iterator[File | Problem]:
    limit = min(MAX_BYTES, max(ALWAYS_UNPACKED, MAX_RATIO * len(file.data)))
    try:
        yield from _Unpacker(limit).unpack(file, 0)
    except _TooBig:
        message = f"the archive unpacks to more than {limit >> 20} MiB, the limit for its size; send the files unpacked"
        yield _refusal(file.name, message)


class _Unpacker:
    """Opens one file and the archives inside it, from one allowance of bytes."""

    def __init__(self, allowance: int) -> None:
        self.allowance = allowance

    def unpack(self, file: File, depth: int) -> Iterator[File | Problem]:
        members = self._members(file)
        if members is None:
            yield file
        elif depth >= MAX_ARCHIVE_DEPTH:
            yield _refusal(file.name, f"archives are nested more than {MAX_ARCHIVE_DEPTH} deep")
        else:
            try:
                for member in members:
                    yield from self.unpack(member, depth + 1)
            except _DAMAGE as error:
                state = "encrypted" if "encrypted" in str(error) else "damaged or cut short"
                yield _refusal(file.name, f"the archive is {state}; make it again")

    def _members(self, file: File) -> Iterator[File] | None:
        for magic, opener in _COMPRESSORS.items():
            if file.data.startswith(magic):
                return self._decompressed(file, opener)
        if file.data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return self._zipped(file)
        return (
            self._tarred(file) if file.data[257:263] in (b"ustar\0", b"ustar ") and b"\0" in file.data[:257] else None
        )

    def _take(self, stream: IO[bytes]) -> bytes:
        with stream:
            data = _read_at_most(stream, self.allowance)
        self.allowance -= len(data)
        return data

    def _decompressed(self, file: File, opener: Callable[[IO[bytes]], Any]) -> Iterator[File]:
        yield file._replace(data=self._take(opener(io.BytesIO(file.data))))

    def _zipped(self, file: File) -> Iterator[File]:
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            for member in sorted(archive.infolist(), key=lambda member: member.filename):
                if _is_manifest(member.filename) and not member.is_dir():
                    yield _member(file, member.filename, self._take(archive.open(member)))

    def _tarred(self, file: File) -> Iterator[File]:
        with tarfile.open(fileobj=io.BytesIO(file.data), mode="r:", errors="replace") as archive:
            for member in sorted(archive, key=lambda member: member.name):
                wanted = member.isreg() and not member.issparse() and _is_manifest(member.name)
                if wanted and (stream := archive.extractfile(member)):
                    yield _member(file, member.name, stream.read())
            # tarfile takes a cut between two members for the end.
            if not file.data.startswith(bytes(tarfile.BLOCKSIZE), archive.offset):
                raise EOFError


def _member(archive: File, name: str, data: bytes) -> File:
    return File("/".join(filter(None, [archive.name, name.removeprefix("./")])), data, found=True)
