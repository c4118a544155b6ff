"""Which pods may be evicted so that they start again on another node."""

from collections.abc import Collection, Sequence

from allocator.cluster import budgets
from allocator.cluster.budgets import Budgets, is_healthy
from allocator.cluster.cluster import Cluster, per_cluster
from allocator.cluster.controllers import owner_of
from allocator.cluster.pod_groups import group_named_by
from allocator.cluster.replacements import Replacements
from allocator.cluster.state import full_name, is_daemon_or_static, is_finished
from allocator.kube.core import Pod
from allocator.kube.kept_fields import DO_NOT_MOVE
from allocator.kube.objects import ObjectKey, object_text
from allocator.kueue.workloads import is_placed_by_kueue


@per_cluster
def _obstacles(cluster: Cluster) -> dict[str, str]:
    """Filled in as pods are asked about."""
    return {}


@per_cluster
def _owners_of_pending_pods(cluster: Cluster) -> set[ObjectKey | None]:
    return {owner_of(pod) for pod in cluster.objects.pods if not (pod.spec.node_name or is_finished(pod))}


class MovablePods:
    """The rules for a move. `keep` are pods that the user wants left alone: `namespace/name`, or a namespace."""

    def __init__(self, cluster: Cluster, keep: Collection[str] = ()) -> None:
        self._cluster, self._keep = cluster, frozenset(keep)
        self._budgets = Budgets(cluster.objects, cluster.objects.pods)
        self._replacements = Replacements(cluster.objects, ())
        self._known = _obstacles(cluster)

    def obstacle(self, pod: Pod) -> str:
        """Why a pod is not moved; empty if it may be."""
        name = full_name(pod)
        if pod.namespace in self._keep or name in self._keep:
            return "It is among the pods to keep."
        if name not in self._known:
            self._known[name] = self._own_obstacle(pod)
        return self._known[name]

    def _own_obstacle(self, pod: Pod) -> str:
        marks = pod.metadata.labels | pod.metadata.annotations
        if mark := next((key for key, value in DO_NOT_MOVE.items() if marks.get(key) == value), ""):
            return f"It is marked `{mark}: {marks[mark]}`."
        if is_daemon_or_static(pod):
            return "It belongs to its node."
        if group_named_by(pod):
            return "It is part of a gang."
        if is_placed_by_kueue(pod) or self._cluster.kueue.workloads.is_assigned(pod):
            return "Kueue decides whether and where its replacement runs."
        return self._not_replaced(pod, [pod]) or self._not_evicted(pod) or self._other_claims(pod)

    def not_replaced_together(self, pods: Sequence[Pod]) -> Pod | None:
        """The first pod that is one eviction too many for its Job."""
        by_owner: dict[ObjectKey | None, list[Pod]] = {}
        for pod in pods:
            own = by_owner.setdefault(owner_of(pod), [])
            own.append(pod)
            if len(own) > 1 and self._not_replaced(pod, own):
                return pod
        return None

    def _not_replaced(self, pod: Pod, evicted: Sequence[Pod]) -> str:
        replacement, owner = self._replacements.after(evicted).of(pod), owner_of(pod)
        if replacement.lost or replacement.uncertainty:
            return replacement.uncertainty.message if replacement.uncertainty else replacement.lost
        if owner and owner in _owners_of_pending_pods(self._cluster):
            return f"{object_text(owner)} has a pending pod, which could take the place of its replacement."
        return ""

    def _not_evicted(self, pod: Pod) -> str:
        if pod.metadata.deletion_timestamp or not is_healthy(pod):
            return "It is not ready, so its replacement may not get ready either."
        refusal = self._budgets.refusal(pod)
        if name := self._budgets.unreadable.get(pod.namespace):
            return f"PodDisruptionBudget {name} cannot be read."
        return refusal or self._cluster.objects.record.gap(budgets.KIND)

    def _other_claims(self, pod: Pod) -> str:
        """A replacement gets new claims from the templates, which may have changed or gone."""
        cluster = self._cluster
        generated = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
        lists_templates = cluster.templates or "ResourceClaimTemplate" in cluster.objects.record.read
        for entry in pod.spec.resource_claims:
            claim = cluster.state.claims.get(f"{pod.namespace}/{generated.get(entry.name)}")
            if claim and entry.resource_claim_template_name:
                name = f"{pod.namespace}/{entry.resource_claim_template_name}"
                template = cluster.templates.get(name)
                if template is None and (lists_templates or cluster.objects.record.collected):
                    return f"ResourceClaimTemplate {name}, which its replacement needs, is not in the snapshot."
                if template and template.spec.spec.devices != claim.spec.devices:
                    return f"ResourceClaimTemplate {name} has changed, so its replacement would ask for other devices."
        return ""
