"""Amounts as Kueue counts them: thousandths of a cpu, and whole units of all else."""

from collections.abc import Mapping

from allocator.nodes.resources import counted
from allocator.values import NANO, Quantity

_SMALLEST_WITH_SUFFIX = 10**6


def _unit(resource: str) -> int:
    return NANO // 1000 if resource == "cpu" else NANO


def units(resource: str, nanos: int) -> int:
    return counted(resource, nanos) // _unit(resource)


def amount_text(resource: str, amount: int) -> str:
    """A quota's name does not tell whether it counts bytes, so a large amount takes whichever suffix is shorter."""
    nanos = amount * _unit(resource)
    if nanos % NANO == 0 and nanos < _SMALLEST_WITH_SUFFIX * NANO:
        return str(nanos // NANO)
    return min(str(Quantity(nanos, "binary")), str(Quantity(nanos)), key=len)


def amount_texts(resource: str, amounts: Mapping[str, int | None]) -> dict[str, str | None]:
    return {name: None if amount is None else amount_text(resource, amount) for name, amount in amounts.items()}
