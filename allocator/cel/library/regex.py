"""Regular expressions. They are RE2's, as in Go: unanchored, and linear in time."""

import re
from functools import lru_cache
from typing import Any

from allocator.cel.errors import EvalError
from allocator.cel.library.overload import function, method
from allocator.cel.types import BOOL, INT, LIST, STRING

_ESCAPE = re.compile(r"\\Q.*?(?:\\E|\Z)|\\.", re.DOTALL)


@lru_cache(maxsize=128)
def compiled(pattern: str) -> Any:
    import re2

    if "\\C" in _ESCAPE.findall(pattern):  # RE2's "any byte", which Go lacks
        raise EvalError("error parsing regexp: invalid escape sequence: \\C")
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = 2 << 20
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0]
        problem, _, place = (reason.decode(errors="replace") if isinstance(reason, bytes) else reason).partition(": ")
        problem = problem.replace("missing ", "missing closing ")
        raise EvalError(f"error parsing regexp: {problem}: `{place}`") from None


def _find_all(text: str, pattern: str, limit: int = -1) -> tuple[str, ...]:
    """As in Go, an empty match right after another match does not count."""
    matches: list[str] = []
    last_end = -1
    for found in compiled(pattern).finditer(text):
        if len(matches) == limit:
            break
        if found.end() != last_end:
            matches.append(found.group())
        last_end = found.end()
    return tuple(matches)


def _matches(text: str, pattern: str) -> bool:
    return compiled(pattern).search(text) is not None


def _cost(text: str, pattern: str) -> int:
    """A short pattern can make a large program, or take long to turn out too large."""
    try:
        size: int = compiled(pattern).programsize
    except EvalError:
        size = 100_000
    return (1 + len(text) // 10) * (1 + len(pattern) // 4) + size // 10


def _find_all_cost(text: str, pattern: str, limit: int = -1) -> int:
    """Every match starts a new search."""
    return _cost(text, pattern) * (1 + len(text) // 1000) + len(text)


OVERLOADS = [
    function("matches", [STRING, STRING], BOOL, _matches, _cost),
    method("matches", [STRING, STRING], BOOL, _matches, _cost),
    method("find", [STRING, STRING], STRING, lambda text, pattern: "".join(_find_all(text, pattern, 1)), _cost),
    method("findAll", [STRING, STRING], LIST.of(STRING), _find_all, _find_all_cost),
    method("findAll", [STRING, STRING, INT], LIST.of(STRING), _find_all, _find_all_cost),
]
