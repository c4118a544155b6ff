"""Adds a what-if's objects to a cluster, as the API server would."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster
from allocator.cluster.replacements import with_failures
from allocator.cluster.state import ClusterState, full_name, is_finished
from allocator.kube import Objects
from allocator.kube.core import Pod
from allocator.kube.kinds import KINDS
from allocator.kube.objects import other_key
from allocator.kube.paths import Raw
from allocator.kube.quotas import ResourceQuotaStatus
from allocator.kube.resource import ResourceClaim
from allocator.quota import charges
from allocator.quota.ledger import Ledger, with_usage

# Pods are workloads, and claims go into the state. A volume or its claim that exists stays as it is bound.
_REPLACED = [
    kind.field for kind in KINDS.values() if kind.field not in ("", "pods", "claims", "volume_claims", "volumes")
]


def cluster_with(cluster: Cluster, applied: Objects) -> Cluster:
    """The cluster with the what-if's objects added, in place of any of the same name."""
    own = cluster.objects
    if applied.quotas:
        used = {each.key: ResourceQuotaStatus(used=each.status.used) for each in own.quotas}
        quotas = tuple(replace(each, status=used.get(each.key, each.status)) for each in applied.quotas)
        applied = dataclasses.replace(
            applied, quotas=with_usage(dataclasses.replace(own, quotas=quotas), cluster.profile)
        )
    merged: dict[str, Any] = {
        kind: tuple({each.key: each for each in (*getattr(own, kind), *getattr(applied, kind))}.values())
        for kind in _REPLACED
        if getattr(applied, kind)
    }
    if applied.volumes:
        merged["volumes"] = (
            *own.volumes,
            *(each for each in applied.volumes if each.name not in cluster.storage.volumes),
        )
    if applied.others:
        merged["others"] = tuple(_others(own, applied))
    return _with_claims(cluster.with_objects(dataclasses.replace(own, **merged)) if merged else cluster, applied)


def settled(cluster: Cluster, state: ClusterState, evicted: Sequence[Pod]) -> Cluster:
    """The cluster whose objects have the pods and claims of a state, as a snapshot after these evictions would."""
    names, objects = cluster.table.names, cluster.objects
    bound = [
        each.pod
        if each.pod.spec.node_name
        else replace(each.pod, spec=replace(each.pod.spec, node_name=names[each.node]))
        for each in state.bound_pods
    ]
    unbound = (pod for pod in objects.pods if pod.spec.node_name not in cluster.table.numbers or is_finished(pod))
    volume_claims = {full_name(each): each for each in objects.volume_claims} | state.volume_claims
    claims, stored = tuple(state.claims.values()), tuple(volume_claims.values())
    later = dataclasses.replace(objects, pods=(*bound, *unbound), claims=claims, volume_claims=stored)
    return cluster.with_objects(with_failures(later, evicted))


def _others(own: Objects, applied: Objects) -> Iterator[Raw]:
    """The what-if's come last. As with `kubectl apply`, one that exists keeps its status, such as a queue's use."""
    new = {other_key(raw): raw for raw in applied.others}
    for raw in own.others:
        if (key := other_key(raw)) not in new:
            yield raw
        elif "status" in raw and raw["kind"] != "PodDisruptionBudget":  # a budget's status follows from its spec
            new[key] = new[key] | {"status": raw["status"]}
    yield from new.values()


def claim_charge(cluster: Cluster, claim: ResourceClaim) -> charges.Charge:
    return charges.of_claim(claim.namespace, claim.name, claim.spec.devices, cluster.classes, cluster.profile)


def _with_claims(cluster: Cluster, applied: Objects) -> Cluster:
    """Creates the new claims and PersistentVolumeClaims in turn, as far as the quotas and LimitRanges let it."""
    objects, storage = cluster.objects, cluster.storage
    volume_claims = [storage.with_default_class(c) for c in applied.volume_claims if full_name(c) not in storage.claims]
    new = {each.key: charges.of_volume_claim(each) for each in volume_claims}
    if objects.quotas:
        new |= {c.key: claim_charge(cluster, c) for c in applied.claims if full_name(c) not in cluster.state.claims}
    if not new:
        return cluster
    ledger = Ledger(objects)
    refused = {key: denial for key, charge in new.items() if (denial := ledger.create(charge))}
    stored = (*objects.volume_claims, *(each for each in volume_claims if each.key not in refused))
    changed = cluster.with_objects(dataclasses.replace(objects, quotas=ledger.quotas, volume_claims=stored))
    changed.created, changed.refused = frozenset(new.keys() - refused.keys()), refused
    return changed
