"""Finds the files in a source: in folders, and in archives, which are unpacked in memory."""

import bz2
import copy
import gzip
import io
import lzma
import os
import re
import shutil
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, TypeAlias

from allocator.kube.problems import Problem
from allocator.kube.reading import limits
from allocator.kube.reading.limits import OverLimit

_READABLE = re.compile(r"\.(?:(?:ya?ml|json|tar|zip)(?:\.(?:gz|bz2|xz))?|tgz)\Z|(?:\A|/)Kustomization\Z", re.IGNORECASE)
_COMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_DAMAGE = (
    OSError,
    EOFError,
    LookupError,
    ValueError,
    RuntimeError,
    OverflowError,
    struct.error,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)
_KEPT_WHILE_MEASURING = 2**24
_LONGEST_TAR_HEADER = 2**16


class File(NamedTuple):
    """A text file. One that was `found` in a folder or an archive need not be a manifest."""

    name: str
    data: bytes
    found: bool = False


def refusal(name: str, message: str) -> Problem:
    return Problem("", "", None, message, name)


def is_manifest(name: str) -> bool:
    if not _READABLE.search(name):
        return False
    *folders, base = PurePosixPath(name).parts
    hidden = any(folder == "__MACOSX" or (folder.startswith(".") and folder != "..") for folder in folders)
    return not hidden and not base.startswith("._")


class _TarHeader(tarfile.TarInfo):
    """A tar header with limits. Older Pythons hang on a negative size, and are slow on a long extended header."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """The step after a header is parsed, which `tarfile` marks as the one for subclasses to override."""
        extended = self.type in (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE)
        if self.size < 0 or (extended and self.size > _LONGEST_TAR_HEADER):
            raise tarfile.ReadError
        member: tarfile.TarInfo = super()._proc_member(archive)  # type: ignore[misc]
        return member


class Unpacker:
    """The reader of one source's files and the archives inside them, all under one size limit."""

    def __init__(self) -> None:
        self._packed = self._unpacked = self._members = 0

    def unpack(self, file: File, depth: int = 0) -> Iterator[File | Problem]:
        members = self._contents(file)
        if members is None:
            yield file
        elif depth >= limits.MAX_ARCHIVE_DEPTH:
            yield refusal(file.name, f"archives are nested more than {limits.MAX_ARCHIVE_DEPTH} deep")
        else:
            self._packed += 0 if depth else len(file.data)
            try:
                for member in members:
                    yield from self.unpack(member, depth + 1)
            except _DAMAGE as error:
                state = "encrypted" if "encrypted" in str(error) else "damaged or cut short"
                yield refusal(file.name, f"the archive is {state}; make it again")

    def _contents(self, file: File) -> Iterator[File] | None:
        for magic, opener in _COMPRESSORS.items():
            if file.data.startswith(magic):
                return self._decompressed(file, opener)
        if file.data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return self._zipped(file)
        is_tar = file.data[257:263] in (b"ustar\0", b"ustar ") and b"\0" in file.data[:257]
        return self._tarred(file) if is_tar else None

    def _check_size(self, more: int) -> None:
        size = self._unpacked + more
        most, earned = limits.most_bytes(), max(limits.ALWAYS_UNPACKED, limits.MAX_RATIO * self._packed)
        if size > min(most, earned):
            remedy = "the limit for its size; send the files unpacked"
            remedy = remedy if earned < most else f"the limit that {limits.BYTES_VARIABLE} sets"
            raise OverLimit(f"the archive unpacks to more than {min(most, earned) >> 20:,} MiB, {remedy}")

    def _check_members(self, more: int) -> None:
        if self._members + more > limits.MAX_MEMBERS:
            raise OverLimit(f"the archive has more than {limits.MAX_MEMBERS:,} members; put objects in fewer files")

    def _take(self, opener: Callable[[], IO[bytes]], step: int = 2**20) -> bytes:
        """All of a stream. A long one is measured first and read again, so that a bomb is never held."""
        chunks, size = [], 0
        with opener() as stream:
            while chunk := stream.read(step):
                size += len(chunk)
                self._check_size(size)
                if size <= _KEPT_WHILE_MEASURING:
                    chunks.append(chunk)
        self._unpacked += size
        if size <= _KEPT_WHILE_MEASURING:
            return b"".join(chunks)
        with opener() as stream, io.BytesIO() as whole:
            shutil.copyfileobj(stream, whole, step)  # one read would hold it twice
            return whole.getvalue()

    def _decompressed(self, file: File, opener: Callable[[IO[bytes]], Any]) -> Iterator[File]:
        yield file._replace(data=self._take(lambda: opener(io.BytesIO(file.data))))

    def _zipped(self, file: File) -> Iterator[File]:
        self._check_members(file.data.count(b"PK\x01\x02"))  # before zipfile makes an object of each
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            self._members += len(archive.infolist())
            wanted = [member for member in archive.infolist() if is_manifest(member.filename)]
            self._check_size(sum(member.file_size for member in wanted))
            for member in sorted(wanted, key=lambda member: member.filename):
                yield _member(file, member.filename, self._zip_member(archive, member))

    def _zip_member(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
        """zipfile stops at the size that a member declares, but bounds the work of one read only for deflate."""
        if member.compress_type == zipfile.ZIP_BZIP2:
            stored = copy.copy(member)
            stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
            del stored.CRC  # bzip2 has checksums of its own
            return self._take(lambda: bz2.BZ2File(archive.open(stored)))
        step = 4096 if member.compress_type == zipfile.ZIP_LZMA else 2**20
        return self._take(partial(archive.open, member), step)

    def _tarred(self, file: File) -> Iterator[File]:
        self._check_members(file.data.count(b"\0ustar") // 2)  # a member may have two headers
        with tarfile.open(fileobj=io.BytesIO(file.data), mode="r:", errors="replace", tarinfo=_TarHeader) as archive:
            for member in sorted(self._tar_members(archive), key=lambda member: member.name):
                data = file.data[member.offset_data : member.offset_data + member.size]
                if file.found:  # An archive within another is one more copy in memory.
                    self._check_size(len(data))
                    self._unpacked += len(data)
                yield _member(file, member.name, data)
            # tarfile takes a cut between two members for the end.
            if not file.data.startswith(bytes(tarfile.BLOCKSIZE), archive.offset):
                raise EOFError

    def _tar_members(self, archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
        for member in archive:
            self._check_members(1)
            self._members += 1
            if member.size < 0 or archive.offset <= member.offset:
                raise tarfile.ReadError
            if member.isreg() and not member.issparse() and is_manifest(member.name):
                if member.offset_data + member.size > archive.offset:  # it would overlap the next ones
                    raise tarfile.ReadError
                yield member


def _member(archive: File, name: str, data: bytes) -> File:
    return File("/".join(filter(None, [archive.name, name.removeprefix("./")])), data, found=True)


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
