"""The ClusterQueues of a cluster, with their quota against its use."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from allocator.cluster.cluster import Cluster
from allocator.kube import to_api
from allocator.kube.labels import selector_text
from allocator.kube.paths import Raw, text_at
from allocator.kueue.api import ClusterQueue, LocalQueue
from allocator.kueue.installation import AnySettings
from allocator.kueue.notes import admission_checks
from allocator.kueue.queues import Queues, mismatch, stopped
from allocator.kueue.quota import QuotaUsage, amount_texts
from allocator.kueue.settings import EffectiveConfig


def list_queues(cluster: Cluster, *, settings: AnySettings = None) -> list[dict[str, Any]]:
    """A row for each ClusterQueue, by name. Its `state` is active, stopped, inactive or unknown."""
    installed = cluster.kueue
    queues, setup = installed.queues, installed.config(settings)
    ledger = queues.ledger()
    waiting = Counter(
        (each.namespace, text_at(each.document, "spec", "queueName")) for each in installed.workloads.waiting
    )
    local: dict[str, list[Raw]] = {}
    for _, each in sorted(queues.local_queues.items()):
        local.setdefault(each.spec.cluster_queue, []).append(_local(each, waiting[each.namespace, each.name]))
    rows = [
        _row(queue, queues, local.get(name, []))
        | {"quotas": list(_quotas(queue, queues, ledger, setup)), "topologies": list(_topologies(queue, cluster))}
        for name, queue in queues.cluster_queues.items()
    ]
    for name, why in queues.unreadable_queues():
        unread = _row(ClusterQueue(), queues, local.get(name, []))
        unread |= {"name": name, "state": "unknown", "reasons": [why], "namespaces": ""}
        rows.append(unread | {"quotas": [], "topologies": []})
    return sorted(rows, key=lambda row: row["name"])


def _row(queue: ClusterQueue, queues: Queues, local: list[Raw]) -> Raw:
    obstacles, selector, pending = (
        list(queues.obstacles(queue)),
        queue.spec.namespace_selector,
        queue.status.pending_workloads,
    )
    sure = {each.code for each in obstacles if each.certain}
    state = "inactive" if "QueueInactive" in sure else "stopped" if sure else "unknown" if obstacles else "active"
    reasons = [each.message for each in (*obstacles, *(mismatch(queue, "", None) if selector is None else ()))]
    everywhere = selector is not None and not to_api(selector)
    return {
        "name": queue.name,
        "cohort": queue.parent or None,
        "state": state,
        "reasons": reasons + list(queues.input_gaps(queue) if queue.parent else ()),
        "namespaces": "none" if selector is None else "all" if everywhere else selector_text(selector),
        "admissionChecks": admission_checks(queue),
        "localQueues": local,
        "pendingWorkloads": sum(each["pendingWorkloads"] for each in local) if pending is None else pending,
        "admittedWorkloads": queue.status.admitted_workloads,
        "usageKnown": bool(queue.status.flavors_reservation or queue.status.flavors_usage),
    }


def _local(queue: LocalQueue, waiting: int) -> Raw:
    pending = queue.status.pending_workloads
    return {
        "namespace": queue.namespace,
        "name": queue.name,
        "stopped": any(stopped(queue)),
        "pendingWorkloads": waiting if pending is None else pending,
    }


def _topologies(queue: ClusterQueue, cluster: Cluster) -> Iterator[Raw]:
    """For each flavor that has a Topology, how many domains of each level have a node that Kueue can use."""
    for topology in cluster.kueue.topologies(queue, cluster.table, cluster.state.bound_pods):
        levels = [
            {"label": label, "domains": len({values[:depth] for values in topology.nodes})}
            for depth, label in enumerate(topology.levels, 1)
        ]
        yield {"flavor": topology.flavor.name, "name": topology.name, "levels": levels}


def _quotas(queue: ClusterQueue, queues: Queues, ledger: QuotaUsage, setup: EffectiveConfig) -> Iterator[Raw]:
    classes = {each.name: list(each.device_class_names) for each in setup.resources.device_class_mappings}
    for (flavor, resource), limits in queues.tree.queues[queue.name].limits.items():
        balance = ledger.balance(queue.name, (flavor, resource))
        figures = balance._asdict() | {
            "borrowed": max(0, balance.used - balance.nominal) if queue.parent else 0,
            "overBy": max(0, balance.used - balance.ceiling),
            "borrowingLimit": limits.borrowing,
            "lendingLimit": limits.lending,
        }
        head = {"flavor": flavor, "resource": resource, "deviceClasses": classes.get(resource, [])}
        yield head | figures | {"text": amount_texts(resource, figures)}
