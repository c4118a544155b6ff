"""A what-if's objects that are not workloads: checking those of the stages, and adding them to the cluster."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from allocator import kueue, policy, provisioning
from allocator.kube import Manifests, Objects, Source, load_manifests
from allocator.kube.kinds import describe
from allocator.kube.objects import other_key
from allocator.kube.paths import Path, Raw, text_at
from allocator.kube.reading.entries import Finding, locate
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.settings import Terms
from allocator.policy.model import KIND as POLICY_KIND

_TYPED_KINDS = ("nodes", "namespaces", "slices", "classes", "templates", "taint_rules", "runtime_classes")


def read_whatif(cluster: Cluster, workload: Source) -> Manifests:
    """Its errors include those in the objects of policies, Kueue and Karpenter."""
    manifests = load_manifests(workload, cluster.profile, cluster.namespaces)
    errors = locate(
        Finding(describe(raw), path, message, place.inside(*path))
        for raw, place in manifests.unchecked
        for path, message in _faults(raw)
    )
    return manifests.with_errors(errors) if errors else manifests


def _faults(raw: Raw) -> list[tuple[Path, str]]:
    return policy.faults(raw) if raw["kind"] == POLICY_KIND else [*kueue.faults(raw), *provisioning.faults(raw)]


def cluster_with(cluster: Cluster, applied: Objects) -> Cluster:
    """The cluster with the what-if's objects added, in place of any of the same name."""
    own = cluster.objects
    merged: dict[str, Any] = {
        kind: tuple({each.key: each for each in (*getattr(own, kind), *getattr(applied, kind))}.values())
        for kind in _TYPED_KINDS
        if getattr(applied, kind)
    }
    if applied.others:
        merged["others"] = tuple(_others(own, applied))
    return cluster.holding(dataclasses.replace(own, **merged)) if merged else cluster


def _others(own: Objects, applied: Objects) -> Iterator[Raw]:
    """The what-if's come last. As with `kubectl apply`, one that exists keeps its status, such as a queue's use."""
    new = {other_key(raw): raw for raw in applied.others}
    for raw in own.others:
        if (key := other_key(raw)) not in new:
            yield raw
        elif "status" in raw and raw["kind"] != "PodDisruptionBudget":  # a budget's status follows from its spec
            new[key] = new[key] | {"status": raw["status"]}
    yield from new.values()


def terms_with(terms: Terms, applied: Objects) -> Terms:
    """A policy or a Kueue Configuration among the what-if's objects stands in for the one that the terms have."""
    if names := {text_at(raw, "metadata", "name") for raw in applied.of_kind(POLICY_KIND)}:
        kept = (each for each in terms.policies if each.name not in names)
        terms = dataclasses.replace(terms, policies=policy.PolicySet.of(kept, terms.policies.caveats))
    if applied.of_kind("Configuration") or applied.of_kind("ConfigMap"):
        terms = dataclasses.replace(terms, for_kueue=dataclasses.replace(terms.for_kueue, configuration=None))
    return terms
