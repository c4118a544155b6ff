"""Which of a snapshot's waiting workloads fit once a what-if has added nodes."""

from allocator.cluster.cluster import Cluster
from allocator.devices.context import RunContext
from allocator.pipeline.certainty import certainty_of, uncertainties_of
from allocator.pipeline.run import Pipeline, backlog
from allocator.pipeline.whatif import WhatIf
from allocator.report.whole import Backlog, UnstuckWorkload

_MOST_ROWS = 200


def backlog_after(context: RunContext, before: Cluster, whatif: WhatIf) -> Backlog:
    """One that fits `before` the changes too takes its room, and is not counted."""
    cluster, state, waiting = whatif.cluster, whatif.evictions.state, backlog(whatif.cluster)
    pipeline, found = Pipeline(context, cluster, whatif.options), Backlog([])
    for done, workload in enumerate(waiting):
        (result,), _ = pipeline.run([workload], state, provision=False)
        earlier = None
        if result.fits:
            (earlier,), _ = Pipeline(context, before, whatif.options).run([workload], before.state, provision=False)
        if result.scheduling.verdict == "unknown" or context.is_overdue():
            found.not_tried = len(waiting) - done
            break
        if earlier is None:
            found.still_stuck += 1
            continue
        state = result.scheduling.after
        if not earlier.fits:
            certainty = certainty_of(earlier, before)
            reasons = (*uncertainties_of(result.scheduling), *certainty.reasons, certainty.disagreement)
            nodes = dict.fromkeys(cluster.table.names[each.node] for each in result.scheduling.placements)
            uncertainty = next((each.message for each in reasons if each), None)
            found.unstuck.append(UnstuckWorkload(*workload.key, list(nodes), uncertainty))
    found.unstuck, found.unstuck_count = found.unstuck[:_MOST_ROWS], len(found.unstuck)
    return found
