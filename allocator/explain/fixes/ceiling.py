"""For a workload that fits not even the idle cluster, the most that it could ever get."""

from collections.abc import Callable, Iterator

from allocator.devices.compiled import RESULT_LIMIT
from allocator.explain.fixes.proposals import at_fault
from allocator.explain.fixes.request_edits import count_edit
from allocator.explain.fixes.search import FixSearch
from allocator.explain.node_status import Diagnosis
from allocator.pipeline.proposals import Proposal, largest
from allocator.pipeline.rerun import Reruns, Scenario
from allocator.scheduler.schedule import ScheduleResult
from allocator.values.prose import plural

_ON_IDLE = "Even with all other workloads gone, at most"


def ceiling(
    scenario: Scenario, idle: ScheduleResult, on_idle: Callable[[ScheduleResult], ScheduleResult]
) -> Iterator[str]:
    """`idle` is its attempt on the idle cluster, and `on_idle` makes such an attempt out of any other."""
    assert idle.stuck
    if idle.progress:
        yield f"{_ON_IDLE} {plural(idle.progress, 'replica')} could ever fit."
        return
    search = FixSearch(Reruns(scenario), (), idle, Diagnosis(idle.stuck))
    status = search.diagnosis.furthest()
    for funnel in at_fault(search.diagnosis, status)[:1] if status else ():
        assert status
        propose = count_edit(search, status.node, funnel.subrequest)
        if propose is None or funnel.subrequest.takes_all or not funnel.selected:
            return
        most = min(funnel.need - 1, RESULT_LIMIT, funnel.need if funnel.slot.repeat else funnel.untainted.bit_count())
        counts = {propose(count).identity: count for count in range(1, most + 1)}

        def works(proposal: Proposal) -> bool:
            after = search.after(proposal)
            return bool(after and not (after.stuck and on_idle(after).stuck))

        if found := largest(works, most, propose):
            label = search.diagnosis.label(status.node, funnel.subrequest)
            yield f"{_ON_IDLE} {plural(counts[found.identity], 'device')} could ever fit in request {label}."
