"""Field paths, and access to untyped objects whose shape cannot be trusted."""

from typing import Any

Path = tuple[str | int, ...]
Raw = dict[str, Any]


class Key(str):
    """A step into a map, written `labels[app]`, as opposed to a field."""


def render(path: Path) -> str:
    """The path as the API server writes it: `spec.devices.requests[0].name`."""
    return "".join(f"[{step}]" if isinstance(step, int | Key) else f".{step}" for step in path).removeprefix(".")


def dig(value: Any, *path: str | int) -> Any:
    """What is at the path, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def text_at(value: Any, *path: str | int) -> str:
    """The string at the path, or an empty one."""
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def list_at(value: Any, *path: str | int) -> list[Any]:
    """The list at the path, or an empty one."""
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def number_at(value: Any, *path: str | int, default: int = 0) -> int:
    """The whole number at the path, or the default."""
    found = dig(value, *path)
    return found if type(found) is int else default
