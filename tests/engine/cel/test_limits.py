"""No input hangs, exhausts memory or raises anything but CompileError and EvalError."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from allocator.cel import CompileError, Dialect, EvalError, make_device
from tests.engine.cel.support import DEVICE, DRIVER, outcome, selector

STORED = Dialect(list_attributes=True, stored=True)


def doubled(start, step, times, end):
    """Binds x to `start`, then again and again to `step`."""
    return f"cel.bind(x, {start}, " + f"cel.bind(x, {step}, " * times + end + ")" * (times + 1)


@pytest.mark.parametrize(
    "text",
    [
        "lists.range(9223372036854775807).size() > 0 || true",
        "lists.range(2000).all(a, lists.range(a).size() == a)",
        doubled("@A.model", "x + x", 60, "x.size() > 0"),
        doubled("@A.numas", "x + x", 60, "x.size() > 0"),
        doubled("@A.model", 'x.replace("", x)', 9, "x.size() > 0"),
        doubled("dyn(@A.numas)", "dyn([x, x])", 60, "x == x"),
        doubled("dyn(@A.numas)", "dyn([x, x])", 60, "x.flatten(99).size() > 0"),
        "lists.range(9000).distinct().size() > 0",
    ],
    ids=range(8),
)
def test_the_budget_ends_runaway_work(text):
    with pytest.raises(EvalError, match="cost limit exceeded"):
        selector(text, STORED).evaluate(DEVICE)


def test_only_new_expressions_get_a_cost_estimate():
    text = "@A.exists(a, @A.exists(b, @A.exists(c, @A.exists(d, a + b != c + d))))"
    with pytest.raises(CompileError, match="too complex, exceeds cost limit"):
        selector(text)
    assert outcome(text, dialect=STORED) is True


@pytest.mark.parametrize(
    "text",
    [
        'device.attributes.exists(d, device.attributes[d].exists(k, k.matches("^pcie")))',
        "@A.numas.all(a, @A.numas.exists(b, a == b))",
        "[[0, 1], [2, 3]].exists(p, p.all(a, p.all(b, p.all(c, a + b + c < 4))))",
        " || ".join(f"device.driver == 'd{n}'" for n in range(350)) + " || true",
        "(" * 240 + "true" + ")" * 240,
        "@A.index" + " + 1" * 240 + " == 243",
        "@A.ecc && (" * 200 + "true" + ")" * 200,
        doubled("@A.index", "x + 1", 200, "x == 203"),
    ],
    ids=range(8),
)
def test_large_but_legal_expressions_work(text):
    program = selector(text)
    assert program.evaluate(DEVICE)
    assert all(clause.program.evaluate(DEVICE) for clause in program.clauses)


@pytest.mark.parametrize(
    "text",
    [
        "1" + "+1" * 4000 + " > 0",
        "[" * 4000 + "]" * 4000,
        "device" + ".a" * 4000,
        '"' + "\\" * 9001,
        '"""' + "\\\\" * 4000,
        "9" * 9000 + " > 0",
        "true" + " " * 10240,
        '"\ud800" == ""',
        doubled("1", "{x: x}", 60, "x == x"),
    ],
    ids=range(9),
)
def test_absurd_expressions_are_refused(text):
    assert outcome(text, dialect=STORED) == "invalid"


def test_mangled_expressions_raise_only_the_two_errors():
    lines = Path(__file__).with_name("answers.txt").read_text(encoding="utf-8").splitlines()[2:]
    samples = [re.findall(r'"[^"]*"|@?\w+|\S', line.split(None, 2)[2]) for line in lines]
    rng, seen = random.Random(1), set()
    for _ in range(4000):
        tokens = rng.choice(samples).copy()
        tokens[rng.randrange(len(tokens))] = rng.choice(rng.choice(samples))
        seen.add(outcome("".join(tokens)))
    assert seen == {True, False, "error", "invalid"}


def test_threads_share_a_program():
    program = selector("cel.bind(i, @A.index, lists.range(300).map(n, n + i).sum() == 44850 + 300 * i && i % 2 == 0)")
    devices = [make_device(DRIVER, {(DRIVER, "index"): index}, {}, False) for index in range(300)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(program.evaluate, devices)) == [index % 2 == 0 for index in range(300)]
