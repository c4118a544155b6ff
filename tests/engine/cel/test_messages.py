"""Compile errors say what is wrong, where, and what to do."""

import pytest

from allocator.cel import CompileError, Dialect
from tests.engine.cel.support import expand, selector


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("@A.type == \u201cgpu\u201d", "\u201cgpu", "curly quote; use straight quotes"),
        ('device.driver = "x"', '= "x"', "compare with =="),
        ("true and false", "and", "write && instead"),
        ("@A.index not in [1]", "not", "negate with !"),
        ("not @A.ecc", "device", "negate with !"),
        ("@A.ecc == True", "True", "write true"),
        ("@A.type == gpu", "gpu", "Text goes in quotes"),
        ('@A.type == "gpu', '"gpu', "not closed"),
        ("(true && (false)", "(true", "never closed"),
        ("true &&", "", "ends too early"),
        (" ", " ", "empty"),
        ("true\u00a0&& true", "\u00a0", "U+00A0"),
        ("@C.memory > 40Gi", "Gi", 'quantity("40Gi")'),
        ("@A.cc == 9.0.0", ".0", 'semver("1.2.0")'),
        ('@C.memory >= quantity("1")', ">=", 'x.compareTo(quantity("40Gi")) >= 0'),
        ('@A.cc > semver("1.0.0")', ">", "compareTo(semver("),
        ('@C.memory == "80Gi"', "==", "both sides must be a quantity"),
        ('device.name == "a"', "name", "`device.name` does not exist; a selector sees only driver, attributes"),
        ('device.attribute["a"].b', "attribute", "did you mean `attributes`?"),
        ('devices.driver == "a"', "devices", "did you mean `device`?"),
        ('device.attributes["a/b"] == "c"', "==", 'device.attributes["domain"].name'),
        ("@A.numas.includes(1)", "includes", "1.36 with the DRAListTypeAttributes"),
        ("@A.numas.all(n, n > 0)", "all", "DRAListTypeAttributes"),
        ('@A.type.startswith("g")', "startswith", "did you mean `startsWith`?"),
        ("@A.type.contains(1)", "contains", "use string.contains(string)"),
        ("math.greatest(1, 2) == 2", "math", "[a, b].max()"),
        ('has(@A["type"])', "device", '"name" in device.attributes'),
        ('@A.type.matches("\\d")', "\\d", "double the backslash"),
        ('@A.type.matches("*100")', '"*100', ".* stands for any text"),
        ('@A.index in [1, "a"]', '"a"', "same type, not int and string"),
        ('@A.?type == "gpu"', "==", ".orValue(default)"),
        ("device.driver", "device", "must be true or false, but its type is string"),
        ('duration("1d") > duration("1h")', "duration", "cannot convert"),
    ],
)
def test_message(text, place, words):
    with pytest.raises(CompileError) as raised:
        selector(text, Dialect())
    rest = expand(text)[raised.value.offset :]
    assert words in raised.value.message
    assert rest.startswith(place) if place else not rest
