"""Rules for pod specs: those that bear on scheduling, and the commonest other slips."""

from __future__ import annotations

from allocator.kube.validation.field_path import FieldPath, quote, unique
from allocator.kube.validation.names import (
    check_labels,
    check_names,
    dns_label,
    dns_subdomain,
    extended_resource,
    is_native_resource,
    label_key,
    port_name,
)
from allocator.kube.validation.placement import check_affinity, check_pod_tolerations, check_spread
from allocator.values import NANO, Quantity
from allocator.values.prose import did_you_mean
from allocator.values.releases import Behaviour

_RESTART_POLICIES = ("Always", "OnFailure", "Never")
_STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage")


def check_pod_spec(spec: FieldPath) -> None:
    spec["containers"].require("a pod needs at least one container")
    names: set[str] = set()
    check_names(spec["containers"], names)
    check_names(spec["initContainers"], names)
    if spec["ephemeralContainers"]:
        spec["ephemeralContainers"].fail("can only be added to a running pod; remove them")
    _claims(spec["resourceClaims"])
    _volumes(spec["volumes"])
    for container in (*spec["containers"], *spec["initContainers"]):
        _container(container, spec)
    _host_ports(list(spec["containers"]), spec)
    for container in spec["initContainers"]:
        _host_ports([container], spec)
    _pod_resources(spec)
    _amounts(spec["overhead"])
    check_labels(spec["nodeSelector"])
    check_affinity(spec["affinity"])
    check_pod_tolerations(spec["tolerations"])
    check_spread(spec["topologySpreadConstraints"])
    for field in ("nodeName", "priorityClassName", "serviceAccountName"):
        spec[field].check_if_set(dns_subdomain)
    spec["runtimeClassName"].check(dns_subdomain)
    for field in ("hostname", "subdomain"):
        spec[field].check_if_set(dns_label)
    spec["restartPolicy"].choose(*_RESTART_POLICIES)
    spec["preemptionPolicy"].choose("PreemptLowerPriority", "Never")
    spec["dnsPolicy"].choose("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None")
    spec["activeDeadlineSeconds"].between(1, 2**31 - 1)
    unique(gate["name"] for gate in spec["schedulingGates"])
    for gate in spec["schedulingGates"]:
        gate["name"].check(label_key, required=True)


def _claims(claims: FieldPath) -> None:
    check_names(claims)
    for claim in claims:
        claim.one_of("resourceClaimName", "resourceClaimTemplateName")
        claim["resourceClaimName"].check(dns_subdomain)
        claim["resourceClaimTemplateName"].check(dns_subdomain)


def _volumes(volumes: FieldPath) -> None:
    check_names(volumes)
    for volume in volumes:
        sources = [name for name in volume.value if name != "name"]
        if len(sources) > 1:
            volume.fail(f"a volume has one source, not {' and '.join(map(quote, sources))}")
        if volume["persistentVolumeClaim"].present:
            volume["persistentVolumeClaim"]["claimName"].require()


def _refer(field: FieldPath, items: FieldPath, what: str) -> None:
    """`field` names one of `items`, unless a slip there has been reported already."""
    if field.require() and not items.excused and not any(item["name"].excused for item in items):
        field.refer([item["name"].text for item in items], what)


def _container(container: FieldPath, spec: FieldPath) -> None:
    container["image"].require()
    container["imagePullPolicy"].choose("Always", "IfNotPresent", "Never")
    if container.profile.has(Behaviour.CHECKS_RESTART_POLICY):  # 1.34 takes any value.
        container["restartPolicy"].choose(*_RESTART_POLICIES)
    for variable in container["env"]:
        variable["name"].require()
    for mount in container["volumeMounts"]:
        _refer(mount["name"], spec["volumes"], "volume")
        mount["mountPath"].require()
    unique(mount["mountPath"] for mount in container["volumeMounts"])
    unique(port["name"] for port in container["ports"])
    for port in container["ports"]:
        port["name"].check_if_set(port_name)
        port["containerPort"].between(1, 65535, required=True)
        port["hostPort"].between(0, 65535)
        port["protocol"].choose("TCP", "UDP", "SCTP")
    _resources(container["resources"])
    _claim_references(container["resources"]["claims"], spec["resourceClaims"])


