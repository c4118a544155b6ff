"""For a workload that fits not even the idle cluster, the most that it could ever get."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from allocator.devices.compiled import RESULT_LIMIT
from allocator.explain.fixes.proposals import at_fault
from allocator.explain.fixes.request_edits import count_edit
from allocator.explain.fixes.search import FixSearch
from allocator.explain.node_status import Diagnosis
from allocator.pipeline.proposals import Proposal, largest
from allocator.pipeline.rerun import Reruns, Scenario
from allocator.scheduler.schedule import ScheduleResult
from allocator.values.prose import plural


class IdleMaximum(NamedTuple):
    """The most that could ever fit, such as `8 devices`, and for devices the request."""

    amount: str
    request: str = ""

    @property
    def sentence(self) -> str:
        where = f" in request {self.request}" if self.request else ""
        return f"Even on an idle cluster, at most {self.amount} could ever fit{where}."


def idle_maximum(
    scenario: Scenario, idle: ScheduleResult, on_idle: Callable[[ScheduleResult], ScheduleResult]
) -> Iterator[IdleMaximum]:
    """`idle` is its attempt on the idle cluster, and `on_idle` makes such an attempt out of any other."""
    assert idle.stuck
    if idle.progress:
        yield IdleMaximum(plural(idle.progress, "replica"))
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
            yield IdleMaximum(plural(counts[found.identity], "device"), label)
