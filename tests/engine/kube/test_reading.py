import bz2
import gzip
import io
import json
import tarfile
import zipfile

import pytest
import yaml

from allocator.kube import InputError, NamedBytes, dump_yaml, load_objects
from allocator.kube.reading import limits
from tests.engine.kube.builders import SAMPLES, namespace, values

TEXT = (SAMPLES / "devices.yaml").read_text()
OBJECTS = values(TEXT)
LIST = json.dumps({"apiVersion": "v1", "items": OBJECTS, "kind": "List"}, indent=2)
CHATTER = "Warning: v1beta1 is deprecated\nE0102 03:04:05.678   9 memcache.go:265] no list: a: b\n"


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


def tarred(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def refusal(source):
    with pytest.raises(InputError) as raised:
        load_objects(source)
    return raised.value.problems[0]


CLUTTER = {"README.md": b"# {", "dump/._a.yaml": b"\0\5\x16", "values.yaml": b"replicas: 2\n", ".git/x.yaml": b"{"}
FORMS = {
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": LIST.encode("utf-16-le"),
    "warnings above yaml": CHATTER + TEXT,
    "warnings above json": CHATTER + LIST,
    "json list": LIST.encode(),
    "json array": json.dumps(OBJECTS).encode(),
    "concatenated json": "\n".join(map(json.dumps, OBJECTS)),
    "json between dashes": "\n---\n".join(map(json.dumps, OBJECTS)),
    "appended lists": "".join(dump_yaml({"apiVersion": "v1", "items": [each], "kind": "List"}) for each in OBJECTS),
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(LIST.encode()),
    "tar.gz": gzip.compress(tarred(CLUTTER | {"./dump/a.yaml": TEXT.encode()})),
    "nested archives": NamedBytes("up.zip", zipped(CLUTTER | {"in.tar": tarred({"../a.json": LIST.encode()})})),
    "mixed list": [OBJECTS[0], dump_yaml(OBJECTS[1]).encode(), [*OBJECTS[2:]]],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(form):
    assert load_objects(FORMS[form]) == load_objects(SAMPLES / "devices.yaml")


def test_a_folder_gives_its_manifests_only(tmp_path):
    for name, data in (CLUTTER | {"dump/a.yml": TEXT.encode()}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    assert load_objects(str(tmp_path)) == load_objects(TEXT)


def test_a_typed_list_gives_its_items_their_kind():
    typed = {"apiVersion": "v1", "kind": "NodeList", "items": [{"metadata": {"name": "a"}}]}
    for source in (typed, json.dumps(typed), dump_yaml(typed)):
        assert [node.name for node in load_objects(source).nodes] == ["a"]


SCALARS = {
    "yes": True, "On": True, "n": False, "~": None, "010": 8, "0o10": 8, "0x20b0": 8368, "1e3": 1000, "1_000": 1000,
    "08": 8, "-.5": -0.5, "2.0": 2, "12:30": "12:30", "0000:17:00.0": "0000:17:00.0", "2025-01-31": "2025-01-31",
    "=": "=", "1.2.3": "1.2.3", "1e999": "1e999", "yEs": "yEs", "!!str 5": "5", "'5'": "5", "<<": "<<",
}  # fmt: skip


@pytest.mark.parametrize("text", SCALARS)
def test_scalars_mean_what_they_mean_to_kubectl(text):
    assert repr(values(f"a: {text}\n")[0]["a"]) == repr(SCALARS[text])


def test_dumped_yaml_reads_back_the_same():
    awkward = [*SCALARS, *SCALARS.values(), "", " a", "a\n", "a \n\nb", "a\x85b", "# c", "é", ".inf", 1e-7]
    data = {"list": awkward, "again": awkward} | dict.fromkeys(SCALARS, 1)
    assert values(dump_yaml(data)) == [data] == [yaml.safe_load(dump_yaml(data))]


def test_merges_and_repeated_keys():
    (got,) = values("a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {<<: [*a, *b], z: 3, z: 4}\nd: *a\n1: y\n")
    assert got["c"] == {"x": 1, "z": 4, "w": 2}
    assert got["d"] == got["a"] and got["d"] is not got["a"]
    assert got["1"] is True


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        (CHATTER + "kind: Pod\nspec:\n\tx: 1\n", 5, "tabs"),
        ("kind: Pod\nname: 'open\nx: 1\n", 2, "quote is left open"),
        ("kind: Pod\nname: {{ .Values.name }}\n", 2, "helm template"),
        ("kind: Pod\nname: *hunter2\n", 2, "alias"),
        ("a: .inf\n", 1, "infinity"),
        ("kind:\xa0Pod\nspec: {}\n", 2, "no-break space"),
        ('{\n// a: b\n"kind": "Pod"}', 2, "no comments"),
        ('{"kind": "Pod", "a": NaN}', None, "NaN"),
        (b"kind: Pod\nname: caf\xe9\n", 2, "UTF-8"),
        (CHATTER + '{"kind": "Pod",\n "a" 1}', 4, "not valid JSON"),
        (LIST[:200], 10, "cut short"),
        (dump_yaml({"apiVersion": "v1", "items": OBJECTS}), None, "cut short"),
        (BOMB, 9, "aliases expand"),
        ("- " * 50_000 + "\n", 1, "nested"),
        (b"[" * 50_000, None, "nested"),
        (gzip.compress(TEXT.encode())[:-20], None, "cut short"),
        (tarred({"a.yaml": TEXT.encode()})[:4096], None, "cut short"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", None, "not YAML or JSON"),
        (b"", None, "no Kubernetes objects"),
        (CHATTER, None, "no Kubernetes objects"),
        ('{"apiVersion": "v1", "kind": "Status", "code": 403}', None, "no Kubernetes objects"),
        ("NAME   READY\nweb-0  1/1\n", None, "line 1 looks like the table that `kubectl get` prints"),
        ("some words\n", 1, "found plain text"),
        ("no/such/file.yaml", None, "No such file"),
        (7, None, "not int"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_unreadable_input_is_refused_with_its_cause(source, line, words):
    problem = refusal(source)
    assert (problem.line, words in problem.message, "hunter2" in problem.message) == (line, True, False), problem


def test_a_problem_names_the_file_inside_the_archive():
    assert str(refusal(NamedBytes("up.zip", zipped({"a/b.yaml": b"a: b: c"})))).startswith("up.zip/a/b.yaml, line 1: ")


def test_archives_are_limited_in_size_and_depth(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", 2**20)
    assert "unpacks to more than" in refusal(gzip.compress(bytes(2**23))).message
    data = TEXT.encode()
    for _ in range(limits.MAX_ARCHIVE_DEPTH + 1):
        data = gzip.compress(data)
    assert "nested" in refusal(data).message


@pytest.mark.parametrize("form", ["list", "documents", "json"])
def test_lines_are_true_in_large_files(form):
    objects = [namespace(f"n{index}") for index in range(1500)]
    objects[1200] = namespace("broken", size={})
    objects[1400] = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}
    whole = {"apiVersion": "v1", "items": objects, "kind": "List"}
    text = (
        CHATTER
        + {
            "list": lambda: dump_yaml(whole),
            "documents": lambda: "---\n".join(map(dump_yaml, objects)),
            "json": lambda: json.dumps(whole, indent=1),
        }[form]()
    )
    (problem,) = load_objects(text).skipped
    assert "size" in text.splitlines()[problem.line - 1]
