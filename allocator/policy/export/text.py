"""Writing CEL. Whatever a user wrote goes through `literal`."""

from __future__ import annotations

from collections.abc import Iterable

TRUE, FALSE = "true", "false"


def literal(text: str) -> str:
    return f"'{''.join(map(_escaped, text))}'"


def _escaped(character: str) -> str:
    if character in "\\'":
        return f"\\{character}"
    return character if " " <= character <= "~" else f"\\U{ord(character):08x}"


def one_of(value: str, texts: Iterable[str]) -> str:
    written = [literal(each) for each in dict.fromkeys(texts)]
    if len(written) < 2:
        return f"{value} == {written[0]}" if written else FALSE
    return f"{value} in [{', '.join(written)}]"


def all_of(parts: Iterable[str]) -> str:
    """No part may have a `||` or `?:` outside brackets, and neither has the result."""
    kept = [part for part in dict.fromkeys(parts) if part != TRUE]
    return FALSE if FALSE in kept else " && ".join(kept) or TRUE


def any_of(parts: Iterable[str]) -> str:
    kept = [part for part in dict.fromkeys(parts) if part != FALSE]
    if TRUE in kept or not kept:
        return TRUE if kept else FALSE
    return kept[0] if len(kept) == 1 else f"({' || '.join(kept)})"


def negated(part: str) -> str:
    return {TRUE: FALSE, FALSE: TRUE}.get(part, f"!({part})")


def field(owner: str, path: str, otherwise: str, then: str = "") -> str:
    """The field at a dotted path, followed by `then`, or `otherwise` if any step is absent."""
    steps = path.split(".")
    present = all_of(f"has({owner}.{'.'.join(steps[:end])})" for end in range(1, len(steps) + 1))
    return f"{present} ? {owner}.{path}{then} : {otherwise}"
