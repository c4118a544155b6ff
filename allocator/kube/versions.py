"""Brings every served API version into the v1 shape, and maps paths back to what was written."""

from collections.abc import Callable

from allocator.kube.meta import api_fields
from allocator.kube.paths import Path, Raw, dig, text_at
from allocator.kube.resource import ExactDeviceRequest

EXACT_FIELDS = frozenset(name for _, name, _ in api_fields(ExactDeviceRequest))
_EVENT_FIELDS: dict[str | int, str] = {"involvedObject": "regarding", "message": "note"}
_CLAIM_SPECS: dict[str, Path] = {"ResourceClaim": ("spec",), "ResourceClaimTemplate": ("spec", "spec")}


def is_flat(raw: Raw) -> bool:
    """Whether the API version has requests without `exactly` and devices with `basic`."""
    return text_at(raw, "apiVersion") in ("resource.k8s.io/v1beta1", "resource.k8s.io/v1alpha3")


def claim_spec_path(raw: Raw) -> Path:
    """Where the ResourceClaimSpec sits in a claim or a template."""
    return _CLAIM_SPECS["ResourceClaimTemplate" if raw.get("kind") == "ResourceClaimTemplate" else "ResourceClaim"]


def request_path(raw: Raw, request: int, alternative: int | None = None) -> Path:
    """Where the class, selectors and count of a request sit in a claim or template, as it was written."""
    path = (*claim_spec_path(raw), "devices", "requests", request)
    if alternative is not None:
        return (*path, "firstAvailable", alternative)
    return (*path, "exactly") if dig(raw, *path, "exactly") is not None else path


def written_path(raw: Raw, path: Path) -> Path:
    """Where the field with this v1 path is in the object as written."""
    if raw.get("kind") == "Event" and path and _EVENT_FIELDS.get(path[0]) in raw:
        return (_EVENT_FIELDS[path[0]], *path[1:])
    if not is_flat(raw):
        return path
    if raw.get("kind") == "ResourceSlice" and path[:2] == ("spec", "devices") and path[3:] not in ((), ("name",)):
        return (*path[:3], "basic", *path[3:])
    return tuple(step for step in path if step != "exactly")


def v1_path(raw: Raw, path: Path) -> Path:
    """The inverse of `written_path`."""
    if not is_flat(raw):
        return path
    request = len(claim_spec_path(raw)) + 3
    if len(path) > request and path[request - 2] == "requests" and path[request] in EXACT_FIELDS:
        return (*path[:request], "exactly", *path[request:])
    return tuple(step for step in path if step != "basic")


def to_v1(raw: Raw, fold: bool = True) -> Raw:
    """The object in the shape of its model. It goes by the fields present, and leaves `raw` as it is.

    `fold` turns a constraint's `cel.expression` into `matchExpression`.
    """
    kind = raw["kind"]
    if kind in _CLAIM_SPECS:
        devices = (*_CLAIM_SPECS[kind], "devices")
        converted = _map(raw, (*devices, "requests"), _request)
        return _map(converted, (*devices, "constraints"), _constraint) if fold else converted
    if kind == "ResourceSlice":
        return _map(raw, ("spec", "devices"), _device)
    return _event(raw) if kind == "Event" else raw


def _map(value: Raw, path: Path, change: Callable[[Raw], Raw]) -> Raw:
    """`value` with each mapping of the list at `path` changed."""
    inner = value.get(str(path[0]))
    if len(path) > 1 and isinstance(inner, dict):
        return value | {str(path[0]): _map(inner, path[1:], change)}
    if len(path) == 1 and isinstance(inner, list):
        return value | {str(path[0]): [change(item) if isinstance(item, dict) else item for item in inner]}
    return value


def _request(request: Raw) -> Raw:
    if request.get("exactly") is not None:
        return request
    exactly = {name: value for name, value in request.items() if name in EXACT_FIELDS}
    rest = {name: value for name, value in request.items() if name not in EXACT_FIELDS}
    is_set = any(value or value is False for value in exactly.values())
    return rest | {"exactly": exactly} if is_set else rest


def _constraint(constraint: Raw) -> Raw:
    expression = text_at(constraint, "cel", "expression")
    if not expression or constraint.get("matchExpression"):
        return constraint
    return {name: value for name, value in constraint.items() if name != "cel"} | {"matchExpression": expression}


def _device(device: Raw) -> Raw:
    if "basic" in device and isinstance(basic := device["basic"] or {}, dict):
        device = basic | {name: value for name, value in device.items() if name != "basic"}
    capacity = device.get("capacity")
    if isinstance(capacity, dict) and not all(isinstance(amount, dict) for amount in capacity.values()):
        wrapped = {name: amount if isinstance(amount, dict) else {"value": amount} for name, amount in capacity.items()}
        return device | {"capacity": wrapped}
    return device


def _event(event: Raw) -> Raw:
    times = ("lastTimestamp", "deprecatedLastTimestamp", "eventTime", "firstTimestamp")
    latest = dig(event, "series", "lastObservedTime") or next(filter(None, map(event.get, times)), None)
    return event | {
        "involvedObject": event.get("involvedObject") or event.get("regarding") or {},
        "message": event.get("message") or event.get("note") or "",
        "count": dig(event, "series", "count") or event.get("count") or event.get("deprecatedCount") or 1,
        "lastTimestamp": latest or dig(event, "metadata", "creationTimestamp") or "",
    }
