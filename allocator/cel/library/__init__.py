"""Every function that Kubernetes offers a device selector."""

from allocator.cel.library import (
    conversions,
    formats,
    formatting,
    lists,
    network,
    operators,
    optionals,
    quantities,
    regex,
    strings,
    times,
    urls,
    versions,
)
from allocator.cel.library.overload import Overload

_LIBRARIES = (
    operators, conversions, times, lists, strings, formatting, regex, optionals, quantities, versions, network, urls,
    formats,
)  # fmt: skip


def _by_name() -> dict[str, list[Overload]]:
    functions: dict[str, list[Overload]] = {}
    for library in _LIBRARIES:
        for overload in library.OVERLOADS:
            functions.setdefault(overload.name, []).append(overload)
    return functions


FUNCTIONS = _by_name()
