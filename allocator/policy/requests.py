"""The devices that a pod asks for, and the rule `devices`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from allocator.kube.core import PodResourceClaim, PodSpec
from allocator.kube.paths import Key, Raw, dig, render, text_at
from allocator.kube.resource import DeviceAsk, ResourceClaim, ResourceClaimSpec, ResourceClaimTemplate
from allocator.kube.schema.check import to_quantity
from allocator.policy.cluster_info import ClusterInfo
from allocator.policy.model import DeviceRule
from allocator.policy.outcomes import FALSE, TRUE, UNKNOWN, Check
from allocator.policy.raw import items_at, map_at
from allocator.policy.wording import devices_text
from allocator.values.prose import plural

IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"
_CLAIMS = "spec.resourceClaims"


class Claim(NamedTuple):
    """One of a pod's claims. `spec` is None if `source` is not in the snapshot."""

    name: str
    field: str
    source: str
    spec: ResourceClaimSpec | None


class Option(NamedTuple):
    """An exact request or one alternative. `amount` is infinite under `All`."""

    device_class: str
    amount: float
    admin_access: bool = False
    taint_keys: tuple[str, ...] = ()


class Requests(NamedTuple):
    """The pod's field and the options of each request, and the claims that are missing."""

    each: tuple[tuple[str, tuple[Option, ...]], ...]
    missing: tuple[Claim, ...]


def claims_of(
    pod: Raw,
    namespace: str,
    spec: PodSpec,
    claims: Mapping[str, ResourceClaim],
    templates: Mapping[str, ResourceClaimTemplate],
) -> list[Claim]:
    """A claim that is named twice is listed once."""
    found: dict[object, Claim] = {}
    for index, entry in enumerate(spec.resource_claims):
        field = f"{_CLAIMS}[{index}]"
        if name := entry.resource_claim_name:
            claim = claims.get(f"{namespace}/{name}")
            source = f"ResourceClaim {namespace}/{name}"
            found.setdefault(name, Claim(entry.name, field, source, claim.spec if claim else None))
        elif name := entry.resource_claim_template_name:
            template = templates.get(f"{namespace}/{name}")
            made = template.spec if template else claims.get(f"{namespace}/{_generated(pod, entry)}")
            source = f"ResourceClaimTemplate {namespace}/{name}"
            found[index] = Claim(entry.name, field, source, made.spec if made else None)
    return list(found.values())


def _generated(pod: Raw, entry: PodResourceClaim) -> str:
    """The claim that was made for a stored pod, which outlives its template."""
    statuses = items_at(map_at(pod, "status"), "resourceClaimStatuses")
    return next((text_at(each, "resourceClaimName") for each in statuses if dig(each, "name") == entry.name), "")


def requests_of(pod: Raw, claims: list[Claim], around: ClusterInfo) -> Requests:
    each = [
        (claim.field, tuple([_option(ask) for ask in (request.exactly, *request.first_available) if ask]))
        for claim in claims
        for request in (claim.spec.devices.requests if claim.spec else ())
    ]
    missing = [claim for claim in claims if claim.spec is None]
    if "DeviceClass" in around.missing_kinds:
        missing += _extended_without_class(pod)
    return Requests((*each, *_extended(pod, around.serving)), tuple(missing))


def _extended_without_class(pod: Raw) -> Iterator[Claim]:
    """Without the DeviceClasses, any extended resource could stand for devices."""
    for group in ("initContainers", "containers"):
        for index, container in enumerate(items_at(pod.get("spec"), group)):
            resources = map_at(container, "resources")
            for name in map(str, map_at(resources, "limits") | map_at(resources, "requests")):
                if "/" in name and not name.startswith(IMPLICIT_PREFIX):
                    yield Claim(name, f"spec.{group}[{index}].resources", f"any DeviceClass for {name}", None)


def _option(ask: DeviceAsk) -> Option:
    amount = math.inf if ask.allocation_mode == "All" else ask.count
    admin_access = bool(getattr(ask, "admin_access", False))
    return Option(ask.device_class_name, amount, admin_access, tuple([each.key for each in ask.tolerations]))


def _extended(pod: Raw, serving: Mapping[str, str]) -> Iterator[tuple[str, tuple[Option]]]:
    """One request for each resource, of as many as the pod holds at once: an init container's are free again."""
    lasting: dict[str, int] = {}
    peaks: dict[str, int] = {}
    fields: dict[str, str] = {}
    for group in ("initContainers", "containers"):
        for index, container in enumerate(items_at(pod.get("spec"), group)):
            for part, resource, count in _wanted(container, serving):
                fields.setdefault(resource, render(("spec", group, index, "resources", part, Key(resource))))
                held = lasting.get(resource, 0) + count
                peaks[resource] = max(peaks.get(resource, 0), held)
                if group == "containers" or container.get("restartPolicy") == "Always":
                    lasting[resource] = held
    for resource, peak in peaks.items():
        yield fields[resource], (Option(serving.get(resource) or resource.removeprefix(IMPLICIT_PREFIX), peak),)


def _wanted(container: Any, serving: Mapping[str, str]) -> Iterator[tuple[str, str, int]]:
    resources = map_at(container, "resources")
    requests = map_at(resources, "requests")
    for resource, amount in (map_at(resources, "limits") | requests).items():
        if resource in serving or str(resource).startswith(IMPLICIT_PREFIX):
            with suppress(ValueError):
                if (count := to_quantity(amount).whole) > 0:
                    yield "requests" if resource in requests else "limits", resource, min(count, 2**63)


def missing_check(claim: Claim) -> Check:
    return Check(UNKNOWN, claim.field, f"{claim.source} is not in the snapshot")


def devices_test(rule: DeviceRule) -> Callable[[Requests], Check]:
    if rule.wants_none:
        return _wants_none
    kind = devices_text(rule)

    def check(requests: Requests) -> Check:
        total, first = 0.0, ""
        for field, options in requests.each:
            if amounts := [option.amount for option in options if _keeps(rule, option)]:
                total, first = total + max(amounts), first or field
        if total < rule.min_count and requests.missing:
            return missing_check(requests.missing[0])
        count = "all devices" if total == math.inf else plural(int(total), "device") if total else "no device"
        if total >= rule.min_count:
            return Check(TRUE, first, f"it requests {count}{kind}")
        return Check(FALSE, first or _CLAIMS, f"it requests {'only ' if total else ''}{count}{kind}")

    return check


def _wants_none(requests: Requests) -> Check:
    if requests.each:
        return Check(FALSE, requests.each[0][0], "it requests devices")
    return missing_check(requests.missing[0]) if requests.missing else Check(TRUE, _CLAIMS, "it requests no device")


def _keeps(rule: DeviceRule, option: Option) -> bool:
    keys = rule.tolerates_taint_keys
    return (
        (not rule.class_names or option.device_class in rule.class_names)
        and rule.admin_access in (None, option.admin_access)
        and rule.allocation_mode in ("", "All" if option.amount == math.inf else "ExactCount")
        and (not keys or any(not key or key in keys or "*" in keys for key in option.taint_keys))
    )
