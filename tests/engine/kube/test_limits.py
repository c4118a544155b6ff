"""Past a limit the refusal is quick and names it. Each input is read in a process with little memory and time."""

import bz2
import gzip
import io
import json
import lzma
import stat
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import pytest

from allocator.kube import NamedBytes, blank_secrets, load_objects
from allocator.kube.reading import limits
from tests.engine.kube.builders import namespace, values
from tests.engine.kube.test_reading import BOMB, refusal, tarred, zipped

MIB = 2**20
OBJECT = json.dumps(namespace("a") | {"kind": "Node"}).encode()
CONFINED = """
import resource, sys
from pathlib import Path
from allocator import InputError, read_snapshot
held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + 300 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
try:
    read_snapshot(sys.argv[1:])
except InputError as error:
    print(error)
"""


def gzipped(piece, times):
    """The gzip of a piece repeated, made without ever holding that."""
    return gzip.compress(piece) * times


def zip_of(method, compressed, declared):
    """A zip of one member that is compressed already, and claims to unpack to `declared` bytes."""
    data = bytearray(zipped({"a.yaml": compressed}, zipfile.ZIP_STORED))
    for start in (8, data.rindex(b"PK\x01\x02") + 10):
        struct.pack_into("<H", data, start, method)
        struct.pack_into("<I", data, start + 14, declared)
    return bytes(data)


def deflated_gibibyte():
    packer = zlib.compressobj(wbits=-15)
    return (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)) * 1024 + packer.flush()


def tar_header(name="a.yaml", **fields):
    member = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(member, field, value)
    return member.tobuf(tarfile.GNU_FORMAT)


def nested(data, times):
    return nested(zipped({"a.zip": data}), times - 1) if times else data


def aliases(levels):
    return "".join(BOMB.splitlines(keepends=True)[:levels]).encode()


CASES = {
    "gzip": (lambda: gzipped(bytes(MIB), 1024), "unpacks to more than"),
    "bzip2": (lambda: bz2.compress(bytes(MIB)) * 4096, "unpacks to more than 70 MiB"),
    "xz in gzip": (lambda: gzip.compress(lzma.compress(bytes(MIB), preset=0) * 4096), "unpacks to more than 64 MiB"),
    "zip": (lambda: zip_of(zipfile.ZIP_DEFLATED, deflated_gibibyte(), 2**30), "unpacks to more than"),
    "zip that lies": (lambda: zip_of(zipfile.ZIP_DEFLATED, deflated_gibibyte(), 10), "damaged"),
    "zip of bzip2 that lies": (lambda: zip_of(zipfile.ZIP_BZIP2, bz2.compress(bytes(MIB)) * 999, 10), "unpacks to"),
    "tar": (lambda: gzip.compress(tar_header(size=2**29)) + gzipped(bytes(MIB), 513), "unpacks to more than"),
    "tar that lies": (lambda: tar_header(size=2**40) + bytes(2048), "damaged"),
    "tar that loops": (lambda: tar_header() + tar_header(size=-512) + bytes(2048), "damaged"),
    "nested archives": (lambda: nested(OBJECT, 20), "nested more than 8"),
    "members": (lambda: b"PK\x03\x04" + (b"PK\x01\x02" + bytes(42)) * 500_001, "more than 500,000 members"),
    "aliases in a padded file": (lambda: BOMB.encode() + b"#" * 30 * MIB, "aliases expand"),
    "aliases in many files": (lambda: zipped({f"{n}.yaml": aliases(8) for n in range(2000)}), "aliases expand"),
    "deep YAML": (lambda: b"a: " + b"{a: [" * 200_000, "nested more than 150"),
    "deep JSON": (lambda: b'{"kind": "List", "items": ' + b'{"a":' * 10**6, "nested more than 150"),
    "empty objects": (lambda: gzip.compress(b"[") + gzipped(b"{}," * MIB, 20), "tiny or empty values"),
    "tiny documents": (lambda: gzipped(b"---\nkind: Event\n" * 1000, 3000), "more than 2,000,000 objects"),
    "tiny items": (lambda: b"[%s{}]" % (b'{"kind":"Event"},' * 2_000_000), "more than 2,000,000 objects"),
    "entries with no kind": (lambda: b"[%s{}]" % (b"{}," * 500_000), "no `kind`"),
    "more than memory holds": (lambda: b'{"a": [%s{}]}' % (b'{"a":{"a":{}}},         ' * 10**6), "not enough memory"),
}


