"""Values written as CEL source."""

from allocator.cel.device import Value
from allocator.cel.escapes import quote
from allocator.values import Quantity, Semver


def literal(value: Value | Quantity, like: str = "") -> str:
    """CEL source for a value, with the kind of quotes that the text `like` uses first."""
    mark = next((char for char in like if char in "\"'"), '"')
    if isinstance(value, tuple):
        return f"[{', '.join(literal(item, mark) for item in value)}]"
    if isinstance(value, Quantity | Semver):
        return f"{'quantity' if isinstance(value, Quantity) else 'semver'}({quote(str(value), mark)})"
    return quote(value, mark) if isinstance(value, str) else str(value).lower()
