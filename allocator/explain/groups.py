"""Nodes that fail in the same way, told once."""

from collections.abc import Hashable, Iterator, Sequence

from allocator.devices.search.bits import union
from allocator.explain.causes.found import clause
from allocator.explain.funnel import POOL_STEPS, Funnel, Step, clauses_of, passing
from allocator.explain.node_status import Diagnosis, NodeStatus, nearest_first
from allocator.nodes.rejections import Filter, Rejection
from allocator.report.workloads import FunnelStep, NodeGroup, NodeReason, RequestFunnel
from allocator.values.prose import agree, listed, plural, span

MOST_NAMES = 20
_MOST_GROUPS = 30
_MOST_FUNNELS = 10
_MOST_DEVICES = 16


def node_groups(diagnosis: Diagnosis) -> list[NodeGroup]:
    """Nearest first. Every node is in one group; those that fit have no reasons."""
    for coarseness in range(3):
        groups: dict[Hashable, list[NodeStatus]] = {}
        for status in diagnosis.statuses:
            groups.setdefault(_key(status, coarseness), []).append(status)
        if len(groups) <= _MOST_GROUPS:
            break
    ranked = sorted(groups.values(), key=lambda statuses: nearest_first(statuses)[0].rank, reverse=True)
    return [_group(diagnosis, statuses, index < _MOST_FUNNELS) for index, statuses in enumerate(ranked)]


def _key(status: NodeStatus, coarseness: int) -> Hashable:
    """Too many groups merge: first by keeping only the earliest reason, then by dropping what it names."""
    failure = status.failure
    devices = failure.step, failure.code, failure.funnel and failure.funnel.subrequest, failure.constraint
    if not coarseness:
        return devices, status.rejections
    if failure.step is not Step.FITS or not status.rejections:
        return devices
    return status.rejections[0] if coarseness == 1 else status.rejections[0].filter


def _group(diagnosis: Diagnosis, statuses: Sequence[NodeStatus], with_funnels: bool) -> NodeGroup:
    nearest = nearest_first(statuses)[0].node
    shown = with_funnels and statuses[0].failure.step is not Step.UNDECIDED
    funnels = [_funnel(diagnosis, nearest, each) for each in diagnosis.funnels(nearest).values()] if shown else []
    names = [diagnosis.name(status.node) for status in statuses[:MOST_NAMES]]
    return NodeGroup(len(statuses), names, reasons_of(diagnosis, statuses), diagnosis.name(nearest), funnels)


def reasons_of(diagnosis: Diagnosis, statuses: Sequence[NodeStatus]) -> list[NodeReason]:
    """The reasons that all these nodes share."""
    first = statuses[0]
    reasons = (
        [] if first.failure.step is Step.FITS else [NodeReason(first.failure.code, _devices_text(diagnosis, statuses))]
    )
    shared = [each for each in first.rejections if all(each in status.rejections for status in statuses)]
    if not shared and not reasons and first.rejections:
        subjects = dict.fromkeys(workload for status in statuses for workload in status.rejections[0].subjects)
        shared = [Rejection(first.rejections[0].filter, (f"(one of {len(subjects)})",))]
    return reasons + [NodeReason(each.filter.code, rejection_text(each)) for each in shared]


def _devices_text(diagnosis: Diagnosis, statuses: Sequence[NodeStatus]) -> str:
    failure = statuses[0].failure
    if failure.funnel is None:
        return {
            Step.GROUPS: "The free devices have no compatibility group in common.",
            Step.COMPETE: "Each request fits alone, but not all together.",
            Step.CONSTRAINT: "No choice of the free devices meets the constraints.",
        }.get(failure.step, "The search reached its limit.")
    label = diagnosis.label(statuses[0].node, failure.funnel.subrequest)
    if failure.constraint:
        return f"Too few devices for request {label} have {failure.constraint.text}."
    return request_text(label, [status.failure.funnel for status in statuses if status.failure.funnel])


def request_text(label: str, funnels: Sequence[Funnel]) -> str:
    """Why a request fails alone, on nodes where it stops at the same step."""
    step, subrequest = funnels[0].step, funnels[0].subrequest
    if step is Step.NO_DEVICES:
        return f"No device is in class {subrequest.device_class.name}, for request {label}."
    if step is Step.SELECTOR:
        return f"No device matches the selectors of request {label}."
    if step in POOL_STEPS:
        return f"The scheduler skips a pool that request {label} needs."
    counts, needs = [funnel.have for funnel in funnels], [funnel.need for funnel in funnels]
    most = max(counts) or 1
    be, have = agree(most, "is", "are"), agree(most, "has", "have")
    state = {
        Step.TOO_FEW: agree(most, "matches", "match"),
        Step.GATE: f"{be} usable under the feature gates",
        Step.TAINTED: f"{be} untainted",
        Step.IN_USE: f"{be} free",
        Step.CAPACITY: f"{have} the capacity",
        Step.GROUPS: f"{be} compatible with the devices in use",
        Step.COUNTERS: f"{agree(most, 'fits', 'fit')} the shared counters",
    }[step]
    need = (
        f"all {span(min(needs), max(needs))} matching devices" if subrequest.takes_all else plural(needs[0], "device")
    )
    found = f"{'at most ' if min(counts) < max(counts) else ''}{max(counts) or 'none'}"
    return f"Request {label} needs {need}; {found} {state}."


