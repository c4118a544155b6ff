"""Seeded damage to valid input: the answer is a result or a message, never a traceback."""

import json
import random

from allocator.kube import InputError, blank_secrets, dump_yaml, load_objects, read_snapshot, resolve_profile
from allocator.kube.reading.text import Unreadable
from allocator.kube.reading.yaml_block import block_documents
from allocator.kube.reading.yaml_text import YamlReader
from allocator.kube.redaction import redact
from tests.engine.kube.builders import all_samples, namespace, what_if

ODD_VALUES = [
    None,
    "",
    "x y",
    "é",
    "-1",
    0,
    -1,
    1.5,
    2**70,
    True,
    [],
    [None],
    [[]],
    ["a"],
    [{}],
    {},
    {"a": None},
    {"name": 1},
]
ODD_TEXT = [
    *" \n\t\r:-#\"'|>{}[]%\x85\0",
    "- ",
    ": ",
    "&a ",
    "*a",
    "---\n",
    "...\n",
    "? ",
    "!!int ",
    "<<: ",
    "|+\n",
    "\n  ",
]
SECRET = {"apiVersion": "v1", "kind": "Secret", "stringData": {"key": "two\nlines"}}
EVENT = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "series": {"count": 1}, "regarding": {}}


def objects():
    return [*all_samples(), namespace("ml", team="ml"), *json.loads(json.dumps([SECRET, EVENT]))]


def fields(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from fields(item)


def damaged_object(chance, texts):
    obj = json.loads(chance.choice(texts))
    for _ in range(chance.randint(1, 3)):
        places = list(fields(obj))
        (holder, key), (other, other_key) = chance.choice(places), chance.choice(places)
        value = json.loads(json.dumps(chance.choice([*ODD_VALUES, *[other[other_key]] * 6])))
        moved = isinstance(holder, dict) and isinstance(other_key, str) and chance.random() < 0.3
        holder[other_key if moved else key] = value
    return obj


def damaged_text(chance, texts):
    lines = "---\n".join(chance.sample(texts, 2)).splitlines(keepends=True)
    for _ in range(chance.randint(1, 2)):
        index = chance.randrange(len(lines))
        line = lines[index]
        at = chance.choice([0, len(line) - len(line.lstrip()), line.find(":") + 2, len(line) - 1])
        lines[index] = chance.choice(
            [line[:at] + chance.choice(ODD_TEXT) + line[at:]] * 3 + [line[1:], "", chance.choice(lines)]
        )
    return "".join(lines)


def specs(objects):
    """Without the claims' configuration, whose parameters redaction changes."""
    claims = [(each.key, each.spec.devices.requests, each.spec.devices.constraints) for each in objects.claims]
    return claims + [(each.key, each.spec) for each in (*objects.slices, *objects.pods)]


def accepted(source, chance):
    """Whether the what-if is valid, having read the source in every way."""
    result = what_if(source, chance.choice(["1.34", "1.35", "1.36"]))
    assert all(error.message for error in result.errors)
    try:
        loaded, snapshot = load_objects(source), read_snapshot(source)
    except InputError as error:
        assert str(error)
    else:
        resolve_profile(loaded, None, None)
        again = load_objects(json.loads(json.dumps(snapshot.objects)))
        assert specs(again) == specs(loaded)
        assert again.raw == {key: redact(raw) for key, raw in loaded.raw.items()}
    return not result.errors


def test_damaged_objects(seed=1, rounds=1500):
    chance, texts = random.Random(seed), [json.dumps(each) for each in objects()]
    assert {accepted([damaged_object(chance, texts)], chance) for _ in range(rounds)} == {True, False}


def test_damaged_text(seed=2, rounds=400):
    chance, outcomes = random.Random(seed), set()
    forms = [[write(each) for each in objects()] for write in (dump_yaml, lambda obj: json.dumps(obj, indent=1) + "\n")]
    for _ in range(rounds):
        text = damaged_text(chance, chance.choice(forms))
        outcomes.add(accepted(text, chance))
        assert blank_secrets(text).count("\n") == text.count("\n")
    assert outcomes == {True, False}


def test_the_short_cut_agrees_with_the_full_reader(seed=3, rounds=1500):
    chance, texts, taken = random.Random(seed), [dump_yaml(each) for each in objects()], 0
    for _ in range(rounds):
        data = damaged_text(chance, texts).encode()
        if (quick := block_documents(data)) is not None:
            taken += 1
            try:
                full = [document for document in YamlReader(data).documents() if document[1] is not None]
            except Unreadable as error:
                full = error
            assert repr(quick) == repr(full), data
    assert taken > rounds / 10
