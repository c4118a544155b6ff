"""Text to syntax tree. Nodes are built as the parser reduces, so nothing here recurses."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from allocator.cel import advice
from allocator.cel.errors import CompileError
from allocator.cel.escapes import unquote
from allocator.cel.runtime import UInt
from allocator.cel.syntax import Kind, Node, Span

# celpy's string patterns backtrack exponentially; these are unambiguous. Numbers lose their sign, so that a lexer
# without context can read `a -1`, and that lexer in turn refuses `a inb`.
_CHANGES = r"""
%extend member: member_maybe | member_maybe_index
member_maybe: member "." "?" IDENT
member_maybe_index: member "[" "?" expr "]"

%override list_lit: "[" (element ("," element)*)? ","? "]"
%override map_lit: "{" (pair ("," pair)*)? ","? "}"
element: "?"? expr
pair: "?"? expr ":" expr

%override INT_LIT.1: /0x[0-9a-fA-F]+|[0-9]+/
%override UINT_LIT.2: /(?:0x[0-9a-fA-F]+|[0-9]+)[uU]/
%override FLOAT_LIT.3: /[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+/
%override BOOL_LIT.1: /(?:true|false)(?![_a-zA-Z0-9])/
%override NULL_LIT.1: /null(?![_a-zA-Z0-9])/
%override STRING_LIT.1: /[rR]"[^"\n\r]*"|[rR]'[^'\n\r]*'|"(?:[^"\\\n\r]|\\.)*"|'(?:[^'\\\n\r]|\\.)*'/
%override MLSTRING_LIT.2: /[rR]"{3}[\s\S]*?"{3}|[rR]'{3}[\s\S]*?'{3}/
    | /"{3}(?:[^\\]|\\.)*?"{3}|'{3}(?:[^\\]|\\.)*?'{3}/
%override BYTES_LIT.3: /[bB]/ (MLSTRING_LIT | STRING_LIT)
"""
if TYPE_CHECKING:
    from lark import Lark, Token

DEEPEST = 250
_RESERVED = frozenset(
    "as break const continue else for function if import let loop package namespace return var void while".split()  # noqa: SIM905
)
# For each macro, by its number of arguments: how many of them are variables.
_MACROS = {
    **dict.fromkeys(("all", "exists", "exists_one"), {2: 1, 3: 2}),  # noqa: RUF024
    **dict.fromkeys(("filter", "sortBy", "optMap", "optFlatMap"), {2: 1}),  # noqa: RUF024
    **dict.fromkeys(("transformList", "transformMap", "transformMapEntry"), {3: 2, 4: 2}),  # noqa: RUF024
    "existsOne": {3: 2},
    "map": {2: 1, 3: 1},
}
_parsing = Lock()


def grammar() -> str:
    """The grammar's text. celpy is located but not imported, which would be slow."""
    spec = find_spec("celpy")
    if not spec or not spec.origin:
        raise ModuleNotFoundError("selectors need the package cel-python", name="celpy")
    return Path(spec.origin).with_name("cel.lark").read_text(encoding="utf-8") + _CHANGES


def parse(text: str) -> Node:
    """The tree of an expression, or CompileError."""
    from lark import UnexpectedInput

    try:
        with _parsing:  # Lark finishes building its lexer on first use
            tree: Any = _parser().parse(text)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        raise advice.syntax(text, len(text) if ended else error.pos_in_stream or 0) from None
    assert isinstance(tree, Node)
    return tree


@cache
def _parser() -> Lark:
    from lark import Lark

    options = {"keep_all_tokens": True, "maybe_placeholders": False, "transformer": _Rules()}
    return Lark(grammar(), start="expr", parser="lalr", lexer="basic", **options)


def _extent(part: Node | Token) -> Span:
    return part.outer if isinstance(part, Node) else (part.start_pos or 0, part.end_pos or 0)


def _node(kind: Kind, name: str, parts: list[Any], mark: Token, args: list[Node] | None = None) -> Node:
    """A node that covers `parts`. Unless they are given, its arguments are the nodes among them."""
    args = [part for part in parts if isinstance(part, Node)] if args is None else args
    span = (_extent(parts[0])[0], _extent(parts[-1])[1])
    depth = 1 + max((arg.depth for arg in args), default=0)
    if depth > DEEPEST + 1:
        raise CompileError(f"the expression is nested more than {DEEPEST} levels deep", span[0])
    return Node(kind, name, args, span, span, _extent(mark), depth)


def _flat(parts: list[Any]) -> list[Any]:
    return [item for part in parts for item in (part if isinstance(part, list) else [part])]


def _widened(node: Node, parts: list[Any]) -> Node:
    node.outer = (_extent(parts[0])[0], _extent(parts[-1])[1])
    return node


def _parentheses(parts: list[Any]) -> Node:
    return _widened(parts[1], parts)


def _is_bare(node: Node, kind: Kind, name: str) -> bool:
    return node.kind == kind and node.name == name and node.outer == node.span


def _chain(parts: list[Any]) -> Node:
    left: Node = parts[0]
    operator, right = parts[1:]
    if not _is_bare(left, "logic", operator):
        return _node("logic", str(operator), parts, operator)
    left.args.append(right)
    left.span = left.outer = (left.span[0], right.outer[1])
    left.depth = max(left.depth, right.depth + 1)
    return left


