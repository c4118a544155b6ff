"""What a program reads, and that nothing else can change its result."""

import random
import re

import pytest

from allocator.cel import CompileError, EvalError, Reads, compile_constraint, compile_selector, make_device
from allocator.values import Quantity
from tests.engine.cel.support import DRIVER, LISTS, selector


@pytest.mark.parametrize(
    "text",
    [
        "@A.id == 1",
        '@A["id"] == 1',
        "has(@A.id)",
        '"id" in @A',
        "@A.?id.hasValue()",
        '@A[?"id"].hasValue()',
        f'device.attributes[?"{DRIVER}"].orValue({{}}).id == 1',
        f'cel.bind(d, device, cel.bind(n, "{DRIVER}", cel.bind(a, d.attributes[n], a.id == 1 && d.driver == n)))',
    ],
)
def test_a_selector_reads_one_attribute(text):
    assert selector(text).reads == Reads(frozenset({(DRIVER, "id")}))


@pytest.mark.parametrize(
    "text",
    [
        'devices.size() == 2 && devices.all(d, d.capacity["x"].m.isInteger())',
        'devices.all(i, d, i == 0 || d.capacity["x"].m == devices[i - 1].capacity["x"].m)',
        'devices.filter(d, d.driver == "x")[0].capacity["x"].m.isInteger()',
        'devices.map(d, d.capacity["x"]).exists(c, has(c.m))',
    ],
)
def test_a_constraint_reads_one_capacity(text):
    assert compile_constraint(text, LISTS).reads == Reads(capacity=frozenset({("x", "m")}))


@pytest.mark.parametrize(
    "text", ["@A.size() > 0", '"x" in device.attributes', '@A.exists(k, k == "a")', "@A[@A.key] == 1", "@A == {}"]
)
def test_whole_maps_read_everything(text):
    assert selector(text).reads.everything


FORMS = {
    "B": [
        *("<V> == <V>", "has(<M>.a)", "<K> in <M>", "(<B> || <B>)", "(<B> && <B>)", "<M>.?b.hasValue()", "<V> == 1"),
        *("size(<M>) == 1", "<D> == <D>", "<L>.exists(d, <B>)", "<L>.all(i, d, <B>)", "cel.bind(m, <M>, <B>)"),
        *("cel.bind(d, <D>, <B>)", "size(<L>) == 1", '"x" in <D>.attributes', "<D> in <L>", "has(<D>.attributes.x)"),
        *("<M>.exists(k, v, v == 1)", 'has(<D>.capacity["x"].a)', "<L>.map(d, <M>).exists(m, <B>)", "<M> == <M>"),
    ],
    "V": ["<M>.a", "<M>[<K>]", "<M>[?<K>].orValue(0)", "optional.of(<M>).b.orValue(1)", "<L>.map(d, <V>).max()"],
    "M": ["<D>.attributes[<N>]", "m", '<D>.attributes[?"y"].orValue(<M>)', "(<B> ? <M> : <M>)", "dyn(<M>)", "[<M>][0]"],
    "D": ["d", "<L>[0]", "<L>.last().value()", "<L>[?1].optMap(d, <D>).orValue(<D>)"],
    "L": ["devices", "<L>.filter(d, <B>)", "<L>.reverse()", "<L>.sortBy(d, <V>)", "<L>.distinct()", "<L>.map(d, <D>)"],
    "K": ['"a"', '"b"', '"" + "c"', '["a", "c"][<V>]'],
    "N": ['"x"', '"y"', "<D>.driver"],
}
KEYS = [(domain, name) for domain in "xy" for name in "abc"]


def generate(rng, kind, depth):
    form = rng.choice(FORMS[kind] if depth > 0 else FORMS[kind][: 1 + (kind in "MKN")])
    return re.sub(r"<(\w)>", lambda hole: generate(rng, hole[1], rng.randint(0, max(depth - 1, 0))), form)


def answer(program, value):
    try:
        return program.evaluate(value)
    except EvalError as error:
        return error.message


def only(values, keys):
    return {key: value for key, value in values.items() if key in keys}


@pytest.mark.parametrize("constraint", [False, True])
def test_a_device_with_only_what_is_read_gives_the_same_result(constraint):
    rng, tried = random.Random(3), 0
    for _ in range(900):
        body = f'cel.bind(d, devices[0], cel.bind(m, d.attributes["y"], {generate(rng, "B", 3)}))'
        try:
            if constraint:
                program = compile_constraint(body, LISTS)
            else:
                program = compile_selector(
                    re.sub(r"devices(\[0\])?", lambda m: "device" if m[1] else "[device]", body), LISTS
                )
        except CompileError:
            continue
        reads = program.reads
        tried += not reads.everything
        for _ in range(0 if reads.everything else 8):
            whole, pruned = [], []
            for _ in range(rng.randint(1, 3)):
                attributes = {key: rng.randrange(2) for key in KEYS if rng.random() < 0.7}
                capacity = {key: Quantity(1) for key in KEYS if rng.random() < 0.5}
                whole.append(make_device("x", attributes, capacity, False))
                pruned.append(
                    make_device("x", only(attributes, reads.attributes), only(capacity, reads.capacity), False)
                )
            inputs = (whole, pruned) if constraint else (whole[0], pruned[0])
            assert answer(program, inputs[0]) == answer(program, inputs[1]), program.text
    assert tried > 200
