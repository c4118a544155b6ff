"""Why a pod that fits got these devices, on this node."""

from __future__ import annotations

from collections.abc import Iterator

from allocator.devices.demand import RESULT_LIMIT, Ask, Request
from allocator.devices.search.bits import union
from allocator.explain.funnel import Step
from allocator.explain.groups import request_text
from allocator.explain.node_status import Survey
from allocator.report.workloads import DeviceChoice, LostAlternative
from allocator.scheduler.schedule import Placement
from allocator.values.prose import agree, listed, plural


def choices(survey: Survey, placement: Placement) -> Iterator[DeviceChoice]:
    """For each request of the first replica, its devices and the alternatives that lost."""
    node, view = placement.node, survey.view(placement.node)
    earlier = 0
    for request in survey.attempt.wants(node).solver.demand.requests:
        picks = [(slot.ask, position) for slot, position in placement.picks if slot.ask in request]
        ask, mask = picks[0][0], union(1 << position for _, position in picks)
        yield DeviceChoice(
            survey.label(node, ask),
            [view.device(position).name for _, position in picks],
            _why(survey, node, ask, mask, earlier),
            [_lost(survey, placement, request, each) for each in request[: request.index(ask)]],
        )
        earlier |= mask & ~survey.start(node)[0].traits.shareable


def _why(survey: Survey, node: int, ask: Ask, mask: int, earlier: int) -> str:
    view = survey.view(node)
    head = f"Request {survey.label(node, ask)} gets {listed(view.names(mask), 4)}"
    if ask.takes_all:
        return f"{head}: every device that matches."
    free = survey.funnels(node)[ask].affordable & ~earlier | mask
    if free == mask:
        return f"{head}: the only {agree(mask.bit_count(), 'match', 'matches')} left."
    skipped = view.names(free & ~mask & (1 << mask.bit_length()) - 1)
    if not skipped:
        return f"{head}: the first of {plural(free.bit_count(), 'free match', 'free matches')}, in the order published."
    return f"{head}. With {listed(skipped, word='or')}, listed earlier, the rest of the pod would not fit."


def _lost(survey: Survey, placement: Placement, request: Request, ask: Ask) -> LostAlternative:
    node = placement.node
    funnel, label = survey.funnels(node)[ask], survey.label(node, ask)
    others = sum(slot.ask.claim == ask.claim and slot.ask not in request for slot, _ in placement.picks)
    if funnel.step is not Step.FITS:
        message = request_text(label, [funnel])
    elif funnel.need + others > RESULT_LIMIT:
        message = f"Request {label} would take its claim past {RESULT_LIMIT} devices."
    else:
        demand = survey.attempt.wants(node).solver.demand
        rivals = ["the other requests"] * (len(demand.requests) > 1)
        rivals += ["the constraints"] * any(each.covers(ask) for each in demand.constraints)
        message = f"Request {label} finds enough devices alone, but not given {listed(rivals)}."
    return LostAlternative(label, message)