def _claim_references(references: FieldPath, claims: FieldPath) -> None:
    seen: dict[str, set[str]] = {}
    for reference in references:
        name, request = reference["name"].text, reference["request"].text
        _refer(reference["name"], claims, "entry of the pod's `resourceClaims`")
        reference["request"].check_if_set(dns_label)
        used = seen.setdefault(name, set())
        if used and (not request or "" in used or request in used):
            reference.fail(f"claim {quote(name)} is listed twice")
        used.add(request)


def _host_ports(containers: list[FieldPath], spec: FieldPath) -> None:
    seen = set()
    for port in (port for container in containers for port in container["ports"]):
        number = port["hostPort"].value or (port["containerPort"].value if spec["hostNetwork"] else 0)
        if spec["hostNetwork"] and number != port["containerPort"].value:
            port["hostPort"].fail("must equal `containerPort` when `hostNetwork` is true")
        key = (number, port["protocol"].text or "TCP", port["hostIP"].text)
        if number and key in seen:
            port["hostPort"].fail(f"host port {number} is used twice in this pod")
        seen.add(key)


def _resource_name(name: str) -> str | None:
    if "/" not in name and name not in _STANDARD_RESOURCES and not name.startswith("hugepages-"):
        hint = did_you_mean(name, _STANDARD_RESOURCES) or "; an extended resource has a domain, like nvidia.com/gpu"
        return f"is not a resource{hint}"
    return label_key(name) or (None if is_native_resource(name) else extended_resource(name))


def _amounts(amounts: FieldPath) -> None:
    for name, amount in amounts.entries():
        amount.check(_resource_name, text=name)
        if amount.quantity.nanos < 0:
            amount.fail("must not be negative")
        elif not is_native_resource(name) and amount.quantity.nanos % NANO:
            amount.fail(f"must be a whole number, not {amount.quantity}")
        elif name.startswith("hugepages-") and not _whole_pages(name.removeprefix("hugepages-"), amount.quantity):
            amount.fail(f"{amount.quantity} is not a whole number of pages of this size")


def _whole_pages(size: str, amount: Quantity) -> bool:
    try:
        return amount.nanos % Quantity.parse(size).nanos == 0
    except (ValueError, ZeroDivisionError):
        return False


def _resources(resources: FieldPath) -> None:
    requests, limits = resources["requests"], resources["limits"]
    _amounts(requests)
    _amounts(limits)
    for name, request in requests.entries():
        limit, exact = limits[name], not is_native_resource(name) or name.startswith("hugepages-")
        if limit.excused or request.excused:
            continue
        if exact and not limit.present:
            limits.fail(f"{quote(name)} cannot be overcommitted, so it needs a limit equal to its request")
        elif exact and request.quantity != limit.quantity:
            requests.fail(f"the request for {quote(name)}, {request.quantity}, must equal its limit, {limit.quantity}")
        elif limit.present and request.quantity > limit.quantity:
            requests.fail(f"the request for {quote(name)}, {request.quantity}, is above its limit, {limit.quantity}")
    named = {*(requests.value or ()), *(limits.value or ())}
    if any(name.startswith("hugepages-") for name in named) and not named & {"cpu", "memory"}:
        resources.fail("huge pages need a request or limit for cpu or memory beside them")


def _pod_resources(spec: FieldPath) -> None:
    resources = spec["resources"]
    resources["claims"].forbid("claims are named by containers, not in the pod's `resources`")
    _resources(resources)
    for side in ("requests", "limits"):
        for name, amount in resources[side].entries():
            if name not in ("cpu", "memory") and not name.startswith("hugepages-"):
                amount.fail("pod-level resources are cpu, memory and huge pages only")
            elif (side == "requests" or not resources["requests"][name].present) and _needed(
                spec, name
            ) > amount.quantity.nanos:
                amount.fail(f"{amount.quantity} is less than the containers request together")
    for name, limit in resources["limits"].entries():
        for container in spec["containers"]:
            own = container["resources"]["limits"][name]
            if own.quantity > limit.quantity and not limit.excused:
                own.fail(f"{own.quantity} is above the pod's limit, {limit.quantity}")


def _needed(spec: FieldPath, name: str) -> int:
    """The most that the containers request at any one time, in billionths."""

    def request(container: FieldPath) -> int:
        asked, limit = (container["resources"][side][name] for side in ("requests", "limits"))
        return (asked if asked.present else limit).quantity.nanos

    sidecars = peak = 0
    for container in spec["initContainers"]:
        peak = max(peak, sidecars + request(container))
        if container["restartPolicy"].text == "Always":
            sidecars += request(container)
    return max(peak, sidecars + sum(map(request, spec["containers"])))
