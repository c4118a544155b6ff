"""What the scheduler said about a pending pod, and why that may differ from our answer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from allocator.devices.budget import OutOfBudget
from allocator.kube import Caveat
from allocator.kube.core import Pod
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.placing import Placing

_MOST_EVENTS = 5
_LONG_WALK = 100_000
_MOST_WALKS = 3
_TELLING_CAVEATS = (
    "KnownSchedulerDefect", "GateAssumed", "NearestProfile", "OtherScheduler", "NotModelled", "BindingConditions",
    "ClaimNotGenerated", "NoPods", "NoClaims", "NodesInferred", "ObjectSkipped", "NominatedPods", "NoNamespaces",
    "KindForbidden", "KindUnread",
)  # fmt: skip


def scheduler_said(pod: Pod, cluster: Cluster) -> dict[str, Any]:
    """The pod's PodScheduled condition and its latest events."""
    condition, latest = pod.condition("PodScheduled"), cluster.events_of(pod)[:_MOST_EVENTS]
    return {
        "condition": condition
        and {
            "status": condition.status,
            "reason": condition.reason,
            "message": condition.message,
            "time": condition.last_transition_time,
        },
        "events": [
            {"reason": e.reason, "message": e.message, "count": e.count, "time": e.last_timestamp} for e in latest
        ],
    }


def possible_reasons(placing: Placing, caveats: Sequence[Caveat]) -> Iterator[Caveat]:
    """For a pending pod that fits: what could account for the difference, likeliest first."""
    attempt = placing.first
    assert attempt
    if slow := _slow_node(placing):
        yield Caveat(
            "SchedulerTimeout",
            f"On {slow} the scheduler's search takes more than {_LONG_WALK:,} steps, and may hit its limit of 10 s.",
        )
    yield from (each for each in (*caveats, *attempt.cluster.caveats) if each.code in _TELLING_CAVEATS)
    yield Caveat(
        "Configuration",
        f"The scheduler may run with other feature gates or plugins than the {attempt.cluster.kubernetes} used here.",
    )
    yield Caveat(
        "StaleSnapshot",
        "The snapshot may have been taken just after room became free, or another pending pod may get it first. "
        "Take a new one.",
    )


def _slow_node(placing: Placing) -> str:
    attempt = placing.first
    assert attempt
    distinct = {attempt.devices(node): node for node in reversed(attempt.feasible)}
    for node in sorted(distinct.values())[:_MOST_WALKS]:
        view = attempt.cluster.inventory.views[node]
        try:
            if not attempt.wants(node).solver.plain_walk_ends(view, attempt.state.holdings.usage(view), _LONG_WALK):
                return attempt.cluster.table.names[node]
        except OutOfBudget:
            break
    return ""
