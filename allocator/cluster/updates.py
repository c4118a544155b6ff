"""What `kubectl apply` makes of an object that the cluster has already: the changes that it refuses, and rollouts."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from allocator.cluster.cluster import Cluster
from allocator.cluster.controllers import selector_at
from allocator.cluster.state import full_name, is_finished
from allocator.kube import WorkloadManifest, to_api
from allocator.kube.core import Pod
from allocator.kube.decoding import Undecodable, decode
from allocator.kube.manifests import Manifests
from allocator.kube.objects import ObjectKey, namespaced_key
from allocator.kube.paths import Path, Raw, dig, list_at, text_at
from allocator.kube.reading.entries import plain
from allocator.kube.redaction import redact_part
from allocator.kube.schema.check import to_quantity
from allocator.values import Quantity

_RECREATE = "cannot be changed; delete the object first, or give it a new name"
_MUTABLE_IN_A_POD = ("image", "tolerations", "activeDeadlineSeconds", "schedulingGates")
_MUTABLE_WHILE_SUSPENDED = ("nodeSelector", "affinity", "tolerations", "schedulingGates")
_IMMUTABLE_TEXTS = {"StatefulSet": ("serviceName", "podManagementPolicy"), "Job": ("completionMode",)}


def refused_changes(cluster: Cluster, manifests: Manifests) -> Iterator[tuple[ObjectKey, Path, str]]:
    """The fields that the what-if changes and that are immutable, as far as the snapshot keeps them."""
    for key, path in _changed_fields(cluster, manifests):
        if key in manifests.entries:
            yield key, path, f"differs from that of the {key[0]} in the cluster, and {_RECREATE}"


def _changed_fields(cluster: Cluster, manifests: Manifests) -> Iterator[tuple[ObjectKey, Path]]:
    applied = manifests.objects
    for template in applied.templates:
        stored = cluster.templates.get(full_name(template))
        if stored and _kept(to_api(stored.spec.spec)) != _kept(to_api(template.spec.spec)):
            yield template.key, ("spec",)
    for claim in applied.claims:
        existing = cluster.state.claims.get(full_name(claim))
        if existing and _kept(to_api(existing.spec)) != _kept(to_api(claim.spec)):
            yield claim.key, ("spec",)
    for volume_claim in applied.volume_claims:
        old = cluster.storage.claims.get(full_name(volume_claim))
        if old and not old.is_name_only:
            if volume_claim.size < old.size:
                yield volume_claim.key, ("spec", "resources", "requests", "storage")
            mutable = ("resources", "volumeAttributesClassName", *(() if old.spec.volume_name else ("volumeName",)))
            for path in _differences(to_api(volume_claim.spec), to_api(old.spec), mutable):
                yield volume_claim.key, ("spec", path[0])
    for workload in manifests.workloads:
        yield from ((workload.key, path) for path in _changed_in_workload(cluster, workload))


def _kept(claim_spec: Raw) -> Any:
    return redact_part(claim_spec, "ResourceClaimSpec")


def _changed_in_workload(cluster: Cluster, workload: WorkloadManifest) -> Iterator[Path]:
    new, old = workload.document, cluster.controllers.by_key.get(workload.key)
    if workload.kind == "Pod":
        for pod in cluster.controllers.pods_of(workload.key)[:1]:
            changed = _differences(to_api(workload.pod_sets[0].pod.spec), to_api(pod.spec), _MUTABLE_IN_A_POD)
            yield from (("spec", field) for field in dict.fromkeys(path[0] for path in changed))
    if not (old and old.get("spec")):
        return
    has_fixed_selector = workload.kind in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")
    if has_fixed_selector and selector_at(old) not in (None, selector_at(new)):
        yield "spec", "selector"
    for field in _IMMUTABLE_TEXTS.get(workload.kind, ()):
        if text_at(old, "spec", field) and text_at(new, "spec", field) not in ("", text_at(old, "spec", field)):
            yield "spec", field
    if workload.kind == "StatefulSet" and _claim_templates(new) != _claim_templates(old):
        yield "spec", "volumeClaimTemplates"
    if workload.kind == "Job" and (stored := _template_pod(old)):
        mutable = _MUTABLE_WHILE_SUSPENDED if dig(old, "spec", "suspend") else ()
        if any(_differences(to_api(workload.pod_sets[0].pod.spec), to_api(stored.spec), mutable)):
            yield "spec", "template"
        completions = dig(new, "spec", "completions")
        if dig(old, "spec", "completionMode") != "Indexed" and completions not in (
            None,
            dig(old, "spec", "completions"),
        ):
            yield "spec", "completions"


def _claim_templates(stateful_set: Raw) -> list[object]:
    found: list[object] = []
    for each in list_at(stateful_set, "spec", "volumeClaimTemplates"):
        spec = dig(each, "spec")
        size = _quantity(dig(spec, "resources", "requests", "storage"))
        found.append((dig(each, "metadata", "name"), dig(spec, "storageClassName"), dig(spec, "accessModes"), size))
    return found


def _quantity(written: object) -> Quantity:
    try:
        return to_quantity(written)
    except ValueError:
        return Quantity(0)


def _template_pod(controller: Raw | None) -> Pod | None:
    template = dig(controller, "spec", "template")
    try:
        return decode(template | {"kind": "Pod"}, Pod) if isinstance(template, dict) else None
    except Undecodable:
        return None


def _differences(new: Any, old: Any, ignored: Collection[str] = (), path: Path = ()) -> Iterator[Path]:
    """Where `new` says something other than `old`. What only `old` has may have been added by admission."""
    if isinstance(new, dict) and isinstance(old, dict):
        for key, value in new.items():
            if key not in ignored and (key in old or "volumes" not in path):  # older snapshots lack most of a volume
                yield from _differences(value, old.get(key), ignored, (*path, key))
    elif isinstance(new, list) and isinstance(old, list):
        for index, value in enumerate(new):
            if all(any(_differences(value, each, ignored, (*path, index))) for each in old):
                yield *path, index
    elif new != old:
        yield path


def changes_template(cluster: Cluster, deployment: WorkloadManifest) -> bool | None:
    """Whether applying a Deployment starts a rollout. None if that depends on fields that the snapshot lacks."""
    new, stored = _template_pod(deployment.document), _template_pod(cluster.controllers.by_key.get(deployment.key))
    assert new
    if stored and (stored.spec, stored.metadata.labels) != (new.spec, new.metadata.labels):
        return True
    own = {"labels": new.metadata.labels, "spec": to_api(new.spec)}
    for pod in cluster.controllers.pods_of(deployment.key):
        running = {"labels": pod.metadata.labels, "spec": to_api(pod.spec)}
        if not (stored or is_finished(pod)) and any(_differences(own, running)):
            return True
    template = deployment.document["spec"]["template"]
    return None if redact_part(template, "PodTemplateSpec") != template else False


def without_kueue_quota(cluster: Cluster, owners: Collection[ObjectKey]) -> Cluster:
    """The cluster once the Kueue Workloads of these pods and jobs have given their quota back."""
    returned: Counter[tuple[str, str, str]] = Counter()
    gone = set()
    for raw in cluster.objects.of_kind("Workload"):
        namespace, admission = namespaced_key(raw)[1], dig(raw, "status", "admission")
        references = list_at(raw, "metadata", "ownerReferences")
        ended = any(
            (dig(c, "type"), dig(c, "status")) == ("Finished", "True") for c in list_at(raw, "status", "conditions")
        )
        if not ended and any((text_at(o, "kind"), namespace, text_at(o, "name")) in owners for o in references):
            gone.add(id(raw))
            for pod_set in list_at(admission, "podSetAssignments"):
                for resource, flavor in (dig(pod_set, "flavors") or {}).items():
                    amount = _quantity(dig(pod_set, "resourceUsage", resource))
                    returned[text_at(admission, "clusterQueue"), flavor, resource] += amount.nanos
    if not returned:
        return cluster

    def lowered(queue: Raw) -> Raw:
        name, status = text_at(queue, "metadata", "name"), plain(queue["status"])
        for flavor in (*list_at(status, "flavorsReservation"), *list_at(status, "flavorsUsage")):
            for each in list_at(flavor, "resources"):
                if less := returned[name, text_at(flavor, "name"), text_at(each, "name")]:
                    total = _quantity(each.get("total"))
                    each["total"] = str(Quantity(max(total.nanos - less, 0), total.style))
        return queue | {"status": status}

    others = (
        lowered(raw) if raw["kind"] == "ClusterQueue" and raw.get("status") else raw
        for raw in cluster.objects.others
        if id(raw) not in gone
    )
    return cluster.with_objects(dataclasses.replace(cluster.objects, others=tuple(others)))
