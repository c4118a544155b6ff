"""Clauses, references, comparisons and rewrites."""

import itertools
import random
import re

import pytest

from allocator.cel import Dialect, compile_constraint, make_device
from allocator.values import Quantity, Semver
from tests.engine.cel.support import DEVICE, DRIVER, expand, result, selector


def test_clauses_run_alone_inside_their_bindings():
    program = selector('(@A.ecc && true) && cel.bind(g, @A, g.index == 4 && (g.nope || g.type == "x")) // why')
    texts = [expand("@A.ecc"), "true", "g.index == 4", 'g.nope || g.type == "x"']
    assert [clause.text for clause in program.clauses] == texts
    assert [program.text[clause.start : clause.end] for clause in program.clauses] == texts
    assert [result(clause.program) for clause in program.clauses] == [True, True, False, "error"]


@pytest.mark.parametrize(
    ("text", "remainders"),
    [
        ("true || false", [None]),
        ("cel.bind(x, 1, x == 1)", [None]),
        ("1 == 1 && (2 == 2) && 3 == 3", ["(2 == 2) && 3 == 3", "1 == 1 && 3 == 3", "1 == 1 && (2 == 2)"]),
        ("true && cel.bind(x, 1, x == 1)", ["cel.bind(x, 1, x == 1)", "true"]),
        ("cel.bind(x, 1, x > 0 && // both\n x < 2)", ["cel.bind(x, 1, x < 2)", "cel.bind(x, 1, x > 0)"]),
    ],
)
def test_without(text, remainders):
    program = selector(text)
    assert [program.without(clause) for clause in program.clauses] == remainders


def test_references_point_into_the_text():
    program = selector(
        "cel.bind(g, device.attributes['d'], has(g.a) && g['b'] == 1) && device.capacity.e.c.isInteger()"
    )

    def at(span):
        return span and program.text[slice(*span)]

    assert [
        (
            found.kind,
            found.domain,
            at((found.start, found.end)),
            at(found.domain_span),
            at(found.name_span),
            found.required,
        )
        for found in program.references
    ] == [
        ("attribute", "d", "has(g.a)", "'d'", "a", False),
        ("attribute", "d", "g['b']", "'d'", "'b'", True),
        ("capacity", "e", "device.capacity.e.c", None, "c", True),
    ]


@pytest.mark.parametrize(
    ("text", "name", "operator", "value", "written"),
    [
        ("device.driver == 'x'", None, "==", "x", "'x'"),
        ("true || !(-3 < @A.index)", "index", ">", -3, "-3"),
        ("@A.index in [1, 2]", "index", "in", (1, 2), "[1, 2]"),
        ("1 in @A.numas", "numas", "includes", 1, "1"),
        ('@A.?type.orValue("").startsWith("g")', "type", "startsWith", "g", '"g"'),
        ('cel.bind(t, @A.type, cel.bind(w, "gpu", t != w))', "type", "!=", "gpu", '"gpu"'),
        ('@C.memory.compareTo(quantity("1Gi")) >= 0', "memory", ">=", Quantity.parse("1Gi"), 'quantity("1Gi")'),
        ('0 < quantity("1").compareTo(@C.memory)', "memory", "<", Quantity.parse("1"), 'quantity("1")'),
        ('@A.cc.compareTo(semver("8.0.0")) != -1', "cc", ">=", Semver.parse("8.0.0"), 'semver("8.0.0")'),
        ('@A.cc.isLessThan(semver("8.0.0"))', "cc", "<", Semver.parse("8.0.0"), 'semver("8.0.0")'),
    ],
)
def test_comparisons_are_normalised(text, name, operator, value, written):
    program = selector(text)
    (found,) = program.comparisons
    assert (found.reference and found.reference.name, found.operator, found.value) == (name, operator, value)
    assert program.text[slice(*found.value_span)] == written


@pytest.mark.parametrize(
    "text", ["@A.index + 1 == 4", '@A.type.lowerAscii() == "a"', "@A.a == @A.b", "has(@A.a) == true"]
)
def test_a_derived_value_is_no_comparison(text):
    assert selector(text).comparisons == ()


@pytest.mark.parametrize(
    ("text", "guarded"),
    [
        ("@A.x == 1", "has(@A.x) && @A.x == 1"),
        ("!@A.x && true", "has(@A.x) && !@A.x && true"),
        ("@A.x == 1 || @A.ecc", "(has(@A.x) && @A.x == 1) || @A.ecc"),
        ("cel.bind(g, @A, cel.bind(v, g.x, v > 1))", "cel.bind(g, @A, cel.bind(v, g.x, has(g.x) && v > 1))"),
        ("!(@A.x && @A.ecc)", "!((!(has(@A.x)) || @A.x) && @A.ecc)"),
        ("@C.x.isInteger()", "has(@C.x) && @C.x.isInteger()"),
        ("has(@A.x) && @A.x == 1", None),
        ("@A.y == 1", None),
    ],
)
def test_guarded(text, guarded):
    assert selector(text).guarded(DRIVER, "x") == (guarded and expand(guarded))


def test_a_name_that_is_no_identifier_is_guarded_with_in():
    assert selector("device.attributes['d']['in'] == 1").guarded("d", "in").startswith("'in' in device.attributes['d']")


def test_a_constraint_is_guarded_for_all_its_devices():
    text = 'devices.map(g, g.attributes["d"].id).max() == 3'
    expected = f'devices.all(d, has(d.attributes["d"].id)) && {text}'
    assert compile_constraint(text, Dialect()).guarded("d", "id") == expected


def test_guards_turn_errors_into_false_and_change_nothing_else():
    atoms = ["g.x == 1", "v != 1", "g.y == 1", "!(g.x > 0)", "[1].exists(n, n == g.x)", "g.?x.value() == 0"]
    forms = ["(# && #)", "(# || #)", "!(#)", "(g.y == 0 ? # : #)", "[0, 1].all(n, #)", "cel.bind(w, v, #)"]
    rng = random.Random(5)

    def generate(depth):
        return re.sub("#", lambda _: generate(rng.randrange(depth)), rng.choice(forms)) if depth else rng.choice(atoms)

    devices = [
        make_device(DRIVER, {(DRIVER, "y"): y} | ({} if x is None else {(DRIVER, "x"): x}), {}, False)
        for x, y in itertools.product((None, 0, 1), (0, 1))
    ]
    for _ in range(200):
        program = selector(f"cel.bind(g, @A, cel.bind(v, g.x, {generate(3)}))")
        guarded = selector(program.guarded(DRIVER, "x") or program.text)
        expected = [result(program, device) is True for device in devices]
        assert [result(guarded, device) for device in devices] == expected, program.text
    assert result(selector(selector("@A.x == 1 || @A.ecc").guarded(DRIVER, "x")), DEVICE) is True
