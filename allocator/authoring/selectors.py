"""Trying a selector on a cluster's devices while it is being typed."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any

from allocator import cel
from allocator.authoring.attributes import AttributeCounts, attribute_counts, class_attributes
from allocator.cluster.cluster import Cluster
from allocator.devices.budget import Budget, Control, OutOfBudget
from allocator.devices.search.bits import positions
from allocator.devices.selectors import Selector, Selectors
from allocator.devices.slices import IndexedSlice, by_name, plain_value
from allocator.explain.suggestions import Devices
from allocator.inspection.arguments import node_number, one_of, refusal, whole_number
from allocator.inspection.devices import class_devices, device_id, node_of
from allocator.values.prose import did_you_mean, suggest

RESULTS = ("true", "false", "error")
_PREVIEW = Control(seconds=2)
_TELLING_FIRST = [2, 0, 1]  # errors, then matches, then the rest
_LARGEST_PAGE = 500
_Judged = tuple[IndexedSlice, tuple[int, int, int]]
"""A slice, and its devices with each of the RESULTS."""


def try_selector(
    cluster: Cluster,
    expression: str,
    device_class: str | None = None,
    node: str | None = None,
    offset: int = 0,
    limit: int = 50,
    result: str | None = None,
    control: Control | None = None,
) -> dict[str, Any]:
    """An expression's result on each device of a class, a node or both. `result` lists only the devices with it.

    It is compiled as the API server compiles a new one. Devices that the deadline leaves out count as `untried`.
    """
    if not isinstance(expression, str):
        raise refusal("expression", "must be text")
    whole_number(offset, "offset")
    whole_number(limit, "limit", _LARGEST_PAGE)
    wanted = [RESULTS.index(one_of(result, RESULTS, "result", "result"))] if result else _TELLING_FIRST
    devices, found = _scope(cluster, device_class or None, node or None)
    answer: dict[str, Any] = {"error": None, "totals": None, "complete": True, "count": 0, "devices": [], "notes": []}
    answer |= found.terms()
    if not expression.strip():
        return answer
    try:
        cel.compile_selector(expression, cluster.profile.dialect(stored=False))
    except cel.CompileError as error:
        return answer | {"error": _compile_error(expression, error)}
    selectors = Selectors(cluster.profile, Budget(control or _PREVIEW))
    selector = selectors.compiled(expression)
    judged = _judge(selector, devices)
    counts = [sum([masks[index].bit_count() for _, masks in judged]) for index in range(len(RESULTS))]
    untried = found.devices - sum(counts)
    return answer | {
        "totals": dict(zip(RESULTS, counts, strict=True)) | {"untried": untried},
        "complete": not untried,
        "notes": _absent_names(selector, found),
        "count": sum(counts[index] for index in wanted),
        "devices": [_row(selectors, selector, *each) for each in _page(judged, wanted, offset, limit)],
    }


def _scope(cluster: Cluster, device_class: str | None, node: str | None) -> tuple[Devices, AttributeCounts]:
    if device_class is not None:
        one_of(device_class, cluster.classes, "deviceClass", "class")
    devices = class_devices(cluster, device_class)
    if node is None:
        return devices, class_attributes(cluster, device_class)
    view = cluster.inventory.views[node_number(cluster, node)]
    own = {indexed: both for indexed, mask in view.split(view.reachable) if (both := mask & devices.get(indexed, 0))}
    return own, attribute_counts(own)


def _absent_names(selector: Selector, found: AttributeCounts) -> list[str]:
    """A sentence for each attribute or capacity that the expression names and none of the devices has."""
    notes = []
    for reference in selector.program.references if selector.program and found.devices else ():
        terms = found.attributes if reference.kind == "attribute" else found.capacities
        name, known = f"{reference.domain}/{reference.name}", [each.name for each in terms]
        if (reference.domain, reference.name) in known:
            continue
        # A shared domain would make any two names look alike, so the two parts are compared apart.
        close = suggest(reference.name, (own for _, own in known))
        advice = did_you_mean(name, ["/".join(each) for each in known if each[1] == close])
        notes.append(f"None of these devices has the {reference.kind} `{name}`{advice or '.'}")
    return list(dict.fromkeys(notes))


def _compile_error(text: str, error: cel.CompileError) -> dict[str, Any]:
    lines = text[: error.offset].split("\n")
    return {"message": error.message, "offset": error.offset, "line": len(lines), "column": len(lines[-1]) + 1}


def _judge(selector: Selector, devices: Devices) -> list[_Judged]:
    judged: list[_Judged] = []
    with suppress(OutOfBudget):
        for indexed, mask in devices.items():
            true, failed = selector.on_block(indexed)
            judged.append((indexed, (mask & true, mask & ~(true | failed), mask & failed)))
    return judged


def _page(judged: list[_Judged], wanted: list[int], offset: int, limit: int) -> Iterator[tuple[IndexedSlice, int, str]]:
    for index, (indexed, masks) in product(wanted, judged):
        if not limit:
            return
        if offset >= masks[index].bit_count():
            offset -= masks[index].bit_count()
            continue
        for place in list(positions(masks[index]))[offset : offset + limit]:
            yield indexed, place, RESULTS[index]
            limit -= 1
        offset = 0


def _row(selectors: Selectors, selector: Selector, indexed: IndexedSlice, place: int, result: str) -> dict[str, Any]:
    row = {
        "id": device_id(indexed, place),
        "driver": indexed.driver,
        "pool": indexed.pool[1],
        "name": indexed.devices[place].name,
        "node": node_of(indexed, place),
        "result": result,
        "error": None,
        "clause": None,
        "values": _values_read(selector, indexed, place),
    }
    with suppress(OutOfBudget):
        if isinstance(error := selector.on_device(indexed, place), cel.EvalError):
            row["error"] = error.plain
        if result != "true" and selector.program and not indexed.unreadable >> place & 1:
            row["clause"] = _deciding(selectors, selector.program, indexed, place, result == "error")
    return row


def _deciding(
    selectors: Selectors, program: cel.Program, indexed: IndexedSlice, place: int, failed: bool
) -> dict[str, Any] | None:
    """The first clause with the result of the whole. One that is false overrules the errors of others."""
    for clause in program.clauses:
        own = selectors.clause(clause).on_device(indexed, place)
        if isinstance(own, cel.EvalError) if failed else own is False:
            return {"text": clause.text, "start": clause.start, "end": clause.end}
    return None


def _values_read(selector: Selector, indexed: IndexedSlice, place: int) -> dict[str, object]:
    """The device's value for everything that the expression names; None where it has none."""
    found: dict[str, object] = {}
    if selector.program:
        for reference in selector.program.references:
            name = reference.domain, reference.name
            if reference.kind == "attribute":
                attribute = indexed.attribute(name, place)
                found["/".join(name)] = attribute and plain_value(attribute)
            else:
                capacity = by_name(indexed.devices[place].capacity, indexed.driver).get(name)
                found["/".join(name)] = capacity and str(capacity.value)
    return found
