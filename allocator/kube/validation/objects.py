"""Validates one new object: its fields and types first, then the rules of its kind."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from allocator.kube.kinds import KINDS, RESOURCE_GROUP, describe, kind_of
from allocator.kube.operator_kinds import OPERATOR_KINDS
from allocator.kube.paths import Path, Raw, render
from allocator.kube.problems import Caveat
from allocator.kube.profile import Profile
from allocator.kube.schema.check import ShapeCheck, explain_unknown
from allocator.kube.schema.shapes import api_shapes
from allocator.kube.validation import claims, controllers, slices
from allocator.kube.validation.field_path import FieldPath, ValidationState
from allocator.kube.validation.names import check_labels, check_metadata, dns_label, dns_subdomain
from allocator.kube.validation.placement import NODE_EFFECTS, check_pod_tolerations, check_taint
from allocator.kube.versions import is_flat, to_v1, v1_path, written_path
from allocator.kube.workloads import add_claimed_volumes
from allocator.values.releases import Behaviour


def _check_node(node: FieldPath) -> None:
    for taint in node["spec"]["taints"]:
        check_taint(taint, NODE_EFFECTS)
    for side in ("capacity", "allocatable"):
        for _, amount in node["status"][side].entries():
            if amount.quantity.nanos < 0:
                amount.fail("must not be negative")


def _check_runtime_class(runtime_class: FieldPath) -> None:
    runtime_class["handler"].check(dns_label, required=True)
    check_labels(runtime_class["scheduling"]["nodeSelector"])
    check_pod_tolerations(runtime_class["scheduling"]["tolerations"])


def _check_storage_class(storage_class: FieldPath) -> None:
    storage_class["provisioner"].require()
    storage_class["volumeBindingMode"].choose("Immediate", "WaitForFirstConsumer")


def _check_limit_range(limit_range: FieldPath) -> None:
    for item in limit_range["spec"]["limits"]:
        item["type"].choose("Container", "Pod", "PersistentVolumeClaim", required=True)


def _check_quota(quota: FieldPath) -> None:
    spec = quota["spec"]
    for scope in (*spec["scopes"], *(each["scopeName"] for each in spec["scopeSelector"]["matchExpressions"])):
        scope.choose(*_SCOPES, required=True)


_SCOPES = (
    "Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "PriorityClass", "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
)  # fmt: skip
_RULES: dict[str, Callable[[FieldPath], None]] = {
    "Node": _check_node,
    "RuntimeClass": _check_runtime_class,
    "ResourceSlice": slices.check_slice,
    "DeviceClass": claims.check_class,
    "ResourceClaim": claims.check_claim,
    "ResourceClaimTemplate": claims.check_template,
    "DeviceTaintRule": claims.check_taint_rule,
    "Pod": controllers.check_pod,
    "Deployment": controllers.check_replicated,
    "ReplicaSet": controllers.check_replicated,
    "StatefulSet": controllers.check_replicated,
    "Job": controllers.check_job,
    "CronJob": controllers.check_cron_job,
    "JobSet": controllers.check_job_set,
    "LeaderWorkerSet": controllers.check_leader_worker_set,
    "DaemonSet": controllers.check_replicated,
    **{name: controllers.check_operated for name, kind in OPERATOR_KINDS.items() if kind.roles},
    "MPIJob": controllers.check_mpi_job,
    "TrainJob": controllers.check_train_job,
    "ComputeDomain": controllers.check_compute_domain,
    "PersistentVolumeClaim": controllers.check_volume_claim,
    "StorageClass": _check_storage_class,
    "LimitRange": _check_limit_range,
    "ResourceQuota": _check_quota,
}


def validate(raw: Raw, profile: Profile) -> tuple[Raw, ValidationState]:
    """The object as the API server would store it, in the v1 shape, and what is wrong with it.

    `raw` is of a known kind and holds only JSON's types. The faults of rules have v1 paths, as the API server's do.
    """
    kind, review = kind_of(raw), ValidationState(profile)
    _check_served(raw, review)
    # Only a Node's status is taken from the manifest.
    stored = _check_fields({name: value for name, value in raw.items() if name != "status" or kind == "Node"}, review)
    stored.get("metadata", {}).pop("deletionTimestamp", None)
    if is_flat(raw) and kind == "ResourceSlice":
        stored["spec"] = {name: value for name, value in stored.get("spec", {}).items() if value not in ("", False)}
    add_claimed_volumes(stored)
    stored = to_v1(stored, fold=False)
    top = FieldPath(stored, (), review)
    check_metadata(
        top["metadata"], dns_label if kind in ("Namespace", "StatefulSet") else dns_subdomain, KINDS[kind].namespaced
    )
    if kind in _RULES:
        _RULES[kind](top)
    if not review.faults and kind in OPERATOR_KINDS and (add_defaults := OPERATOR_KINDS[kind].defaults):
        add_defaults(stored)
    for path, remark in review.remarks:
        message = f"{describe(raw)}: `{render(written_path(raw, path))}` {remark.message}"
        review.caveats.append(dataclasses.replace(remark, message=message))
    return to_v1(stored), review


def _check_served(raw: Raw, review: ValidationState) -> None:
    version, profile = raw["apiVersion"], review.profile
    if KINDS[kind_of(raw)].has_group(RESOURCE_GROUP) and not profile.on("DynamicResourceAllocation"):
        review.faults.append((("apiVersion",), f"`{version}` is not served while DynamicResourceAllocation is off"))
    elif raw["kind"] == "DeviceTaintRule":
        since = {"v1": Behaviour.TAINT_RULE_V1, "v1beta2": Behaviour.TAINT_RULE_V1BETA2}
        served = [
            f"{RESOURCE_GROUP}/{each}" for each in (*since, "v1alpha3") if each not in since or profile.has(since[each])
        ]
        if version not in served:
            message = f"Kubernetes {profile.version} serves DeviceTaintRule only as `{'` and `'.join(served)}`"
            review.faults.append((("apiVersion",), message))


def _check_fields(raw: Raw, review: ValidationState) -> Raw:
    profile, shapes = review.profile, api_shapes(is_flat(raw))
    check = ShapeCheck(shapes, profile)
    cleaned: Raw = check.clean(raw, kind_of(raw))

    def refuse(path: Path, message: str, excused: Path | None) -> None:
        review.faults.append((path, message))
        if excused:
            review.excused.add(v1_path(raw, excused))

    for path, message in check.misfits:
        refuse(path, message, path)
    for unknown in check.unknown:
        refuse(unknown.path, *explain_unknown(unknown, shapes))
    for unknown in check.passed_over:
        hint = explain_unknown(unknown, shapes)
        if hint.meant:
            refuse(unknown.path, *hint)
        else:
            message = f"{describe(raw)}: `{render(unknown.path)}` is not a field known here, and is not simulated."
            review.caveats.append(Caveat("NotModelled", message))
    for path, feature in check.gated:
        gate, since = feature.gate, feature.since
        if not profile.knows(feature):
            refuse(
                path, f"unknown field `{path[-1]}` in {profile.version}; it needs Kubernetes 1.{since} and {gate}", path
            )
            continue
        review.dropped[v1_path(raw, path)] = gate
        message = f"{describe(raw)}: the API server drops `{render(path)}`, because the feature gate {gate} is off."
        review.caveats.append(Caveat("FieldDropped", message))
    return cleaned
