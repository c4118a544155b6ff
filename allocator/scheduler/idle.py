"""The idle cluster, which tells whether waiting can help."""

import dataclasses
from collections.abc import Collection
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster, per_cluster
from allocator.cluster.pod_groups import group_named_by
from allocator.cluster.state import ClusterState, claims_named_by, is_daemon_or_static
from allocator.kube.kinds import kind_of
from allocator.kube.quotas import ResourceQuotaStatus
from allocator.nodes.affinity import attracting_terms, attracts
from allocator.scheduler.workloads import Workload

_UNUSED: dict[str, list[object]] = {"flavorsReservation": [], "flavorsUsage": []}
_idle_states: WeakKeyDictionary[ClusterState, ClusterState] = WeakKeyDictionary()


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
    bound_pods, names = state.bound_pods, set(keep)
    kept = [each for each in bound_pods if each.name in names] if names else []
    kept += (
        each for each in (bound_pods if gang and gang.group else ()) if gang and group_named_by(each.pod) == gang.group
    )
    for pod in drawn:
        selected = bound_pods.maybe_selected_by(term.label_selector for term in attracting_terms(pod))
        kept += (each for each in selected if attracts(pod, each.pod, cluster.namespaces))
    idle = _with_daemons_alone(cluster).copy()
    staying = {each.name: each for each in kept if not is_daemon_or_static(each.pod)}
    for pod_info in staying.values():
        idle.bind(pod_info, [(each, each.status.allocation) for each in state.claims_of(pod_info)])
    for name in {name for pod in pods for name in claims_named_by(pod)}:
        if name in state.claims and name not in idle.claims:
            idle.add_claim(state.claims[name])
    return idle


def _with_daemons_alone(cluster: Cluster) -> ClusterState:
    state = cluster.state
    if state not in _idle_states:
        kept = [pod_info for pod_info in state.bound_pods if is_daemon_or_static(pod_info.pod)]
        names = {pod_info.name for pod_info in kept}
        users = {
            claim: own for claim, users in state.users.items() if (own := tuple(filter(names.__contains__, users)))
        }
        claims = {name: state.claims[name] for name in users if name in state.claims}
        idle = ClusterState(cluster.table, cluster.inventory, claims, kept, users)
        idle.keeps_attachments = False
        _idle_states[state] = idle
    return _idle_states[state]
