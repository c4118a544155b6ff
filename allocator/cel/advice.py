"""Compile errors in words that say what to do."""

import re
from collections.abc import Iterable, Sequence

from allocator.cel.errors import CompileError
from allocator.cel.syntax import Node
from allocator.cel.types import ANY, BOOL, DEVICE, MAP, NUMBERS, OPTIONAL, QUANTITY, SEMVER, STRING, Type
from allocator.values.prose import did_you_mean

_CURLY = "\u201c\u201d\u2018\u2019\u201e"
_INSTEAD = {
    "=": "compare with ==",
    "and": "write && instead",
    "&": "write && instead",
    "or": "write || instead",
    "|": "write || instead",
    "not": "negate with !, as in !(x in [1, 2])",
    "is": "compare with ==",
    "contains": 'write it as a method: text.contains("part")',
    "matches": 'write it as a method: text.matches("pattern")',
    "if": "write condition ? this : that",
    "#": "a comment starts with //",
    "`": "put strings in \" or '",
    ";": "join conditions with &&",
}
_NAMES = {
    "True": "write true",
    "False": "write false",
    "None": "write null",
    "not": "negate with !",
    "math": "Kubernetes does not enable the math extension; use [a, b].max() or [a, b].min()",
    "base64": "Kubernetes does not enable the encoder extension",
}
_FUNCTIONS = {
    "len": "use size()",
    "length": "use size()",
    "lower": "use lowerAscii()",
    "toLowerCase": "use lowerAscii()",
    "upper": "use upperAscii()",
    "toUpperCase": "use upperAscii()",
    "str": "use string()",
    "not": "negate with !",
    "has": 'write has(device.attributes["domain"].name)',
    "bind": "write cel.bind(name, value, expression)",
    "existsOne": "with one variable, write exists_one(x, condition)",
    **{macro: f"write list.{macro}(x, expression)" for macro in ("all", "exists", "exists_one", "map", "filter")},
}
_EXAMPLES = {QUANTITY: 'quantity("40Gi")', SEMVER: 'semver("1.2.0")'}
_ORDERINGS = ("<", "<=", ">", ">=")
_BY_DOMAIN = 'device.attributes["domain"].name'
_FOR_CONDITIONS = {
    f"name the domain and then the attribute, as in {_BY_DOMAIN}": "name one of the map's keys",
    _BY_DOMAIN: "object.spec.nodeName",
    'device.attributes["domain"]': "object.metadata.labels",
    'device.driver == "gpu.example.com"': 'object.metadata.namespace == "ml"',
    "selectors cannot": "conditions cannot",
}


def _error(problem: str, remedy: str | None, offset: int) -> CompileError:
    return CompileError(f"{problem}; {remedy}" if remedy else problem, offset)


def _meant(name: str, known: Iterable[str]) -> str:
    return did_you_mean(name, known).removeprefix("; ")


def syntax(text: str, offset: int) -> CompileError:
    """The parser could not go on at `offset`."""
    found = re.match(r"\w+|&&|\|\||[=!<>]=|.", text[offset:], re.DOTALL)
    if not found:
        return _unfinished(text)
    word, before = found[0][:40], text[:offset].rstrip()
    remedy = _INSTEAD.get(word.lower())
    if word in _CURLY:
        return _error(f"{word} is a curly quote", "use straight quotes (\" or ')", offset)
    if word in "\"'":
        return _error("this string is not closed", f"add {word} before the end of the line", offset)
    if not word.isprintable():
        return _error(f"unexpected invisible character U+{ord(word[0]):04X}", "retype it", offset)
    if before.endswith("."):
        remedy = f'a name follows the dot; write other keys as ["{word}"]'
    elif re.search(r"\bnot\Z", before[-4:]):
        remedy = _INSTEAD["not"]
    elif text[offset - 1 : offset].isdigit() and re.fullmatch(r"[KMGTPE]i?B?|[km]", word):
        remedy = f"write an amount as {_EXAMPLES[QUANTITY]}"
    elif re.match(r"\.[0-9]", text[offset:]):
        remedy = f"write a version as {_EXAMPLES[SEMVER]}"
    return _error(f"unexpected `{word}`", remedy, offset)


