"""What the API server's cost estimate charges for a call, and how large it takes the result to be."""

from allocator.cel.sizes import Bound, largest, smallest, unbounded
from allocator.cel.syntax import Node
from allocator.cel.types import BYTES, CIDR, FORMAT, IP, LIST, QUANTITY, SEMVER, STRING, URL, Type

# The steps of the call itself, and the size of its result if the function gives it one.
Price = tuple[Bound, Bound | None]
NEW_LIST = 10
_CHARACTER = 0.1
_PATTERN_CHARACTER = 0.25
_ONE = Bound(1)
_EQUAL_AT_ONCE = (QUANTITY, SEMVER, IP, CIDR, URL, FORMAT)


def price(call: Node, sizes: list[Bound]) -> Price:
    """`sizes` are those of the arguments. Where their types leave several overloads open, the dearest counts."""
    found = _operator(call, sizes) or _on_text(call, sizes) or _on_lists(call, sizes)
    return found or (_ONE, None)


def sorting(size: Bound, item: Type) -> Price:
    return _new_list(size * size, 2 + _CHARACTER * (item in (STRING, BYTES) or item.is_open))


def _may_take(call: Node, position: int, *kinds: Type) -> bool:
    return any(overload.params[position].name == kind.name for overload in call.overloads for kind in kinds)


def _operator(call: Node, sizes: list[Bound]) -> Price | None:
    match call.name:
        case "==" if call.args[0].type == call.args[1].type and call.args[0].type in _EQUAL_AT_ONCE:
            return _ONE, None
        case "==" | "!=":
            return smallest(sizes) * _CHARACTER, None
        case "<" | "<=" | ">" | ">=" if _may_take(call, 0, STRING, BYTES):
            return smallest(sizes) * _CHARACTER, None
        case "in" if _may_take(call, 1, LIST):
            return sizes[1], None
        case "+" if _may_take(call, 0, STRING, BYTES, LIST):
            joined = sizes[0] + sizes[1]
            return joined * _CHARACTER if _may_take(call, 0, STRING, BYTES) else _ONE, joined
    return None


def _on_text(call: Node, sizes: list[Bound]) -> Price | None:
    text = sizes[0] if sizes else _ONE
    scan = text * _CHARACTER
    match call.name:
        case "contains":
            return scan * (sizes[1] * _CHARACTER), None
        case "startsWith" | "endsWith":
            return sizes[1] * _CHARACTER, None
        case "matches" | "find" | "findAll" if call.is_method:
            return (text + 1) * _CHARACTER * (sizes[1] * _PATTERN_CHARACTER), None if call.name == "matches" else text
        case "lowerAscii" | "upperAscii" | "substring" | "trim" | "url":
            return scan, text
        case "string" if _may_take(call, 0, BYTES):
            return scan, text
        case "bytes" if _may_take(call, 0, STRING):
            return scan, text * 4
        case "strings.quote":
            return scan, text * 2 + 2
        case "replace":
            return text * (2 * _CHARACTER), _replaced(call, sizes)
        case "split":
            return text * (2 * _CHARACTER), _written(call.args[2], text) if call.args[2:] else text
        case "format" | "quantity" | "isQuantity" | "semver" | "isSemver" | "cidr" | "isCIDR" | "isIP":
            return scan, None
        case "ip" | "ip.isCanonical" if not call.is_method:
            return scan if call.name == "ip" else text * (2 * _CHARACTER), None
        case "containsIP" | "containsCIDR":
            parsing = sizes[1] * (_CHARACTER * _may_take(call, 1, STRING))
            return parsing + (4 if call.name == "containsIP" else 7), None
        case "validate":
            return sizes[1] * _CHARACTER * 32, None
    return None


def _replaced(call: Node, sizes: list[Bound]) -> Bound:
    text, old, new = sizes[:3]
    if call.args[1].kind != "literal" or not old.most:
        return (text + 1) * new + text
    return text if new.most <= old.most else text * (1 / old.most) * new


def _on_lists(call: Node, sizes: list[Bound]) -> Price | None:
    size = sizes[0] if sizes else _ONE
    item = call.args[0].type.params[0] if call.args and call.args[0].type.params else None
    match call.name:
        case "isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf":
            # Here the server forgets the length of the strings in a list, even in a literal one.
            return size * (unbounded(call) if item in (STRING, BYTES) else 1 if item else _CHARACTER), None
        case "join":
            joined = size * (unbounded(call) if item else 0) + size * largest(sizes[1:])
            return joined * _CHARACTER, joined
        case "sets.contains" | "sets.intersects" | "sets.equivalent":
            return size * sizes[1] * (2 if call.name == "sets.equivalent" else 1) + 1, None
        case "includes":
            return Bound(48), None
        case "lists.range":
            return _new_list(_written(call.args[0], unbounded(call)))
        case "slice":
            end, start = _written(call.args[2], size), _written(call.args[1], Bound(0))
            return _new_list(Bound(end.most - start.most, end.culprit) if end.most >= start.most else unbounded(call))
        case "reverse":
            return _new_list(size)
        case "flatten":
            return _new_list(size, _written(call.args[1], unbounded(call)) if call.args[1:] else 1)
        case "distinct":
            return _new_list(size * size, 2)
        case "sort":
            return sorting(size, item or STRING)
    return None


def _new_list(size: Bound, per_item: Bound | float = 1) -> Price:
    return size * per_item + 1 + NEW_LIST, size


def _written(node: Node, otherwise: Bound) -> Bound:
    """A count that is given as a literal."""
    return Bound(node.value) if node.kind == "literal" and type(node.value) is int and node.value >= 0 else otherwise
