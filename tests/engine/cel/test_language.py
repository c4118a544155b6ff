"""The language and its libraries."""

from pathlib import Path

import pytest

from allocator.cel import Dialect, EvalError, compile_constraint, literal, make_device
from allocator.values import Quantity, Semver
from tests.engine.cel.support import DEVICE, DRIVER, outcome, selector


def test_agrees_with_a_real_api_server():
    lines = Path(__file__).with_name("answers.txt").read_text(encoding="utf-8").splitlines()
    rows = [line.split(None, 2) for line in lines if not line.startswith("#")]
    wrong = [
        text
        for admitted, answer, text in rows
        if (outcome(text, dialect=Dialect(34, consumable_capacity=False)) == "invalid") != (admitted == "refused")
        or answer not in ("-", str(outcome(text)).lower())
    ]
    assert len(rows) > 600
    assert wrong == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[3, 1, 2].sort() == [1, 2, 3]", True),
        ('["bb", "a"].sortBy(x, x.size()) == ["a", "bb"]', True),
        ("[dyn(1), dyn(2.0)].sort().size() == 2", "error"),
        ("[[1]].sortBy(x, x).size() == 1", "invalid"),
        ("[[[1]], [[2]]].flatten(2) == [1, 2]", True),
        ("[[1]].flatten(-1) == []", "error"),
        ("[1].flatten() == [1]", "invalid"),
        ("[dyn(1), dyn(1.0), dyn(true)].distinct().size() == 2", True),
        ("[1, 2].slice(1, 3) == [2]", "error"),
        ("lists.range(-1) == []", True),
        ("lists.range(49).includes(47)", True),
        ("lists.range(49).includes(48)", "error"),
        ('@A.cc.includes("9.0.0")', False),
        ("has(device.attributes.nope)", True),
        ('"nope" in device.attributes', False),
        ('device.attributes[?"nope"].hasValue()', True),
        ("cel.bind(x, 1, cel.bind(x, x + 1, x == 2) && x == 1)", True),
        ("cel.bind(x, @A.nope, x == 1 || true)", True),
        ("cel.bind(x, @A.nope, x == 1)", "error"),
        ("[1].all(device, device == 1)", True),
        ("cel.bind(m, @C.?memory, m.value().isInteger())", "error"),
    ],
)
def test_what_an_admission_policy_cannot_show(text, expected):
    assert outcome(text) == expected


@pytest.mark.parametrize(
    ("text", "dialect", "expected"),
    [
        ("[1].reverse() == [1]", Dialect(34), "invalid"),
        ("[1].sortBy(x, x) == [1]", Dialect(34), "invalid"),
        ("[1].reverse() == [1]", Dialect(34, stored=True), True),
        ("[1].reverse() == [1]", Dialect(35), True),
        ("@A.index.includes(3)", Dialect(36), "invalid"),
        ("@A.index.includes(3)", Dialect(36, stored=True), True),
        ("@A.index.includes(3)", Dialect(35, list_attributes=True, stored=True), "invalid"),
        ("device.allowMultipleAllocations", Dialect(consumable_capacity=False), "invalid"),
        ("device.allowMultipleAllocations", Dialect(consumable_capacity=False, stored=True), False),
        ("@A.numas.all(n, n < 2)", Dialect(36, stored=True), "invalid"),
        ("@A.numas.all(n, n < 2)", Dialect(37, stored=True), True),
        ("dyn(true)", Dialect(), "invalid"),
        ("dyn(true)", Dialect(list_attributes=True), True),
    ],
)
def test_versions_and_gates(text, dialect, expected):
    assert outcome(text, dialect=dialect) == expected


@pytest.mark.parametrize(
    ("text", "message", "key"),
    [
        ("@A.nope == 1", "no such key: nope", "nope"),
        ('cel.bind(a, @A, a["nope"] == 1 && a.other)', "no such key: nope", "nope"),
        ("@A.cc > 3", "no such overload: _>_", None),
        ("@A.type.major() == 1", "no such overload: major(string)", None),
        ("@A.numas[2] == 1", "index out of bounds: 2", None),
        ('@A.cc in ["9.0.0"] || true', "internal error: runtime error: hash of unhashable type cel.Semver", None),
    ],
)
def test_errors_use_the_schedulers_words(text, message, key):
    with pytest.raises(EvalError) as raised:
        selector(text).evaluate(DEVICE)
    assert (raised.value.message, raised.value.missing_key) == (message, key)


def cells(*places):
    return [make_device("x", {("x", "row"): row, ("x", "col"): col}, {}, False) for row, col in places]


def test_a_constraint_finds_a_square_block():
    program = compile_constraint(
        """devices.all(a, devices.filter(b, a != b && cel.bind(p, a.attributes["x"], cel.bind(q, b.attributes["x"],
           (p.row - q.row) * (p.row - q.row) + (p.col - q.col) * (p.col - q.col) == 1))).size() >= 2)""",
        Dialect(),
    )
    assert program.evaluate(cells((0, 0), (0, 1), (1, 0), (1, 1)))
    assert not program.evaluate(cells((0, 0), (0, 1), (0, 2), (1, 1)))


def test_devices_compare_field_by_field():
    program = compile_constraint("devices[0] == devices[1]", Dialect())
    assert program.evaluate(cells((0, 1), (0, 1)))
    assert not program.evaluate(cells((0, 1), (0, True)))


@pytest.mark.parametrize("value", [-5, True, "a\"b'c\\\n\x01é\U000e0001", Semver.parse("1.2.3-rc.1"), (1, 2), ("a",)])
@pytest.mark.parametrize("like", ["", "x == 'y'"])
def test_a_literal_reads_back_as_its_value(value, like):
    device = make_device(DRIVER, {(DRIVER, "v"): value}, {}, False)
    assert outcome(f"@A.v == {literal(value, like)}", device) is True


def test_a_literal_follows_the_quote_style():
    assert literal(Quantity.parse("80Gi"), "a == 'b'") == "quantity('80Gi')"
    assert literal("A100") == '"A100"'
