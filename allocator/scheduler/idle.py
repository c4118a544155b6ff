"""The idle cluster, which tells whether waiting can help."""

import dataclasses
from collections.abc import Collection

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster, per_cluster
from allocator.cluster.pod_groups import group_named_by
from allocator.cluster.state import ClusterState, claims_named_by, is_daemon_or_static
from allocator.kube.kinds import kind_of
from allocator.kube.quotas import ResourceQuotaStatus
from allocator.nodes.affinity import attracting_terms, attracts
from allocator.scheduler.workloads import Workload

_UNUSED: dict[str, list[object]] = {"flavorsReservation": [], "flavorsUsage": []}


@per_cluster
def with_idle_queues(cluster: Cluster) -> Cluster:
    """The cluster with none of Kueue's quota in use, and none of a ResourceQuota's."""
    others = tuple(
        raw | {"status": raw["status"] | _UNUSED}
        if raw["kind"] == "ClusterQueue" and isinstance(raw.get("status"), dict)
        else raw
        for raw in cluster.objects.others
        if kind_of(raw) != "Workload"
    )
    quotas = tuple(replace(each, status=ResourceQuotaStatus(hard=each.hard)) for each in cluster.objects.quotas)
    return cluster.with_objects(dataclasses.replace(cluster.objects, others=others, quotas=quotas))


def idle_state(cluster: Cluster, state: ClusterState, workload: Workload, keep: Collection[str] = ()) -> ClusterState:
    """Keeps the pods in `keep`, DaemonSet and static pods, and those that the workload's affinity or gang needs.

    Their claims stay allocated, and so do the workload's own.
    """
    gang = workload.gang
    pods = [each.pod for member in (workload, *(gang.peers if gang else ())) for each in member.sets]
    drawn = [pod for pod in pods if attracting_terms(pod)]
    kept = [
        pod_info
        for pod_info in state.bound_pods
        if is_daemon_or_static(pod_info.pod)
        or pod_info.name in keep
        or (gang and gang.group and group_named_by(pod_info.pod) == gang.group)
        or any(attracts(pod, pod_info.pod, cluster.namespaces) for pod in drawn)
    ]
    names = {pod_info.name for pod_info in kept}
    own = {name for pod in pods for name in claims_named_by(pod)}
    users = {
        claim: staying
        for claim, all_users in (state.users.items() if kept else ())
        if (staying := tuple(user for user in all_users if user in names))
    }
    claims = {name: state.claims[name] for name in own.union(users) if name in state.claims}
    idle = ClusterState(cluster.table, cluster.inventory, claims, kept, users)
    idle.keeps_attachments = False
    return idle
