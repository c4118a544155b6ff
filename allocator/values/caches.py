"""Results that are kept for as long as a loaded cluster lives."""

from collections.abc import Callable, Hashable, Set
from typing import Generic, TypeVar

_MOST_REMEMBERED = 256
T = TypeVar("T")


class BoundedCache(Generic[T]):
    """Results by key. The keys come from pods, and a cluster outlives any number of what-ifs, so few are kept."""

    def __init__(self) -> None:
        self._known: dict[Hashable, T] = {}

    def get(self, key: Hashable, find: Callable[[], T]) -> T:
        if (found := self._known.get(key)) is None:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            found = self._known[key] = find()
        return found


class NodeResultCache(Generic[T]):
    """A result for each node, which a state shares with its copies. Only the nodes where they differ cost anything."""

    def __init__(self, nodes: int) -> None:
        self._nodes = nodes
        self._known: BoundedCache[tuple[list[T], frozenset[int]]] = BoundedCache()

    def get(self, key: Hashable, changed: Set[int], find: Callable[[int], T]) -> list[T]:
        """`changed` are the nodes where this copy may differ from the first state."""
        known, changed_then = self._known.get(key, lambda: (list(map(find, range(self._nodes))), frozenset(changed)))
        results = known[:]
        for node in changed_then.union(changed):
            results[node] = find(node)
        return results


def is_few(nodes: int, of: int) -> bool:
    """Whether asking about these nodes one by one costs less than asking about all at once."""
    return nodes * 16 < of
