"""Kubernetes Dynamic Resource Allocation, simulated: the scheduler's verdict, the cause, and fixes that are proven."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from allocator.devices.budget import Cancelled, Control
from allocator.devices.selectors import Selectors
from allocator.explain.catalogue import learn_catalogue, merge_catalogues, read_catalogue
from allocator.explain.diagnosis import run_diagnosis
from allocator.explain.enforcing import (
    Admission,
    Seen,
    admission_review,
    export_policies,
    review_keys,
    unchecked_review,
    webhook_configuration,
)
from allocator.explain.health import findings
from allocator.explain.insight import (
    build_claim,
    diff,
    draw_topology,
    fleet_map,
    list_classes,
    list_pools,
    node_answer,
    node_causes,
    topology,
    try_selector,
    vocabulary,
)
from allocator.explain.policies import policy_impact, read_policies, render_policy, review_policies, try_pod
from allocator.explain.queues import list_queues
from allocator.explain.report import Report
from allocator.explain.retrial import fixed_whatif, try_fix, validate, with_fix
from allocator.explain.simulation import run_whatif
from allocator.explain.stock import inventory, list_claims, list_devices, list_nodes
from allocator.explain.stored_answers import redact_answers
from allocator.explain.writer import render, render_findings, render_inventory, render_workload
from allocator.explain.writer.page import render_node_answer, render_parts
from allocator.explain.writer.stages import stages
from allocator.kube import (
    InputError,
    NamedBytes,
    Profile,
    Source,
    blank_secrets,
    load_objects,
    read_snapshot,
)
from allocator.kube.gates import NEWEST, OLDEST
from allocator.kube.reading.text import decode_text
from allocator.kube.snapshot import collector_paused
from allocator.kueue import PROFILES as KUEUE_PROFILES
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.road import VERDICTS
from allocator.pipeline.settings import SETTINGS, check_settings, read_terms
from allocator.policy import Policies, PolicySet, compile_policies, narrow_policy
from allocator.values.prose import snapshot_age

__all__ = [
    "GATES", "KUEUE_PROFILES", "SETTINGS", "VERDICTS", "VERSIONS", "Admission", "Cancelled", "Cluster", "Control",
    "InputError", "NamedBytes", "Policies", "PolicySet", "Report", "Seen", "Source", "admission_review",
    "blank_secrets", "build_claim", "check_settings", "compile_policies", "decode_text", "diagnose", "diff",
    "draw_topology", "export_policies", "findings", "fixed_whatif", "fleet_map", "inventory", "learn_catalogue",
    "list_claims", "list_classes", "list_devices", "list_nodes", "list_pools", "list_queues", "load_cluster",
    "merge_catalogues", "narrow_policy", "node_answer", "node_causes", "policy_impact", "read_catalogue",
    "read_policies", "read_snapshot", "redact_answers", "render", "render_findings", "render_inventory",
    "render_node_answer", "render_parts", "render_policy", "render_workload", "review_keys", "review_policies",
    "simulate", "snapshot_age", "stages", "topology", "try_fix", "try_pod", "try_selector", "unchecked_review",
    "validate", "vocabulary", "webhook_configuration", "with_fix",
]  # fmt: skip

VERSIONS = tuple(f"1.{minor}" for minor in range(OLDEST, NEWEST + 1))
GATES = tuple(Profile(NEWEST, frozenset()).gates)


def load_cluster(
    source: Source,
    kubernetes: str | None = None,
    feature_gates: Mapping[str, bool] | None = None,
    *,
    own_policies: bool = True,
) -> Cluster:
    """Read a snapshot: a path, bytes, or a list of paths or of objects. Raises InputError if it cannot be read.

    Without `own_policies`, the SchedulingPolicies among its objects are left out.
    """
    with collector_paused():
        objects = load_objects(source)
        if not own_policies:
            others = tuple(raw for raw in objects.others if raw["kind"] != "SchedulingPolicy")
            objects = dataclasses.replace(objects, others=others)
        cluster = Cluster(objects, kubernetes, feature_gates)
    # Compiling the classes now also builds the CEL parser, which the first question would otherwise wait for.
    selectors = Selectors(cluster.profile)
    for device_class in cluster.objects.classes:
        for selector in device_class.spec.selectors:
            selectors.of(selector)
    return cluster


def simulate(
    cluster: Cluster,
    workload: Source,
    *,
    node: str | None = None,
    explain: bool = True,
    policies: Policies = None,
    settings: Mapping[str, Any] | None = None,
    changes: Sequence[Mapping[str, Any]] | None = None,
    requester: object = None,
    headroom: bool = False,
    control: Control | None = None,
) -> Report:
    """Take a what-if's workloads through the stages in order. Any bad input gives the verdict `invalid`."""
    try:
        terms = read_terms(policies, settings, requester)
    except InputError as error:
        return Report(cluster, caveats=cluster.caveats, errors=error.problems)
    limits = control or Control()
    return run_whatif(
        cluster, workload, terms, node=node, explain=explain, changes=changes, headroom=headroom, control=limits
    )


def diagnose(
    cluster: Cluster,
    *,
    policies: Policies = None,
    settings: Mapping[str, Any] | None = None,
    pod: str | None = None,
    control: Control | None = None,
) -> Report:
    """Explain each pending pod, unused claim and Kueue Workload without quota on its own.

    With `pod` (`namespace/name`), only that one, which may be running. Bad arguments raise InputError.
    """
    return run_diagnosis(cluster, pod, read_terms(policies, settings), control or Control())
