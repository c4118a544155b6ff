"""The API server's worst-case cost of a selector. Work on a value of unknown size costs more than any limit."""

from dataclasses import replace

from allocator.cel.prices import NEW_LIST, price, sorting
from allocator.cel.runtime import TypeValue
from allocator.cel.sizes import KEY, VALUE, Bound, Extent, either, largest, size_of, unbounded
from allocator.cel.syntax import Node
from allocator.cel.types import DEVICE, LIST, MAP, OPTIONAL

Estimate = tuple[Bound, Extent]
NEW_MAP = 30
# What a macro's expansion adds to its condition and body: once, and on each turn.
OVERHEAD = {
    "all": (1, 3),
    "exists": (1, 4),
    **dict.fromkeys(("exists_one", "existsOne"), (2, 2)),
    **dict.fromkeys(("map", "transformList", "sortBy"), (NEW_LIST + 1, NEW_LIST + 2)),
    "filter": (NEW_LIST + 1, NEW_LIST + 3),
    "transformMap": (NEW_MAP + 1, 3),
    "transformMapEntry": (NEW_MAP + 1, 2),
}


def estimate(tree: Node) -> Bound:
    """The cost of a checked tree."""
    return _Estimator().visit(tree)[0]


class _Estimator:
    def __init__(self) -> None:
        self._variables: dict[int, Extent] = {}

    def visit(self, node: Node) -> Estimate:
        costs: list[Bound] = []
        parts: list[Extent] = []
        for arg in node.args:
            cost, part = self.visit(arg)
            if not parts:
                self._declare(node, part)
            costs.append(cost)
            parts.append(part)
        if node.kind == "choice":
            return costs[0] + largest(costs[1:]), either(largest(part.size for part in parts[1:]), *parts[1:])
        if node.kind == "loop":
            return _loop(node, costs, parts)
        own, extent = _call(node, parts) if node.kind == "call" else self._plain(node, parts)
        return sum(costs, Bound(0)) + own, extent

    def _declare(self, node: Node, source: Extent) -> None:
        """Note what is known of the variables of a binding or a loop."""
        known = [source]
        if node.name in ("optMap", "optFlatMap"):
            known = [Extent(unbounded(node.args[0]))]
        elif node.kind == "loop":
            keys, items = (
                Extent(size or unbounded(variable), (*source.route, step))
                for variable, size, step in (
                    (node.variables[0], source.keys, KEY),
                    (node.variables[-1], source.items, VALUE),
                )
            )
            known = [items] if node.args[0].type.name == LIST.name and not node.variables[1:] else [keys, items]
        self._variables.update(zip((variable.slot for variable in node.variables), known, strict=False))

    def _plain(self, node: Node, parts: list[Extent]) -> Estimate:
        sizes = [part.size for part in parts]
        match node.kind:
            case "literal" if isinstance(node.value, TypeValue):
                return Bound(1), Extent(unbounded(node))
            case "literal":
                return Bound(0), Extent(Bound(len(node.value) if isinstance(node.value, str | bytes) else 1))
            case "ident":
                known = self._variables.get(node.slot) or Extent(Bound(0), (node.name,))
                return Bound(1), replace(known, size=size_of(node, known.route, known.size))
            case "select":
                route = (*parts[0].route, node.name) if parts[0].route else ()
                return Bound(node.args[0].type.name in (MAP.name, DEVICE.name)), Extent(size_of(node, route), route)
            case "list":
                return Bound(NEW_LIST), Extent(Bound(len(sizes)), (), largest(sizes), largest(sizes))
            case "map":
                return Bound(NEW_MAP), Extent(Bound(len(sizes) // 2), (), largest(sizes[::2]), largest(sizes[1::2]))
            case "bind":
                return Bound(NEW_LIST), replace(parts[1], route=())
            case "entry":
                return Bound(0), parts[0]
        return Bound(node.kind == "maybe"), Extent(size_of(node))


def _call(node: Node, parts: list[Extent]) -> Estimate:
    if node.name == "dyn":
        return Bound(1), replace(parts[0], route=())
    if node.name == "[]" and node.args[0].type.name != OPTIONAL.name:
        route = (*parts[0].route, VALUE)
        return Bound(1), Extent(parts[0].items or size_of(node, route), route)
    cost, size = price(node, [part.size for part in parts])
    return cost, either(size, *parts) if size and node.name == "+" else Extent(size or size_of(node))


def _loop(node: Node, costs: list[Bound], parts: list[Extent]) -> Estimate:
    if node.name in ("optMap", "optFlatMap"):
        return costs[0] * 2 + costs[1] + (NEW_LIST + 2 + (node.name == "optMap")), Extent(size_of(node))
    source, (once, each) = parts[0], OVERHEAD[node.name]
    cost = costs[0] + source.size * sum(costs[1:], Bound(each)) + once
    match node.name:
        case "sortBy":
            work, size = sorting(source.size, node.args[1].type)
            return cost + work + (NEW_LIST + 2), Extent(size or source.size)
        case "map" | "transformList":
            items = parts[-1].size
        case "filter":
            is_list = node.args[0].type.name == LIST.name
            variable = replace(node.variables[0], type=node.type.params[0])
            items = size_of(variable, (*source.route, KEY), source.items if is_list else source.keys)
        case _:
            return cost, Extent(source.size if node.type.name == MAP.name else Bound(1))
    return cost, Extent(source.size, (), items, items)
