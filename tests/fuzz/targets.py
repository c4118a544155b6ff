"""What must hold for any bytes. Each check raises if it does not."""

import json
import time
from contextlib import suppress

import allocator
from allocator import cel
from allocator.kube import InputError, NamedBytes
from allocator.kube.reading.scalars import Verbatim
from allocator.kube.reading.text import Unreadable, to_utf8
from allocator.kube.reading.yaml_block import BlockLines, block_documents
from allocator.kube.reading.yaml_text import YamlReader
from tests.engine.cel.support import DEVICE, LISTS, expand, result
from tests.engine.cel.test_conditions import VALUES, changes
from tests.engine.kube.builders import what_if

VARIANTS = [values for _, values in changes(VALUES)]
MOST_CPU_SECONDS = 15  # a million instrumented steps, several times over


def reader(data):
    """Only InputError comes out, also on loading what is stored, and blanking keeps the lines."""
    source = NamedBytes("upload", data)
    with suppress(InputError):
        allocator.load_cluster(source)
    with suppress(InputError):
        read = allocator.read_snapshot(source)
        stored = json.dumps({"kind": "List", "items": read.objects}, allow_nan=False, ensure_ascii=False).encode()
        json.dumps(read.skipped, ensure_ascii=False).encode()
        with suppress(InputError):
            allocator.load_cluster(stored)
    for error in what_if(source, "1.36").errors:
        assert error.message and str(error).encode()
    text = data.decode(errors="replace")
    assert allocator.blank_secrets(text).count("\n") == text.count("\n")


def archives(data):
    """As `reader`, with tar's checksums mended so that a changed header is read."""
    mended = bytearray(data)
    for start in range(0, len(data) - 511, 512):
        if data[start + 257 : start + 262] == b"ustar":
            mended[start + 148 : start + 156] = b" " * 8
            mended[start + 148 : start + 155] = b"%06o\0" % sum(mended[start : start + 512])
    reader(bytes(mended))


def blocks(data):
    """Where the short cut gives an answer, the full reader gives the same, on the same lines."""
    try:
        data = to_utf8(data)
    except Unreadable:
        return
    verbatim = list(Verbatim)[len(data) % 3]
    if (quick := block_documents(data, verbatim)) is None:
        return
    full = YamlReader(data, verbatim=verbatim)
    assert repr(quick) == repr([each for each in full.documents() if each[1] is not None])
    paths = {path for line, document in quick for path in _paths(document, (line,))}
    assert dict(BlockLines(data).lines(paths)).items() <= dict(full.lines(paths)).items()


def _paths(value, path):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from _paths(value[key], (*path, key))


def expressions(data):
    """Only the package's errors come out, in bounded time, and a condition depends on nothing outside its paths."""
    text, started = expand(data.decode(errors="surrogateescape")), time.process_time()
    for check in (_selector, _constraint, _condition):
        try:
            check(text)
        except cel.CompileError as error:
            assert error.message and 0 <= error.offset <= len(text)
    assert time.process_time() - started < MOST_CPU_SECONDS


def _selector(text):
    program = cel.compile_selector(text, LISTS if len(text) % 2 else cel.Dialect(stored=True))
    result(program, DEVICE)
    assert program.overrun is None or program.overrun.cause
    assert all(0 <= each.start < each.end <= len(text) for each in (*program.references, *program.comparisons))
    for clause in program.clauses[:3]:
        program.without(clause)
    for reference in program.references[:1]:
        program.guarded(reference.domain, reference.name)


def _constraint(text):
    if "devices" in text:
        result(cel.compile_constraint(text, LISTS), [DEVICE, DEVICE])


def _condition(text):
    condition, started = cel.compile_condition(text), time.process_time()
    key, expected = condition.key(VALUES), result(condition, VALUES)
    if condition.variables and time.process_time() - started < 0.01:
        for values in VARIANTS[len(text) % 7 :: 7]:
            assert result(condition, values) == expected or condition.key(values) != key, values


TARGETS = {check.__name__: check for check in (reader, archives, blocks, expressions)}
