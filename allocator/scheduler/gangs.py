"""Gang scheduling: a group's pods keep their nodes only if at least `minCount` of them get one."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from itertools import groupby, takewhile
from typing import TYPE_CHECKING, NamedTuple

from allocator.cluster.pod_groups import group_named_by
from allocator.report.facts import GangShort
from allocator.scheduler.claims import PreFilterFailure
from allocator.scheduler.workloads import Gang, Workload

if TYPE_CHECKING:
    from allocator.scheduler.schedule import ScheduleResult


class GangCount(NamedTuple):
    """A gang that falls short: its `members`, and those that have a node or would `fit`."""

    members: int
    fit: int


def all_or_nothing(own: ScheduleResult) -> ScheduleResult:
    """The members are placed one by one, and no choice is revisited. The workload's own pods come last."""
    gang, first = own.workload.gang, own.first
    if gang is None or first is None or first.blocked or own.verdict in ("error", "unknown"):
        return own
    if gang.min_count is None:
        return _not_queued(own, GangShort(gang=gang.title, problem="absent"))
    bound = {each.name for each in own.before.bound_pods if gang.group and group_named_by(each.pod) == gang.group}
    if len(bound) + len(own.placements) >= gang.min_count:
        return own
    waiting = [*_peers(gang, bound), *(dataclasses.replace(own.workload, sets=(each,)) for each in own.workload.sets)]
    members = len(bound) + sum(each.wanted for each in waiting)
    if members < gang.min_count:
        return _not_queued(
            own, GangShort(gang=gang.title, problem="too-few", min_count=gang.min_count, members=members)
        )
    fit, state, failed, preemptions = len(bound), own.before, [], []
    for member in waiting:
        trial = own.place_alone(member, state)
        fit, state = fit + len(trial.placements), trial.after
        preemptions += trial.preemptions
        if fit >= gang.min_count:
            return dataclasses.replace(own, preemptions=own.preemptions or preemptions)
        if trial.stuck:
            failed.append(trial)
    # A failure of its own pods is the one to explain, since only those can be changed by a fix.
    shown = next((each for each in failed if each.verdict == "unknown"), None) or next(
        (each for each in failed if each.workload.key == own.workload.key), failed[0]
    )
    stuck_set, placements = None, own.placements
    if shown.workload.key == own.workload.key:
        stuck_set = shown.stuck_set
        earlier = takewhile(lambda each: each is not stuck_set, own.workload.sets)
        placements = placements[: sum(each.count for each in earlier) + len(shown.placements)]
    return dataclasses.replace(
        own,
        after=own.before,
        placements=placements,
        stuck=shown.stuck,
        stuck_set=stuck_set,
        stuck_pod=shown.stuck_pod,
        gang_count=GangCount(members, fit),
    )


def _peers(gang: Gang, bound: set[str]) -> Iterator[Workload]:
    """One pod set each. New pods that are alike make one set, which is faster to place."""
    sets = [
        (peer, each) for peer in gang.peers for each in peer.sets if f"{peer.namespace}/{each.name_of(0)}" not in bound
    ]
    for _, run in groupby(
        sets, lambda pair: pair[0].key if pair[0].stored else (pair[1].pod.spec, pair[1].pod.metadata.labels)
    ):
        alike = list(run)
        names = [each.name_of(index) for _, each in alike for index in range(each.count)]
        peer, first = alike[0]
        yield dataclasses.replace(peer, sets=(dataclasses.replace(first, count=len(names), name_of=names.__getitem__),))


def _not_queued(own: ScheduleResult, fact: GangShort) -> ScheduleResult:
    """The scheduler does not try the pod, and says nothing."""
    cycle, replicas = own.cycles[0].on(own.before), own.workload.sets[0]
    cycle.blocked = PreFilterFailure("gang", fact.gang, fact=fact)
    return dataclasses.replace(
        own,
        after=own.before,
        placements=[],
        cycles=[cycle],
        preemptions=[],
        stuck=cycle,
        stuck_set=replicas,
        stuck_pod=replicas.name_of(0),
        gang_count=GangCount(fact.members, 0),
    )