def _unary(parts: list[Any]) -> Node:
    operator, operand = parts
    if (
        operand.kind == "call"
        and operand.name in ("!", "-")
        and len(operand.args) == 1
        and operand.outer == operand.span
    ):
        if operand.name != operator:
            raise CompileError(f"put parentheses around what follows `{operator}`", operand.span[0])
        return _widened(operand.args[0], parts)  # cel-go drops a doubled operator before it checks types
    node = _node("call", str(operator), parts, operator)
    if operator == "-" and _is_bare(operand, "literal", "number"):
        node.kind, node.args, node.value = "literal", [], -operand.value
    return node


def _literal(parts: list[Token]) -> Node:
    token = parts[0]
    node = _node("literal", "number" if token.type in ("INT_LIT", "FLOAT_LIT") else "", parts, token)
    if token.type == "FLOAT_LIT":
        node.value = float(token)
        if math.isinf(node.value):
            raise CompileError("this number is too large for a double", node.span[0])
    elif token.type in ("INT_LIT", "UINT_LIT"):
        digits = token.removeprefix("0x").rstrip("uU").lstrip("0")[:30] or "0"  # the checker refuses what is too large
        number = int(digits, 16 if token.startswith("0x") else 10)
        node.value = UInt(number) if token.type == "UINT_LIT" else number
    elif token.type in ("BOOL_LIT", "NULL_LIT"):
        node.value = {"true": True, "false": False}.get(token)
    else:
        node.value = unquote(str(token), node.span[0])
    return node


def _named(kind: Kind, parts: list[Any]) -> Node:
    name = parts[1] if parts[0] == "." else parts[0]
    if name in _RESERVED:
        raise CompileError(f"`{name}` is a reserved word in CEL; choose another name", _extent(name)[0])
    return _node(kind, str(name), parts, name)


def _function(parts: list[Any]) -> Node:
    call = _named("call", parts)
    if call.name != "has" or len(call.args) != 1:
        return call
    field = call.args[0]
    if field.kind != "select":
        raise CompileError(
            'has() takes a field, as in has(device.attributes["domain"].name); '
            'for a key in quotes, write "name" in device.attributes["domain"]',
            field.span[0],
        )
    call.kind, call.name, call.args, call.mark = "has", field.name, field.args, field.mark
    return call


def _method(parts: list[Any]) -> Node:
    call = _node("call", str(parts[2]), parts, parts[2])
    call.is_method = True
    receiver, *args = call.args
    if call.name == "bind" and len(args) == 3 and receiver.dotted() == "cel":
        call.kind, call.variables, call.args = "bind", (args[0],), args[1:]
    elif count := _MACROS.get(call.name, {}).get(len(args)):
        call.kind, call.variables, call.args = "loop", tuple(args[:count]), [receiver, *args[count:]]
    for variable in call.variables:
        if variable.kind != "ident" or (variable.name == "__result__" and call.kind == "loop"):
            raise CompileError(f"{call.name}() needs a plain name for its variable here, such as x", variable.span[0])
    if len({variable.name for variable in call.variables}) < len(call.variables):
        raise CompileError(f"the two variables of {call.name}() need different names", call.variables[1].span[0])
    return call


def _member(parts: list[Any]) -> list[Any]:
    """A list's element or a map's pair. A leading `?` makes the value an optional entry."""
    if parts[0] != "?":
        return parts
    return [*parts[1:-1], _node("entry", "", parts[-1:], parts[0])]


def _message(parts: list[Any]) -> Node:
    raise CompileError("unexpected `{`: selectors cannot build objects; is an operator missing?", _extent(parts[1])[0])


def _operator(build: Callable[[list[Any]], Node]) -> Callable[[list[Any]], Any]:
    """The handler of a precedence level, which passes a lone operand through."""
    return lambda parts: parts[0] if len(parts) == 1 else build(parts)


_binary = _operator(lambda parts: _node("call", str(parts[1]), parts, parts[1]))
_HANDLERS: dict[str, Callable[[list[Any]], Any]] = {
    "expr": _operator(lambda parts: _node("choice", "?:", parts, parts[1])),
    "conditionalor": _operator(_chain),
    "conditionaland": _operator(_chain),
    "relation": _binary,
    "addition": _binary,
    "multiplication": _binary,
    "unary": _operator(_unary),
    "member_dot": lambda parts: _node("select", str(parts[-1]), parts, parts[-1]),
    "member_maybe": lambda parts: _node("maybe", str(parts[-1]), parts, parts[-1]),
    "member_dot_arg": _method,
    "member_index": lambda parts: _node("call", "[]", parts, parts[1]),
    "member_maybe_index": lambda parts: _node("call", "[?]", parts, parts[1]),
    "member_object": _message,
    "literal": _literal,
    "ident": lambda parts: _named("ident", parts),
    "dot_ident": lambda parts: _named("ident", parts),
    "ident_arg": _function,
    "dot_ident_arg": lambda parts: _named("call", parts),
    "paren_expr": _parentheses,
    "list_lit": lambda parts: _node("list", "", parts, parts[0]),
    "map_lit": lambda parts: _node("map", "", parts, parts[0]),
    "element": _member,
    "pair": _member,
}


class _Rules:
    """Lark's callbacks, one for each rule. A rule without a handler hands its parts to the rule above."""

    def __getattr__(self, rule: str) -> Callable[[list[Any]], Any]:
        if rule.startswith("_") or rule.isupper():
            raise AttributeError(rule)
        handler = _HANDLERS.get(rule)
        return (lambda parts: handler(_flat(parts))) if handler else _flat