def _funnel(diagnosis: Diagnosis, node: int, funnel: Funnel) -> RequestFunnel:
    view = diagnosis.view(node)
    steps = [
        FunnelStep(step, label, mask.bit_count(), view.names(mask)[:_MOST_DEVICES])
        for step, label, mask in _stages(diagnosis, node, funnel)
    ]
    return RequestFunnel(diagnosis.label(node, funnel.subrequest), funnel.need, steps)


def _stages(diagnosis: Diagnosis, node: int, funnel: Funnel) -> Iterator[tuple[str, str, int]]:
    view, subrequest = diagnosis.view(node), funnel.subrequest
    yield "published", "published", view.reachable
    yield "class", f"class {subrequest.device_class.name}", (mask := funnel.classed)
    for each in clauses_of(subrequest, diagnosis.selectors):
        yield "selector", clause(each.text), (mask := passing(each, view, mask))
    yield "usable", "usable", funnel.usable
    yield "untainted", "untainted", funnel.untainted
    yield "free", "free", funnel.free
    yield "capacity", "enough capacity", funnel.roomy
    if diagnosis.start(node)[0].compatibility:
        yield "compatible", "compatible", funnel.compatible
    yield "counters", "within counters", (mask := funnel.affordable)
    problem, funnels = diagnosis.cycle.pending_claims(node).solver.problem(view), diagnosis.funnels(node)
    for constraint, groups in problem.groups.items():
        if constraint.covers(subrequest):
            bound = [r for r in problem.compiled.requests if all(map(constraint.covers, r))]
            # A value is of use only if every request that must match on it has enough devices with it.
            useful = (
                group
                for group in groups
                if constraint.kind != "matchAttribute"
                or all(any(_enough(funnels[each], group, problem.traits.shareable) for each in r) for r in bound)
            )
            yield "constraint", f"{constraint.kind} {constraint.text}", (mask := mask & union(useful))


def _enough(funnel: Funnel, group: int, shareable: int) -> bool:
    devices = funnel.affordable & group
    return devices.bit_count() >= funnel.need or bool(funnel.slot.repeat and devices & shareable)


def rejection_text(rejection: Rejection) -> str:
    """A sentence that holds for every node with this rejection."""
    subjects = listed(rejection.subjects)
    return {
        Filter.CORDON: "The node is cordoned.",
        Filter.TAINT: f"The pod does not tolerate the node taint {subjects}.",
        Filter.PORTS: f"Host port {subjects} is taken.",
        Filter.RESOURCES: "The node is at its limit of pods."
        if subjects == "pods"
        else f"The node is short of {subjects}.",
        Filter.DISK: f"Another pod on the node uses {subjects}.",
        Filter.ONCE_POD: f"Another pod uses PersistentVolumeClaim {subjects}, which is ReadWriteOncePod.",
        Filter.VOLUME_LIMIT: f"The node can attach no more volumes of {subjects}.",
        Filter.VOLUME_AFFINITY: f"The volume of PersistentVolumeClaim {subjects} cannot be reached from here.",
        Filter.NO_VOLUME: f"PersistentVolumeClaim {subjects} can get no volume here.",
        Filter.NO_STORAGE: f"There is too little free storage for PersistentVolumeClaim {subjects}.",
        Filter.VOLUME_ZONE: f"The volume of PersistentVolumeClaim {subjects} is in another zone.",
        Filter.SPREAD_LABEL: f"The node has no label {subjects} to spread over.",
        Filter.SPREAD: f"The pod would be spread too unevenly over {subjects}.",
        Filter.POD_AFFINITY: f"No pod that it must be near is in the same {subjects}.",
        Filter.ANTI_AFFINITY: f"A pod that it must avoid is in the same {subjects}.",
        Filter.REPELLED: f"A pod in the same {subjects} has an anti-affinity against it.",
        Filter.MAPPED_CLAIM: f"Claim {subjects} maps a device to node resources, and another pod has it.",
        Filter.POD_LEVEL_REQUEST: f"The pod-level request for {subjects} does not cover the devices.",
        Filter.POD_LEVEL_LIMIT: f"The pod-level limit for {subjects} does not cover the devices.",
        Filter.CLAIM: f"Claim {subjects} is allocated already, and cannot be used from here.",
    }.get(rejection.filter, "The pod's node selector or affinity rules the node out.")
