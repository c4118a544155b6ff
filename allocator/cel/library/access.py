"""Reading a field, key or index."""

from typing import Any

from allocator.cel.errors import EvalError, no_key
from allocator.cel.library.conversions import show
from allocator.cel.runtime import LISTS, NONE, Option, UInt, to_key, type_of

KEY_CLASSES = (str, int, UInt, bool, float)


def lookup(container: Any, key: Any) -> Any:
    """`container[key]` and `container.key`. On an optional the result is optional too."""
    if type(container) is Option:
        return find(container, key)
    found = find(container, key).items
    if found:
        return found[0]
    raise EvalError(f"index out of bounds: {show(key)}") if type(container) in LISTS else no_key(show(key))


def find(container: Any, key: Any) -> Option:
    """`container[?key]` and `container.?key`. A value that is no container holds nothing."""
    if type(key) not in KEY_CLASSES:
        raise EvalError(f"invalid qualifier type: {type_of(key).name}")
    if type(container) is Option:
        container = container.value() if container.items else None
    if isinstance(container, dict):
        try:
            return Option((container[to_key(key)],))
        except KeyError:
            return NONE
    if type(container) not in LISTS:
        return NONE
    if type(key) in (str, bool):
        raise EvalError(f"unsupported index type '{type_of(key).name}' in list")
    if type(key) is float and not key.is_integer():
        raise EvalError(f"unsupported index value {show(key)} in list")
    return Option((container[int(key)],)) if 0 <= key < len(container) else NONE
