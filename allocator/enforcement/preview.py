"""What a set of policies says, and what it makes of one workload."""

from collections.abc import Mapping
from typing import Any, cast

from allocator.cluster.changes import ChangedCluster
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import full_name
from allocator.devices.budget import Control
from allocator.devices.context import RunContext
from allocator.kube import Source, dump_yaml
from allocator.kube.problems import distinct_caveats
from allocator.kube.reading.entries import UnlocatedProblem, locate
from allocator.pipeline.options import read_options
from allocator.pipeline.stages.policy import PolicyStage
from allocator.pipeline.whatif import WhatIf
from allocator.policy import Policies, Policy, compile_policies, merge_policies, read_settings
from allocator.policy.lints import lints, shadows
from allocator.policy.sets import load
from allocator.policy.wording import summary
from allocator.report.policy import PolicyCheckedWorkload, PolicyResult, PolicyTrial
from allocator.report.records import to_json
from allocator.scheduler.workloads import from_workload


def read_policies(source: Source, *, settings: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
    """Check and normalise policies, in input order. All or nothing: raises InputError with every error and its line.

    Each is `{"name", "type": "allow" | "deny" | "constraint", "priority", "enforcement", "policy": the canonical
    object, "yaml": its text, "line": where it starts or None, "lints": [{"code", "path", "message"}]}`.
    A source with no objects gives an empty list.
    """
    chosen, loaded = read_settings(settings), load(source)
    places = locate(UnlocatedProblem("", (), "", entry.place.inside("apiVersion")) for _, entry in loaded)
    return [
        _head(policy)
        | {"policy": policy.document(), "yaml": dump_yaml(policy.document()), "line": place.line}
        | {"lints": [lint._asdict() for lint in lints(policy, chosen, entry.value)]}
        for (policy, entry), place in zip(loaded, places, strict=True)
    ]


def review_policies(
    policies: Policies, *, cluster: Cluster | None = None, settings: Mapping[str, Any] | None = None
) -> list[dict[str, Any]]:
    """The policies in evaluation order, with those among the cluster's own objects. Raises InputError.

    Each is `{"name", "type", "priority", "enforcement", "team": name or None, "fromSnapshot": bool, "summary": one
    sentence of plain text, "lints", "shadowedBy": name or None}`. A policy is shadowed only where that is provable.
    """
    chosen, found = read_settings(settings), compile_policies(policies)
    found = merge_policies(found, cluster.objects) if cluster else found
    return [
        _head(policy)
        | {
            "team": policy.team or None,
            "fromSnapshot": policy.from_snapshot,
            "summary": summary(policy),
            "lints": [lint._asdict() for lint in lints(policy, chosen)],
            "shadowedBy": earlier and earlier.name,
        }
        for policy, earlier in zip(found, shadows(found, chosen), strict=True)
    ]


def _head(policy: Policy) -> dict[str, Any]:
    return {"name": policy.name, "type": policy.type, "priority": policy.priority, "enforcement": policy.enforcement}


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

    Gives a `PolicyTrial` as JSON values.
    """
    context, options = RunContext(control or Control()), read_options(policies, settings, requester)
    whatif = WhatIf(context, ChangedCluster(cluster, cluster), workload, None, options)
    trial = PolicyTrial(errors=list(whatif.manifests.errors))
    if not trial.errors:
        stage, state = PolicyStage(context, whatif.cluster, whatif.options), whatif.cluster.state.copy()
        state.claims.update({full_name(claim): claim for claim in whatif.manifests.objects.claims})
        results = [stage.admit(from_workload(each, whatif.cluster), state) for each in whatif.manifests.workloads]
        trial.caveats = distinct_caveats(caveat for each in results for caveat in each.caveats)
        trial.workloads = [
            PolicyCheckedWorkload(*each.workload.key, cast(PolicyResult, each.report)) for each in results
        ]
    return dict(to_json(trial))
