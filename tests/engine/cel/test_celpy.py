"""celpy's interpreter as a second opinion on well-typed expressions of the core language."""

import random
import sys

import celpy
import pytest

from tests.engine.cel.support import outcome

FORMS = {
    "B": [
        *("(B && B)", "(B || B)", "!(B)", "(B ? B : B)", "(I < I)", "(I >= I)", "(I == I)", "(S != S)", "(S < S)"),
        *("(I in L)", "S.contains(S)", "S.startsWith(S)", "S.endsWith(S)", "(L == L)", "(D <= D)"),
        *("L.all(x, x < I)", "L.exists(x, x == I)", "L.exists_one(x, x > I)", 'S.matches("^a+b?$")'),
    ],
    "I": ["(I + I)", "(I - I)", "(I * I)", "(I / I)", "(I % I)", "-(I)", "size(S)", "size(L)", "(B ? I : I)", "int(D)"],
    "D": ["(D + D)", "(D * D)", "(D - D)"],
    "S": ["string(S + S)", "(B ? S : S)"],  # celpy's own sum of two strings has no contains()
    "L": ["(L + L)", "L.map(x, x * 2)", "L.filter(x, x > 0)"],
}
LEAVES = {
    "B": ["true", "false"],
    "I": ["0", "1", "2", "(-7)", "13", "9223372036854775807"],
    "D": ["0.5", "(-2.25)", "3.0"],
    "S": ['""', '"a"', "'ab'", '"\\u00e9"'],
    "L": ["[0]", "[1, 2]", "[-7, 13, 2]"],
}


def generate(rng, kind, depth):
    if not depth:
        return rng.choice(LEAVES[kind])
    form = rng.choice(FORMS[kind])
    return "".join(generate(rng, char, rng.randrange(depth)) if char in FORMS else char for char in form)


@pytest.fixture
def second_opinion():
    limit = sys.getrecursionlimit()  # celpy changes it for the whole process
    environment = celpy.Environment()

    def evaluate(text):
        try:
            return bool(environment.program(environment.compile(text)).evaluate({}))
        except celpy.CELEvalError:
            return "error"

    yield evaluate
    sys.setrecursionlimit(limit)


def test_both_agree(second_opinion):
    rng = random.Random(7)
    answers = {text: outcome(text) for text in (generate(rng, "B", 4) for _ in range(800))}
    assert [text for text, answer in answers.items() if answer != second_opinion(text)] == []
    assert set(answers.values()) == {True, False, "error"}
