"""Where each fuzzer starts, and changes that keep enough of an input's form to get past the parser."""

import bz2
import gzip
import json
import lzma
import re
import zipfile
from pathlib import Path

from allocator.cel import CompileError
from allocator.cel.parser import parse
from allocator.kube import dump_yaml
from tests.engine.cel.test_conditions import RESULTS
from tests.engine.kube.builders import SAMPLES, namespace, values
from tests.engine.kube.test_reading import tarred, zipped

OBJECTS = values(SAMPLES)
SECRET = (
    "apiVersion: v1\nkind: Secret\nmetadata: &m {name: s}\nstringData:\n  <<: *m\n  a: |\n    b\n  c: !!binary YQ==\n"
)
BLOCKS = "a:\n- b: 'c'\n  d:\n  - 1\n  - - 2\n  e: >-\n    f\n\n  # g\nh: {}\n---\n\"i\": [j,\n  k]\nl: m\n  n\n"
ANSWERS = (Path(__file__).parents[1] / "engine/cel/answers.txt").read_text().splitlines()
CONDITIONS = [text for text, _ in RESULTS]
EXPRESSIONS = [
    *(line.split(maxsplit=2)[2] for line in ANSWERS if line.startswith("accepted")),
    *CONDITIONS,
    "devices.map(d, d.attributes['gpu.example.com'].index).max() - size(devices) > 0",
]
ODD_VALUES = [
    *(b"null", b"[]", b"{}", b"[null]", b"[[]]", b"[{}]", b'""', b"true", b"-1", b"0", b"1.5", b"1e400", b"9" * 19),
    *(b'"\\u0000"', b'"\\ud800"', b'"1e999"', b'{"": null}', b'"/"', b'"\xc2\xb2"', b'"%s"' % (b"9" * 4400)),
]


def seeds(target):
    if target == "expressions":
        return [text.encode() for text in EXPRESSIONS]
    if target == "archives":
        text = dump_yaml(namespace("a")).encode()
        files = {"a.yaml": text, "\xe9/b.json.gz": gzip.compress(text, mtime=0)}
        methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
        return [tarred(files)[:4096], bz2.compress(text), lzma.compress(text), *(zipped(files, how) for how in methods)]
    texts = [SECRET, BLOCKS, *map(dump_yaml, OBJECTS), dump_yaml({"items": OBJECTS[:2], "kind": "List"})]
    if target == "reader":
        texts += [json.dumps(each, indent=0) for each in (*OBJECTS, {"kind": "PodList", "items": [{}]})]
    return [text.encode() for text in texts]


def with_other_part(data, chance):
    """An expression with one of its parts replaced by a part of a seed."""
    text, other = data.decode(errors="replace"), chance.choice(chance.choice([EXPRESSIONS, CONDITIONS]))
    try:
        (start, end), part = (chance.choice(list(parse(each).walk())).span for each in (text, other))
    except CompileError:
        return data
    return f"{text[:start]}({other[slice(*part)]}){text[end:]}".encode()


def with_other_value(data, chance):
    """A text with the value on one line replaced."""
    if not (found := list(re.finditer(rb"(?<=: )[^\n{\[,]+", data))):
        return data
    start, end = chance.choice(found).span()
    return data[:start] + chance.choice([chance.choice(ODD_VALUES), chance.choice(found)[0]]) + data[end:]
