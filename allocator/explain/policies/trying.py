"""Trying a workload against the policies alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from allocator.devices.budget import Control
from allocator.explain.writer import _write
from allocator.explain.writer.policy import section, trial_parts
from allocator.kube import Source
from allocator.pipeline.applied import cluster_with, read_whatif, terms_with
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.policing import Policing
from allocator.pipeline.settings import read_terms
from allocator.pipeline.state import full_name
from allocator.pipeline.subjects import from_workload
from allocator.pipeline.work import Work
from allocator.policy import Policies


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
    terms, manifests = read_terms(policies, settings, requester), read_whatif(cluster, workload)
    if manifests.errors:
        return {"errors": [each.to_dict() for each in manifests.errors], "caveats": [], "workloads": []}
    cluster, terms = cluster_with(cluster, manifests.objects), terms_with(terms, manifests.objects)
    work, state = Work(control or Control()), cluster.state.copy()
    state.claims.update({full_name(claim): claim for claim in manifests.objects.claims})
    policing = Policing(work, cluster, terms.policies, terms.for_policy, terms.requester, terms.well_known)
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