def confined(*paths):
    command = [sys.executable, "-c", CONFINED, *paths]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("case", CASES)
def test_the_refusal_needs_little_memory_and_time(case, tmp_path):
    make, words = CASES[case]
    (path := tmp_path / "dump").write_bytes(make())
    try:
        assert words in confined(path)
    finally:
        path.unlink()


def test_the_files_of_one_upload_share_their_limits(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", MIB)
    monkeypatch.setattr(limits, "MAX_MEMBERS", 3)
    monkeypatch.setenv("DRA_PORTAL_MAX_OBJECTS", "5")
    for data, times, words in [
        (bz2.compress(OBJECT + b" " * 600_000), 2, "unpacks to more than 1 MiB"),
        (tarred({"a.yaml": OBJECT, "b.txt": b""}), 2, "more than 3 members"),
        (OBJECT, 6, "more than 5 objects"),
    ]:
        assert load_objects([data] * (times - 1)).nodes
        assert words in refusal([data] * times).message


def test_the_size_limit_can_be_set(monkeypatch, tmp_path):
    (path := tmp_path / "dump.json").write_bytes(OBJECT + b" " * MIB)
    monkeypatch.setenv("DRA_PORTAL_MAX_UNPACKED_MB", "1")
    for source in (path, gzip.compress(path.read_bytes())):
        assert "1 MiB, the limit that DRA_PORTAL_MAX_UNPACKED_MB sets" in refusal(source).message
    monkeypatch.setenv("DRA_PORTAL_MAX_UNPACKED_MB", "2")
    assert load_objects(path).nodes
    monkeypatch.setenv("DRA_PORTAL_MAX_UNPACKED_MB", "2G")
    assert "whole number" in refusal(path).message


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_that_is_measured_first_is_read_whole(method, monkeypatch):
    monkeypatch.setattr("allocator.kube.reading.sources._KEPT_WHILE_MEASURING", 100)
    assert values(zipped({"a.json": b" " * MIB + OBJECT}, method)) == [json.loads(OBJECT)]


def test_what_an_alias_adds_is_a_copy():
    first, second = values("kind: List\nitems:\n- &a {kind: List, items: [{kind: A, b: []}]}\n- *a\n")
    assert first == second and first["b"] is not second["b"]


def test_members_are_never_written_and_links_never_followed(tmp_path, monkeypatch):
    (inner := tmp_path / "inner").mkdir()
    (private := tmp_path / "private.yaml").write_text(json.dumps(namespace("private")))
    monkeypatch.chdir(inner)
    files = dict.fromkeys(["../x.yaml", str(tmp_path / "absolute.yaml"), "up/through.yaml"], OBJECT)
    links = [
        tar_header("up", type=tarfile.SYMTYPE, linkname=".."),
        *(tar_header(type=kind, linkname=str(private)) for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE)),
    ]
    with zipfile.ZipFile(buffer := io.BytesIO(zipped(files)), "a") as archive:
        link = zipfile.ZipInfo("link.yaml")
        link.external_attr = stat.S_IFLNK << 16
        archive.writestr(link, str(private))
    for data in (b"".join(links) + tarred(files), buffer.getvalue()):
        assert values(NamedBytes("../upload", data)) == [json.loads(OBJECT)] * 3
    assert set(tmp_path.rglob("*")) == {inner, private}


def test_blanking_a_text_too_dense_to_parse_still_blanks_it():
    text = "kind: Secret\ndata:\n  a: hunter2\n  b: " + "[" * 140 + "1," * 500_000 + "]" * 140
    assert blank_secrets(text) == 'kind: Secret\ndata:\n  a: ""\n  b: ""'
