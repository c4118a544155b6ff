"""Refuses runaway loops.

The units and the sizes of a device's parts are Kubernetes'. A value whose size Kubernetes cannot bound is taken to be
as long as an attribute can be, so this errs toward accepting. The API server's stricter figure is in `estimate`.
"""

from collections.abc import Sized

from allocator.cel.errors import CompileError
from allocator.cel.estimate import NEW_MAP, OVERHEAD, estimate
from allocator.cel.prices import NEW_LIST
from allocator.cel.runtime import STEP_BUDGET
from allocator.cel.syntax import Node
from allocator.cel.types import LIST, MAP

_ENTRIES = 32  # attributes and capacities of one device
_LENGTH = 64  # characters or items of one attribute
_PER_TURN = {name: each for name, (_, each) in OVERHEAD.items()} | {"sortBy": 3, "transformMapEntry": 3}
_TO_BUILD = {"list": NEW_LIST, "map": NEW_MAP, "call": 1, "ident": 1, "select": 1, "maybe": 1}
_LINEAR = ("isSorted", "sum", "min", "max", "reverse", "flatten", "includes")
_QUADRATIC = ("distinct", "sort", "sortBy")


def check_cost(tree: Node) -> None:
    """Raise CompileError if the expression could take more steps than the limit."""
    if _Estimator().visit(tree) > STEP_BUDGET and estimate(tree).most > STEP_BUDGET:
        loop = next((node for node in tree.walk() if node.kind == "loop"), tree)
        message = "too complex, exceeds cost limit: in the worst case it takes over 1,000,000 steps; nest fewer loops"
        raise CompileError(message, loop.mark[0])


class _Estimator:
    def __init__(self) -> None:
        self._sizes: dict[Node, int] = {}
        self._bound: dict[int, int] = {}

    def visit(self, node: Node) -> int:
        """The most steps that a node can take. The largest size of its value is noted on the way."""
        costs, sizes = [], []
        for arg in node.args:
            costs.append(self.visit(arg))
            sizes.append(size := self._sizes[arg])
            if node.variables and arg is node.args[0]:
                self._bound[node.variables[-1].slot] = size if node.kind == "bind" else self._item_size(arg)
        self._sizes[node] = self._size(node, sizes)
        return self._cost(node, costs, sizes)

    def _cost(self, node: Node, costs: list[int], sizes: list[int]) -> int:
        own = _TO_BUILD.get(node.kind, 0)
        if node.kind == "choice":
            return costs[0] + max(costs[1:])
        if node.kind in ("call", "loop") and node.name in _QUADRATIC:
            own = 2 * sizes[0] ** 2
        elif node.is_call(*_LINEAR):
            own = sizes[0]
        elif node.is_call("in") and node.args[1].type.name != MAP.name:
            own = sizes[1]
        elif node.is_call("lists.range"):
            own = self._size(node, sizes)
        elif node.is_call("sets.contains", "sets.intersects", "sets.equivalent"):
            own = sizes[0] * sizes[1]
        if node.kind == "loop" and node.name not in ("optMap", "optFlatMap"):
            return own + costs[0] + sizes[0] * (sum(costs[1:]) + _PER_TURN[node.name])
        return own + sum(costs)

    def _item_size(self, source: Node) -> int:
        """The largest size of a loop's variable."""
        if isinstance(source.value, tuple | dict):
            items = source.value.values() if isinstance(source.value, dict) else source.value
            return max((len(item) for item in items if isinstance(item, Sized)), default=1)
        if source.kind in ("list", "map"):
            return max((self._sizes[item] for item in source.args), default=1)
        return _ENTRIES if source.type.params and source.type.params[-1].name == MAP.name else _LENGTH

    def _size(self, node: Node, sizes: list[int]) -> int:
        if isinstance(node.value, str | bytes | tuple | dict):
            return len(node.value)
        if node.kind in ("list", "map"):
            return len(sizes) // (2 if node.kind == "map" else 1)
        if node.kind == "ident" and node.slot in self._bound:
            return self._bound[node.slot]
        if node.kind in ("bind", "choice"):
            return max(sizes[1:])
        if node.kind == "loop" or node.is_call("dyn", "reverse", "sort", "distinct", "slice", "split", "findAll"):
            return sizes[0]
        if node.is_call("+") and node.type.name == LIST.name:
            return sum(sizes)
        if node.is_call("lists.range") and type(node.args[0].value) is int:
            return max(node.args[0].value, 0)
        return _ENTRIES if node.type.name == MAP.name else _LENGTH
