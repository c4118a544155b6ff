"""The idle cluster, which tells whether waiting can help."""

from __future__ import annotations

import dataclasses

from allocator.cluster.cluster import Cluster, per_cluster
from allocator.cluster.state import State, claims_named_by, stays_put
from allocator.nodes.affinity import attracting_terms, attracts
from allocator.scheduler.workloads import Subject

_UNUSED: dict[str, list[object]] = {"flavorsReservation": [], "flavorsUsage": []}


@per_cluster
def with_idle_queues(cluster: Cluster) -> Cluster:
    """The cluster with none of Kueue's quota in use."""
    others = tuple(
        raw | {"status": raw["status"] | _UNUSED}
        if raw["kind"] == "ClusterQueue" and isinstance(raw.get("status"), dict)
        else raw
        for raw in cluster.objects.others
    )
    return cluster.holding(dataclasses.replace(cluster.objects, others=others))


def idle_state(cluster: Cluster, state: State, subject: Subject) -> State:
    """Keeps DaemonSet and static pods, the pods that the workload's affinity needs, their claims and its own."""
    pods = [each.pod for each in subject.sets]
    drawn = [pod for pod in pods if attracting_terms(pod)]
    kept = [
        resident
        for resident in state.residents
        if stays_put(resident.pod) or any(attracts(pod, resident.pod, cluster.namespaces) for pod in drawn)
    ]
    names = {resident.name for resident in kept}
    own = {name for pod in pods for name in claims_named_by(pod)}
    users = {
        claim: staying
        for claim, all_users in (state.users.items() if kept else ())
        if (staying := tuple(user for user in all_users if user in names))
    }
    claims = {name: state.claims[name] for name in own.union(users) if name in state.claims}
    return State(cluster.table, cluster.inventory, claims, kept, users)
