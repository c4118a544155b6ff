"""Why a DRA driver publishes nothing on a node: the state of its DaemonSet and of its pod."""

import re
from collections.abc import Iterator, Sequence

from allocator.cluster.budgets import is_healthy
from allocator.cluster.cluster import Cluster, per_cluster
from allocator.cluster.controllers import owner_of
from allocator.cluster.missing_pods import missing_pods
from allocator.cluster.state import full_name, is_finished
from allocator.explain.not_started import failure_to_start
from allocator.kube.core import Pod
from allocator.kube.decoding import Undecodable, decode
from allocator.kube.objects import ObjectKey, namespaced_key, object_text
from allocator.kube.paths import dig, list_at, text_at
from allocator.kube.placement import taint_text
from allocator.nodes.filters import PodFilters
from allocator.pipeline.cluster_reasons import ClusterReason
from allocator.values.prose import listed, lower

# Nothing in the API ties a driver to its pods, so they are recognised by the names that drivers usually give them.
_DRIVER_NAME = re.compile(r"kubelet-?plugin|\bdra\b|dranet|resource-driver")
_MOST_NODES = 3


def driver_troubles(cluster: Cluster, driver: str, nodes: Sequence[int], if_absent: bool = True) -> Iterator[str]:
    """Sentences on what keeps the DaemonSet that looks most like this driver's from serving these nodes.

    With `if_absent`, it is worth a sentence that there is no such DaemonSet.
    """
    key = _daemon_set_of(cluster, driver)
    if key is None:
        if if_absent and cluster.objects.of_kind("DaemonSet"):
            yield f"No DaemonSet in the snapshot looks like that of driver {driver}. Check that it is installed."
        return
    opening = f"{object_text(key)} looks like the one of driver {driver}."
    failure = next((each for each in missing_pods(cluster) if each.controller == key and each.said), None)
    if failure:
        reason = ClusterReason("Its controller", failure.said, failure.time)
        yield f"{opening} It cannot create its pods. {reason.quote}"
    elif troubles := [_on_node(cluster, key, node) for node in nodes[:_MOST_NODES]]:
        yield " ".join([opening, *troubles])


def _daemon_set_of(cluster: Cluster, driver: str) -> ObjectKey | None:
    """The one whose names have most of the driver's words. `gpu` alone does not tell one maker from another."""
    words = set(re.split(r"[.-]", driver)) - {"com", "io", "k8s", "dra"}
    candidates, telling = _driver_daemon_sets(cluster), words - {"gpu"} or words
    named = [key for key, names in candidates.items() if any(word in names for word in telling)]
    if not named and len(candidates) == 1 and all(each.driver == driver for each in cluster.inventory.indexed_slices):
        named = list(candidates)
    return max(named, key=lambda key: sum(word in candidates[key] for word in words), default=None)


@per_cluster
def _driver_daemon_sets(cluster: Cluster) -> dict[ObjectKey, str]:
    """Each with the names in it. One that the snapshot lacks is known from its pods."""
    found = {}
    for pod in cluster.objects.pods:
        if (owner := owner_of(pod)) and owner[0] == "DaemonSet" and owner not in found:
            found[owner] = " ".join([*owner[1:], *(each.image for each in pod.spec.containers)])
    for raw in cluster.objects.of_kind("DaemonSet"):
        images = (text_at(each, "image") for each in list_at(raw, "spec", "template", "spec", "containers"))
        found[namespaced_key(raw)] = " ".join([*namespaced_key(raw)[1:], *images])
    return {key: names for key, names in found.items() if _DRIVER_NAME.search(names)}


def _on_node(cluster: Cluster, daemon_set: ObjectKey, node: int) -> str:
    name = cluster.table.names[node]
    for pod in cluster.controllers.pods_of(daemon_set):
        if not is_finished(pod) and (pod.spec.node_name or _target_of(pod)) == name:
            return f"Its pod {full_name(pod)} for {name} {_state_of(pod, cluster)}"
    try:
        spec = dig(cluster.controllers.by_key.get(daemon_set), "spec", "template", "spec")
        pod = decode({"kind": "Pod", "spec": spec or {}}, Pod)
    except Undecodable:
        spec = None
    if spec:
        filters = PodFilters(pod, cluster.table, cluster.state.bound_pods, cluster.namespaces)
        taints = [each for each in filters.taints(node) if not each.key.startswith("node.kubernetes.io/")]
        if not filters.affine(node):
            unmet = pod.spec.node_selector.items() - cluster.table.labels[node].items()
            lacks = (
                f", which lacks the label {listed(f'{key}={value}' for key, value in sorted(unmet))}" if unmet else ""
            )
            return f"It does not select {name}{lacks}."
        if taints:
            return f"It does not tolerate the taint {listed(map(taint_text, taints))} of {name}."
    return f"It has no pod on {name}."


def _target_of(pod: Pod) -> str:
    """The node that a DaemonSet's pending pod is for."""
    required = pod.spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
    terms = required.node_selector_terms if required else ()
    return next((value for term in terms for field in term.match_fields for value in field.values), "")


def _state_of(pod: Pod, cluster: Cluster) -> str:
    if not pod.spec.node_name:
        said = pod.condition("PodScheduled")
        return (
            f"is pending. {ClusterReason('The scheduler', said.message, said.last_transition_time).quote}"
            if said
            else "is pending."
        )
    if failure := failure_to_start(pod, cluster):
        return f"has not started: {lower(failure.cause.message)}"
    for status in pod.status.container_statuses:
        if status.state and status.state.waiting:
            return f"is not running: container {status.name} is in {status.state.waiting.reason}."
    return "is running, so its log should say what is wrong." if is_healthy(pod) else "is not ready."
