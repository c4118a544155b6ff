"""Why a pod that fits got these devices, on this node."""

from collections.abc import Iterator

from allocator.devices.compiled import RESULT_LIMIT, Request, SubRequest
from allocator.devices.search.bits import union
from allocator.explain.funnel import Step
from allocator.explain.groups import request_text
from allocator.explain.node_status import Diagnosis
from allocator.report.workloads import DeviceChoice, LostAlternative
from allocator.scheduler.schedule import Placement
from allocator.values.prose import agree, listed, plural


def choices(diagnosis: Diagnosis, placement: Placement) -> Iterator[DeviceChoice]:
    """For each request of the first replica, its devices and the alternatives that lost."""
    node, view = placement.node, diagnosis.view(placement.node)
    earlier = 0
    for request in diagnosis.cycle.pending_claims(node).solver.compiled.requests:
        picks = [(slot.subrequest, position) for slot, position in placement.picks if slot.subrequest in request]
        subrequest, mask = picks[0][0], union(1 << position for _, position in picks)
        yield DeviceChoice(
            diagnosis.label(node, subrequest),
            [view.device(position).name for _, position in picks],
            _why(diagnosis, node, subrequest, mask, earlier),
            [_lost(diagnosis, placement, request, each) for each in request[: request.index(subrequest)]],
        )
        earlier |= mask & ~diagnosis.start(node)[0].traits.shareable


def _why(diagnosis: Diagnosis, node: int, subrequest: SubRequest, mask: int, earlier: int) -> str:
    view = diagnosis.view(node)
    head = f"Request {diagnosis.label(node, subrequest)} gets {listed(view.names(mask), 4)}"
    if subrequest.takes_all:
        return f"{head}: every device that matches."
    free = diagnosis.funnels(node)[subrequest].affordable & ~earlier | mask
    if free == mask:
        return f"{head}: the only {agree(mask.bit_count(), 'match', 'matches')} left."
    skipped = view.names(free & ~mask & (1 << mask.bit_length()) - 1)
    if not skipped:
        return f"{head}: the first of {plural(free.bit_count(), 'free match', 'free matches')}, in the order published."
    return f"{head}. With {listed(skipped, word='or')}, listed earlier, the rest of the pod would not fit."


def _lost(diagnosis: Diagnosis, placement: Placement, request: Request, subrequest: SubRequest) -> LostAlternative:
    node = placement.node
    funnel, label = diagnosis.funnels(node)[subrequest], diagnosis.label(node, subrequest)
    others = sum(
        slot.subrequest.claim == subrequest.claim and slot.subrequest not in request for slot, _ in placement.picks
    )
    if funnel.step is not Step.FITS:
        message = request_text(label, [funnel])
    elif funnel.need + others > RESULT_LIMIT:
        message = f"Request {label} would take its claim past {RESULT_LIMIT} devices."
    else:
        compiled = diagnosis.cycle.pending_claims(node).solver.compiled
        rivals = ["the other requests"] if len(compiled.requests) > 1 else []
        if any(each.covers(subrequest) for each in compiled.constraints):
            rivals.append("the constraints")
        message = f"Request {label} finds enough devices alone, but not given {listed(rivals)}."
    return LostAlternative(label, message)
