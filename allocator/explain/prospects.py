"""Whether a workload that waits for quota would start once it had it."""

from __future__ import annotations

from allocator.explain.causes import cause_of
from allocator.explain.new_nodes import device_failures
from allocator.explain.survey import Survey
from allocator.explain.wording import cause_dict
from allocator.explain.wording.phrases import lower
from allocator.kube import Caveat
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.idle import idle_state, with_idle_queues
from allocator.pipeline.road import Journey, Road
from allocator.pipeline.settings import Terms
from allocator.pipeline.work import Work


def prospects(work: Work, cluster: Cluster, terms: Terms, journey: Journey) -> tuple[bool | None, list[Caveat]]:
    """`waitingHelps`, from the idle cluster with idle queues, and what would stop the workload there."""
    subject, nodes = journey.admission.subject, journey.placing.nodes
    road = Road(work, with_idle_queues(cluster), terms, None if len(nodes) == len(cluster.table) else nodes)
    (idle,), _ = road.provide(
        [road.travel(subject, idle_state(cluster, journey.placing.before, subject))], device_failures
    )
    if idle.verdict in ("schedulable", "provisionable", "unknown"):
        return None if idle.verdict == "unknown" else True, []
    if refusal := idle.admission.refusal:
        why = refusal.summary
    else:
        assert idle.placing.stuck
        why = cause_dict(cause_of(Survey(idle.placing.stuck)))[1]
    return False, [Caveat("StuckAfterQuota", f"Even with all quota and nodes free it would not start: {lower(why)}")]
