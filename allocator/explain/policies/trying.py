"""Trying a workload against the policies alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from allocator.devices.budget import Control
from allocator.explain.writer import _write
from allocator.explain.writer.policy import section, trial_parts
from allocator.kube import Manifests, Problem, Source, load_manifests
from allocator.kube.kinds import describe
from allocator.kube.objects import other_key
from allocator.kube.reading.entries import Finding, locate
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.policing import Policing
from allocator.pipeline.state import full_name
from allocator.pipeline.subjects import from_workload
from allocator.pipeline.work import Work
from allocator.policy import Policies, compile_policies, faults, read_requester, read_settings
from allocator.policy.model import KIND

_CONSULTED = ("nodes", "namespaces", "classes", "templates", "runtime_classes")


def try_pod(
    cluster: Cluster,
    policies: Policies,
    workload: Source,
    *,
    settings: Mapping[str, Any] | None = None,
    requester: object = None,
    control: Control | None = None,
) -> dict[str, Any]:
    """Run only the policy stage on a what-if. Bad policies, settings or requester raise InputError.

    Gives `{"errors": [{"object", "path", "line", "message", "file"}], "caveats": [{"code", "message"}], "workloads":
    [{"kind", "namespace", "name", "policy": result}]}`; with errors there are no workloads. A result has `decision`
    (allow or deny), `reason`, `decidingPolicy`, `rule`, `field`, `summary`, `note`, `patch`, `filled`, `warnings`,
    `audit`, `trace`, and `podSets` if there are several.
    """
    given, chosen, who = compile_policies(policies), read_settings(settings), read_requester(requester)
    manifests = load_manifests(workload, cluster.profile, cluster.namespaces)
    if errors := [*manifests.errors, *_policy_errors(manifests)]:
        return {"errors": [each.to_dict() for each in errors], "caveats": [], "workloads": []}
    cluster = _beside(cluster, manifests)
    state = cluster.state.copy()
    state.claims.update({full_name(claim): claim for claim in manifests.objects.claims})
    policing = Policing(Work(control or Control()), cluster, given, chosen, who)
    passages = [policing.admit(from_workload(each, cluster), state) for each in manifests.workloads]
    return {
        "errors": [],
        "caveats": [each.to_dict() for each in dict.fromkeys(c for passage in passages for c in passage.caveats)],
        "workloads": [
            {"kind": each.kind, "namespace": each.namespace, "name": each.name, "policy": passage.result}
            for each, passage in zip(manifests.workloads, passages, strict=True)
        ],
    }


def render_policy(result: Mapping[str, Any], format: str = "html") -> str:
    """One workload's `policy`, or all that `try_pod` returns, as `html`, `text`, `markdown` or `json`."""
    return _write(result, list(trial_parts(result)) if "workloads" in result else [section(result)], format)


def _policy_errors(manifests: Manifests) -> tuple[Problem, ...]:
    return locate(
        Finding(describe(raw), path, message, place.inside(*path))
        for raw, place in manifests.unchecked
        if raw["kind"] == KIND
        for path, message in faults(raw)
    )


def _beside(cluster: Cluster, manifests: Manifests) -> Cluster:
    """The cluster with those of the what-if's objects that rules consult."""
    own, applied = cluster.objects, manifests.objects
    merged: dict[str, Any] = {
        kind: tuple({key(each): each for each in (*getattr(own, kind), *getattr(applied, kind))}.values())
        for kind, key in (dict.fromkeys(_CONSULTED, attrgetter("key")) | {"others": other_key}).items()
        if getattr(applied, kind)
    }
    return cluster.holding(dataclasses.replace(own, **merged)) if merged else cluster
