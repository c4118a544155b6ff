"""The idle cluster, which tells whether waiting can help."""

import dataclasses

from allocator.cluster.cluster import Cluster, per_cluster
from allocator.cluster.state import ClusterState, claims_named_by, is_daemon_or_static
from allocator.nodes.affinity import attracting_terms, attracts
from allocator.scheduler.workloads import Workload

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
    return cluster.with_objects(dataclasses.replace(cluster.objects, others=others))


def idle_state(cluster: Cluster, state: ClusterState, workload: Workload) -> ClusterState:
    """Keeps DaemonSet and static pods, the pods that the workload's affinity needs, their claims and its own."""
    pods = [each.pod for each in workload.sets]
    drawn = [pod for pod in pods if attracting_terms(pod)]
    kept = [
        pod_info
        for pod_info in state.bound_pods
        if is_daemon_or_static(pod_info.pod) or any(attracts(pod, pod_info.pod, cluster.namespaces) for pod in drawn)
    ]
    names = {pod_info.name for pod_info in kept}
    own = {name for pod in pods for name in claims_named_by(pod)}
    users = {
        claim: staying
        for claim, all_users in (state.users.items() if kept else ())
        if (staying := tuple(user for user in all_users if user in names))
    }
    claims = {name: state.claims[name] for name in own.union(users) if name in state.claims}
    return ClusterState(cluster.table, cluster.inventory, claims, kept, users)
