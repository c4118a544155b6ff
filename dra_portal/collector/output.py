"""Writes a dump whole, or not at all."""

import gzip
import os
import sys
import tempfile
from pathlib import Path

from dra_portal.collector.errors import CollectError


def check(name: str) -> None:
    """Finds the usual slips before the cluster has been read for nothing."""
    if name != "-" and (Path(name).is_dir() or not Path(name).parent.is_dir()):
        raise CollectError(f"Cannot write {name}: name a file in a folder that exists.")


def write(name: str, data: bytes) -> None:
    """`-` is standard output, and a name that ends in .gz is compressed."""
    path = Path(name)
    if path.suffix == ".gz":
        data = gzip.compress(data, 6)
    try:
        if name == "-":
            with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
                stream.write(data)
        elif path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        raise CollectError(f"Cannot write {'the dump' if name == '-' else name}: {error.strerror}.") from None


def _replace(path: Path, data: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".dra-portal-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
