"""LimitRanges: the defaults that they fill in, and the bounds that they set. The messages are the API server's."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from allocator.kube.core import Container, Pod, PodSpec, ResourceRequirements
from allocator.kube.paths import Path
from allocator.kube.quotas import LimitRange, LimitRangeItem
from allocator.kube.storage import PersistentVolumeClaim
from allocator.quota.charges import total_of
from allocator.values import NANO, Quantity

Quantities = Mapping[str, Quantity]


def defaults(limit_ranges: Sequence[LimitRange]) -> ResourceRequirements:
    """What a container gets where it says nothing. The first LimitRange wins, and within it the last item."""
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    for item in _for_containers(limit_ranges[::-1]):
        requests, limits = requests | item.default_request, limits | item.default
    return ResourceRequirements(requests=requests, limits=limits)


def with_defaults(spec: PodSpec, limit_ranges: Sequence[LimitRange]) -> PodSpec:
    given = defaults(limit_ranges)
    if not given.requests:
        return spec

    def filled(container: Container) -> Container:
        own = container.resources
        requests, limits = given.requests | own.requests, given.limits | own.limits
        return replace(container, resources=replace(own, requests=requests, limits=limits))

    return replace(
        spec, containers=tuple(map(filled, spec.containers)), init_containers=tuple(map(filled, spec.init_containers))
    )


def containers_of(spec: PodSpec) -> Iterator[tuple[Path, Container]]:
    """Each container with its path in the pod's spec."""
    yield from ((("containers", index), each) for index, each in enumerate(spec.containers))
    yield from ((("initContainers", index), each) for index, each in enumerate(spec.init_containers))


def requests_above_limits(spec: PodSpec) -> Iterator[tuple[Path, str]]:
    """The faults that a default limit causes in a pod that was valid as written."""
    for path, container in containers_of(spec):
        for name, limit in container.resources.limits.items():
            request = container.resources.requests.get(name)
            if request and request > limit:
                message = f'Invalid value: "{request}": must be less than or equal to {name} limit of {limit}'
                yield (*path, "resources", "requests"), message


def violations(subject: Pod | PersistentVolumeClaim, limit_range: LimitRange) -> list[str]:
    found: list[str] = []
    for item in limit_range.spec.limits:
        if isinstance(subject, PersistentVolumeClaim):
            if item.type == "PersistentVolumeClaim":
                found += _out_of_bounds(item, subject.spec.resources.requests, None)
        elif item.type == "Pod":
            found += _out_of_bounds(item, total_of(subject, "requests"), total_of(subject, "limits"))
        elif item.type == "Container":
            for _, container in containers_of(subject.spec):
                found += _out_of_bounds(item, container.resources.requests, container.resources.limits)
    return list(dict.fromkeys(found))


def _out_of_bounds(item: LimitRangeItem, requests: Quantities, limits: Quantities | None) -> Iterator[str]:
    """A PersistentVolumeClaim has no `limits`."""
    for name, least in item.min.items():
        request, limit = requests.get(name), (limits or {}).get(name)
        rule = f"minimum {name} usage per {item.type} is {least}"
        if request is None:
            yield f"{rule}.  No request is specified"
        elif request < least:
            yield f"{rule}, but request is {request}"
        elif limit is not None and limit < least:
            yield f"{rule}, but limit is {limit}"
    for name, most in item.max.items():
        request, limit = requests.get(name), (limits or {}).get(name)
        rule = f"maximum {name} usage per {item.type} is {most}"
        if (request if limits is None else limit) is None:
            yield f"{rule}.  No {'request' if limits is None else 'limit'} is specified"
        elif limit is not None and limit > most:
            yield f"{rule}, but limit is {limit}"
        elif request is not None and request > most:
            yield f"{rule}, but request is {request}"
    for name, ratio in item.max_limit_request_ratio.items() if limits is not None else ():
        request, limit = requests.get(name), (limits or {}).get(name)
        rule = f"{name} max limit to request ratio per {item.type} is {ratio}, but"
        if not (request and request.nanos):
            yield f"{rule} no request is specified or request is 0"
        elif not (limit and limit.nanos):
            yield f"{rule} no limit is specified or limit is 0"
        elif limit.nanos * NANO > ratio.nanos * request.nanos:
            yield f"{rule} provided ratio is {limit.nanos / request.nanos:f}"


def within_bounds(resources: ResourceRequirements, limit_ranges: Sequence[LimitRange]) -> ResourceRequirements:
    """The nearest requests and limits that the bounds for a container allow."""
    requests = dict(resources.requests)
    limits = {name: max(limit, requests.get(name, limit)) for name, limit in resources.limits.items()}
    for item in _for_containers(limit_ranges):
        for amounts in (requests, limits):
            for name, amount in amounts.items():
                raised = max(amount, item.min.get(name, amount))
                amounts[name] = min(raised, item.max.get(name, raised))
        for name, ratio in item.max_limit_request_ratio.items():
            if request := requests.get(name):
                most = Quantity(request.nanos * ratio.nanos // NANO, request.style)
                limits[name] = min(limits.get(name, most), most)
    return replace(resources, requests=requests, limits=limits)


def _for_containers(limit_ranges: Sequence[LimitRange]) -> Iterator[LimitRangeItem]:
    return (item for each in limit_ranges for item in each.spec.limits if item.type == "Container")
