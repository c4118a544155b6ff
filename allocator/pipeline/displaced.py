"""Running pods that a change disturbs, and whether they could be placed again."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from allocator.kube.core import Pod
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.placing import Placing, place
from allocator.pipeline.state import State
from allocator.pipeline.subjects import Subject, for_pod
from allocator.pipeline.work import Work


class Displaced(NamedTuple):
    """`pod` is as it ran, on its old node."""

    pod: Pod
    evicted: bool
    placing: Placing


def place_evicted(work: Work, cluster: Cluster, pods: tuple[Pod, ...]) -> Iterator[Displaced]:
    """Highest priority first, each on top of those before."""
    state = cluster.state
    for pod in sorted(pods, key=lambda pod: (-(pod.spec.priority or 0), pod.key)):
        placing = place(work, cluster, state, _unbound(pod), range(len(cluster.table)))
        state = placing.after
        yield Displaced(pod, True, placing)


def restart_each(work: Work, cluster: Cluster, state: State, names: frozenset[str]) -> Iterator[Displaced]:
    """Each pod on its own, as if it restarted while all the others kept running."""
    residents = [resident for resident in state.residents if resident.name in names and resident.pod.spec.node_name]
    for done, resident in enumerate(residents):
        work.control.report(done, len(residents), "Checking running pods")
        without = state.copy()
        without.evict(resident)
        subject = _unbound(resident.pod)
        placing = place(work, cluster, without, subject, [resident.node])
        if placing.stuck:
            placing = place(work, cluster, without, subject, range(len(cluster.table)))
        yield Displaced(resident.pod, False, placing)


def _unbound(pod: Pod) -> Subject:
    return for_pod(replace(pod, spec=replace(pod.spec, node_name="")))