def _unfinished(text: str) -> CompileError:
    code = re.sub(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|//.*""", lambda found: " " * len(found[0]), text)
    if not text.strip():
        return _error("the expression is empty", 'write a condition such as device.driver == "gpu.example.com"', 0)
    opened = []
    for offset, char in enumerate(code):
        if char in "([{":
            opened.append(offset)
        elif char in ")]}" and opened:
            opened.pop()
    if opened:
        return _error(f"this `{text[opened[-1]]}` is never closed", None, opened[-1])
    return _error("the expression ends too early", "complete it or remove the last operator", len(text.rstrip()))


def unknown_name(node: Node, scope: Sequence[str]) -> CompileError:
    remedy = _NAMES.get(node.name) or _meant(node.name, scope)
    if node.name in ("driver", "attributes", "capacity") and "device" in scope:
        remedy = f"write device.{node.name}"
    elif node.name in ("pod", "self", "spec", "metadata") and "object" in scope:
        remedy = "the pod is `object`, as in object.spec.nodeName"
    fallback = f"the variables here are: {', '.join(scope)}. Text goes in quotes"
    return _error(f"unknown name `{node.name}`", remedy or fallback, node.span[0])


def unknown_function(node: Node, known: Iterable[str]) -> CompileError:
    remedy = _FUNCTIONS.get(node.name) or _meant(node.name, known)
    return _error(f"unknown function `{node.name}`", remedy, node.mark[0])


def unknown_field(node: Node, owner: Type) -> CompileError:
    names = [name for name, _ in owner.fields]
    if owner == DEVICE:
        remedy = _meant(node.name, names) or f"a selector sees only {', '.join(names)}"
        return _error(f"`device.{node.name}` does not exist", remedy, node.mark[0])
    example = _EXAMPLES.get(owner)
    return _error(
        f"a value of type {owner} has no field `{node.name}`",
        f"compare it with compareTo({example})" if example else f"for a method, write {node.name}()",
        node.mark[0],
    )


def not_bool(node: Node, found: Type) -> CompileError:
    remedy = "add .orValue(false) or .hasValue()" if found.name == OPTIONAL.name else "compare it, as in x == value"
    if found.is_open:
        remedy = "add == true"
    return _error(f"this must be true or false, but its type is {found}", remedy, node.span[0])


def not_iterable(node: Node, found: Type) -> CompileError:
    remedy = "list attributes need Kubernetes 1.36 with the DRAListTypeAttributes feature gate"
    problem = f"{node.name}() works on a list or map, not on a value of type {found}"
    return _error(problem, remedy if found is ANY else None, node.mark[0])


def _signature(name: str, is_method: bool, kinds: Sequence[Type]) -> str:
    if is_method:
        return f"{kinds[0]}.{name}({', '.join(map(str, kinds[1:]))})"
    return f"{name}({', '.join(map(str, kinds))})"


def wrong_arguments(node: Node, given: Sequence[Type], forms: Sequence[tuple[bool, Sequence[Type]]]) -> CompileError:
    """No overload fits. `forms` has, for each that exists, whether it is a method and its parameters."""
    remedy = _type_remedy(node, given)
    if node.name[0].isalpha() and node.name != "in":
        problem = f"there is no {_signature(node.name, node.is_method, given)}"
        usage = [_signature(node.name, *form) for form in forms[:4]]
        return _error(problem, remedy or f"use {' or '.join(usage)}", node.mark[0])
    return _error(f"`{node.name}` cannot be applied to {' and '.join(map(str, given))}", remedy, node.mark[0])


def _type_remedy(node: Node, given: Sequence[Type]) -> str | None:
    if any(kind.name == OPTIONAL.name for kind in given):
        return "take the value out of the optional with .orValue(default)"
    for kind, example in _EXAMPLES.items():
        if kind in given and node.name in _ORDERINGS:
            return f"compare a {kind} with compareTo, as in x.compareTo({example}) {node.name} 0"
        if kind in given and node.name in ("==", "!=", "compareTo", "isGreaterThan", "isLessThan"):
            return f"both sides must be a {kind}, such as {example}"
    if QUANTITY in given and node.name in ("+", "-"):
        return "use the methods add() and sub()"
    if node.name in ("compareTo", "isGreaterThan", "isLessThan"):
        return f"it takes {' or '.join(_EXAMPLES.values())}; compare numbers and strings with < and >"
    if node.name in ("==", "!=") and any(kind.name == MAP.name for kind in given):
        return f"name the domain and then the attribute, as in {_BY_DOMAIN}"
    if node.name == "in" and given[1] is STRING:
        return 'to search in a string, write text.contains("part")'
    if node.name == "!" and given[0] is not BOOL:
        return "put the comparison in parentheses, as in !(a == b)"
    if len(given) == 2 and not node.is_method and all(kind in NUMBERS for kind in given):
        return "convert one side with int(), uint() or double()"
    return None


def for_condition(error: CompileError) -> CompileError:
    """The same error, with examples that fit a policy's condition in place of those about devices."""
    message = error.message
    for selector, condition in _FOR_CONDITIONS.items():
        message = message.replace(selector, condition)
    return CompileError(message, error.offset)
