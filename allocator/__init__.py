"""Kubernetes Dynamic Resource Allocation, simulated: the scheduler's verdict, the cause, and fixes that are proven."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any

from allocator.anonymizing import Anonymizer
from allocator.anonymizing.tenants import Neighbours, TenantObjects, names_a_neighbour, without_pseudonyms
from allocator.authoring.attributes import vocabulary
from allocator.authoring.claims import build_claim
from allocator.authoring.selectors import try_selector
from allocator.cluster.cluster import Cluster
from allocator.codes import VERDICTS, cause_title
from allocator.devices.budget import Cancelled, Control
from allocator.diagnosis import Diagnosis, diagnose
from allocator.enforcement.impact import PolicyImpact, policy_impact
from allocator.enforcement.manifests import export_policies, webhook_configuration
from allocator.enforcement.preview import read_policies, review_policies, try_pod
from allocator.enforcement.seen import Seen, review_keys
from allocator.enforcement.webhook import Admission, admission_review, unchecked_review
from allocator.gate import preflight
from allocator.health import findings
from allocator.inspection.catalogue import learn_catalogue, merge_catalogues, read_catalogue
from allocator.inspection.differences import diff
from allocator.inspection.fleet import fleet_map, list_classes, list_pools
from allocator.inspection.inventory import count_devices, inventory, list_claims, list_devices, list_nodes
from allocator.inspection.queues import list_queues
from allocator.inspection.topology import topology
from allocator.kube import InputError, NamedBytes, Objects, Problem, Source, blank_secrets, load_objects, read_snapshot
from allocator.kube.reading.text import decode_text, split_documents
from allocator.kube.rendered import ManifestText
from allocator.kube.snapshot import collector_paused, load_redacted_objects
from allocator.kueue import PROFILES as KUEUE_PROFILES
from allocator.output import (
    render,
    render_findings,
    render_inventory,
    render_plan,
    render_policy,
    render_preflight,
    render_why,
    render_workload,
)
from allocator.output.drawing import draw_topology
from allocator.output.page import render_node_answer, render_parts
from allocator.output.stages import stages
from allocator.output.stored_answers import redact_answers
from allocator.pipeline.options import SETTINGS, check_settings
from allocator.planning.capacity import plan_capacity
from allocator.planning.defragmentation import plan_defragmentation
from allocator.planning.drains import plan_drains
from allocator.planning.upgrade import plan_upgrade
from allocator.policy import Policies, PolicySet, compile_policies, narrow_policy
from allocator.report.schema import report_schemas
from allocator.report.whole import Report
from allocator.selection import why
from allocator.values.prose import natural_key, snapshot_age, suggest
from allocator.values.releases import GATES_ON_FROM, NEWEST, OLDEST
from allocator.whatif.apply_fix import fixed_whatif, try_fix, validate, with_fix
from allocator.whatif.node_answer import node_answer, node_causes
from allocator.whatif.simulate import simulate

__all__ = [
    "GATES",
    "KUEUE_PROFILES",
    "SETTINGS",
    "VERDICTS",
    "VERSIONS",
    "Admission",
    "Anonymizer",
    "Cancelled",
    "Cluster",
    "Control",
    "Diagnosis",
    "InputError",
    "ManifestText",
    "NamedBytes",
    "Neighbours",
    "Policies",
    "PolicyImpact",
    "PolicySet",
    "Problem",
    "Report",
    "Seen",
    "Source",
    "TenantObjects",
    "admission_review",
    "blank_secrets",
    "build_claim",
    "cause_title",
    "check_settings",
    "compile_policies",
    "count_devices",
    "decode_text",
    "diagnose",
    "diff",
    "draw_topology",
    "export_policies",
    "findings",
    "fixed_whatif",
    "fleet_map",
    "inventory",
    "learn_catalogue",
    "list_claims",
    "list_classes",
    "list_devices",
    "list_nodes",
    "list_pools",
    "list_queues",
    "load_cluster",
    "load_redacted",
    "merge_catalogues",
    "names_a_neighbour",
    "narrow_policy",
    "natural_key",
    "node_answer",
    "node_causes",
    "plan_capacity",
    "plan_defragmentation",
    "plan_drains",
    "plan_upgrade",
    "policy_impact",
    "preflight",
    "read_catalogue",
    "read_policies",
    "read_snapshot",
    "redact_answers",
    "render",
    "render_findings",
    "render_inventory",
    "render_node_answer",
    "render_parts",
    "render_plan",
    "render_policy",
    "render_preflight",
    "render_why",
    "render_workload",
    "report_schemas",
    "review_keys",
    "review_policies",
    "simulate",
    "snapshot_age",
    "split_documents",
    "stages",
    "suggest",
    "topology",
    "try_fix",
    "try_pod",
    "try_selector",
    "unchecked_review",
    "validate",
    "vocabulary",
    "webhook_configuration",
    "why",
    "with_fix",
    "without_pseudonyms",
]  # fmt: skip

VERSIONS = tuple(f"1.{minor}" for minor in range(OLDEST, NEWEST + 1))
GATES = tuple(GATES_ON_FROM)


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
        return _cluster_of(load_objects(source), kubernetes, feature_gates, own_policies)


def load_redacted(
    source: Source,
    store: Callable[[dict[str, Any]], None],
    annotations: Collection[str] = (),
    kubernetes: str | None = None,
    feature_gates: Mapping[str, bool] | None = None,
    *,
    own_policies: bool = True,
) -> Cluster:
    """`load_cluster` on what `read_snapshot` gives, in one pass. `store` is called with each redacted object."""
    with collector_paused():
        return _cluster_of(load_redacted_objects(source, annotations, store), kubernetes, feature_gates, own_policies)


def _cluster_of(
    objects: Objects, kubernetes: str | None, feature_gates: Mapping[str, bool] | None, own_policies: bool
) -> Cluster:
    if not own_policies:
        others = tuple(raw for raw in objects.others if raw["kind"] != "SchedulingPolicy")
        objects = dataclasses.replace(objects, others=others)
    cluster = Cluster(objects, kubernetes, feature_gates)
    cluster.build_indexes()
    return cluster
