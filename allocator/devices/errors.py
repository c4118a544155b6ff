"""What makes the scheduler abandon a whole cycle instead of skipping a node."""

from dataclasses import dataclass
from typing import Literal

from allocator import cel
from allocator.devices.compiled import RESULT_LIMIT, Constraint, SubRequest
from allocator.devices.node_devices import NodeDevices


@dataclass(frozen=True, slots=True)
class AllocatorError:
    """An error that stops the scheduler. It names devices and pools by position, so it holds for like nodes."""

    kind: Literal[
        "selector", "derived", "capacity", "expression", "limit", "all-pool", "all-constraint", "invalid-pool",
        "unsupported",
    ]  # fmt: skip
    claim: int
    subrequest: SubRequest | None = None
    constraint: Constraint | None = None
    position: int = 0
    pool: int = 0
    count: int = 0
    text: str = ""


class Aborted(Exception):
    """The search met an AllocatorError."""

    def __init__(self, fault: AllocatorError) -> None:
        self.fault = fault


def failing_selector(subrequest: SubRequest, view: NodeDevices, position: int) -> tuple[int, cel.EvalError]:
    """The first of a request's selectors that fails on a device, and how."""
    results = enumerate(selector.on_device(*view.locate(position)) for selector in subrequest.selectors)
    return next((index, result) for index, result in results if isinstance(result, cel.EvalError))


def capacity_text(subrequest: SubRequest, view: NodeDevices, position: int) -> str:
    return (
        f"request {subrequest.own_name}: checking capacity for device {view.device_id(position)}: "
        "an amount is negative, or cannot be counted in the device's steps"
    )


def scheduler_text(fault: AllocatorError, view: NodeDevices, claim: str) -> str:
    """The error in the scheduler's words. `claim` is `namespace/name`."""
    subrequest = fault.subrequest
    if fault.kind == "selector" and subrequest:
        index, error = failing_selector(subrequest, view, fault.position)
        stage = "compile" if subrequest.selectors[index].compile_error else "runtime"
        if index < subrequest.class_selectors:
            return f"class {subrequest.device_class.name}: selector #{index}: CEL {stage} error: {error.message}"
        return f"claim {claim}: selector #{index - subrequest.class_selectors}: CEL {stage} error: {error.message}"
    if fault.kind == "derived" and subrequest and fault.constraint:
        name, device = fault.constraint.text, view.device_id(fault.position)
        failure = subrequest.derived[name].derived_on(*view.locate(fault.position))
        return f"evaluate derived attribute {name} on device {device} failed: {failure}"
    if fault.kind == "capacity" and subrequest:
        return f"claim {claim}, {capacity_text(subrequest, view, fault.position)}"
    if fault.kind == "expression" and fault.constraint:
        return f"claim {claim}: constraint #{fault.constraint.index}: CEL runtime error: {fault.text}"
    if fault.kind == "limit":
        return f"claim {claim}: number of requested devices {fault.count} exceeds the claim limit of {RESULT_LIMIT}"
    if fault.kind == "all-pool" and subrequest:
        pool = view.pools[fault.pool]
        state = "being updated" if pool.status == "incomplete" else "invalid"
        where = f"claim {claim}, request {subrequest.own_name}"
        return f"{where}: asks for all devices, but resource pool {pool.label} is currently {state}"
    if fault.kind == "all-constraint" and subrequest:
        where, device = f"claim {claim}, request {subrequest.own_name}", view.device_id(fault.position)
        return f"{where}: cannot add device {device} because a claim constraint would not be satisfied"
    if fault.kind == "invalid-pool":
        pool = view.pool_at(fault.position)
        return f"pool {pool.id[1]} is invalid: {pool.flaw}"
    return f"claim {claim}, {fault.text}" if fault.claim >= 0 else fault.text
