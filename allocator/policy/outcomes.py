"""What a rule makes of a pod, and the means to keep many such answers cheaply."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

TRUE, FALSE, UNKNOWN = "true", "false", "unknown"
# Only for a stored pod: the answer hangs on something that was there at admission and is not in a snapshot.
HIDDEN = "notPreviewable"
SKIPPED = "skipped"
_MOST_REMEMBERED = 4096


class Check(NamedTuple):
    """The outcome of a rule. `field` is the pod's, and `detail` says why. Only `reachableNodes` has `witnesses`."""

    outcome: str
    field: str
    detail: str
    witnesses: tuple[str, ...] = ()


Test = Callable[[Any], Check]


class DecidingRule(NamedTuple):
    """A rule or a constraint on which a decision rests."""

    rule: str
    field: str
    detail: str


class BoundedCache(dict[K, V]):
    """The results of a pure function, dropped when there are too many. A race between threads only repeats work."""

    def __init__(self, compute: Callable[[K], V]) -> None:
        self._compute = compute

    def __missing__(self, key: K) -> V:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        value = self[key] = self._compute(key)
        return value


def mask_of(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in numbers)


def members(mask: int) -> Iterator[int]:
    """The numbers in a set that is kept as bits, lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
