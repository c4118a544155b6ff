"""Counts and lists as they are written in a sentence."""

from __future__ import annotations

from collections.abc import Iterable


def plural(count: int, noun: str, many: str = "") -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def agree(count: int, one: str, many: str) -> str:
    """The form of a verb or pronoun that goes with a count."""
    return one if count == 1 else many


def listed(names: Iterable[object], most: int = 3, word: str = "and", total: int | None = None) -> str:
    """`a, b and c`, or `a, b, c and 4 more`. Give `total` if `names` is already cut short."""
    items = [str(name) for name in names]
    total = len(items) if total is None else total
    if total > most + 1 or total > len(items):
        items = [*items[:most], f"{total - len(items[:most]):,} more"]
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def span(low: int, high: int) -> str:
    return str(low) if low == high else f"{low} to {high}"
