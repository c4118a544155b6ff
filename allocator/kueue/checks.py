"""What the API server and Kueue's webhooks would refuse in a what-if's Kueue objects."""

from collections.abc import Callable

from allocator.kube.kinds import group_of
from allocator.kube.paths import Path, Raw, text_at
from allocator.kube.reading.entries import Entry, Place
from allocator.kube.validation.field_path import FieldPath, quote, unique
from allocator.kube.validation.names import check_labels, check_metadata, dns_label, dns_subdomain, label_key
from allocator.kube.validation.placement import NODE_EFFECTS, check_label_selector, check_pod_tolerations, check_taint
from allocator.kube.workloads import MAX_REPLICAS
from allocator.kueue.schema import inspect
from allocator.kueue.settings import faults_in, find_in
from allocator.values.prose import did_you_mean

_GROUP = "kueue.x-k8s.io"
_VERSIONS = (f"{_GROUP}/v1beta2", f"{_GROUP}/v1beta1")
_STOP_POLICIES = ("None", "Hold", "HoldAndDrain")


def faults(raw: Raw) -> list[tuple[Path, str]]:
    """The faults of a Kueue object, a Configuration or its ConfigMap. Any other object has none."""
    if found := find_in(Entry(raw, Place())):
        return faults_in(found)[1]
    kind, version = text_at(raw, "kind"), text_at(raw, "apiVersion")
    if group_of(version) != _GROUP:
        return []
    if kind not in _RULES:
        meant = did_you_mean(kind, _RULES) if len(kind) <= len("ResourceFlavors") else ""
        return [(("kind",), f"Kueue has no kind {quote(kind)}{meant}")] if meant else []
    top = inspect({name: value for name, value in raw.items() if name != "status"}, kind)
    top["apiVersion"].choose(*_VERSIONS)
    check_metadata(top["metadata"], dns_subdomain, kind in ("LocalQueue", "Workload"))
    _RULES[kind](top["spec"], version == _VERSIONS[1])
    return list(dict.fromkeys(top.review.faults))


def _cluster_queue(spec: FieldPath, old: bool) -> None:
    own, other = ("cohort", "cohortName") if old else ("cohortName", "cohort")
    spec[other].forbid(f"this API version calls the field `{own}`")
    spec[own].check_if_set(dns_subdomain)
    spec["stopPolicy"].choose(*_STOP_POLICIES)
    spec["queueingStrategy"].choose("BestEffortFIFO", "StrictFIFO")
    spec["flavorFungibility"]["whenCanBorrow"].choose("MayStopSearch", "TryNextFlavor", *(["Borrow"] if old else []))
    spec["flavorFungibility"]["whenCanPreempt"].choose("MayStopSearch", "TryNextFlavor", *(["Preempt"] if old else []))
    spec["flavorFungibility"]["preference"].choose("BorrowingOverPreemption", "PreemptionOverBorrowing")
    spec["preemption"]["withinClusterQueue"].choose("Never", "LowerPriority", "LowerOrNewerEqualPriority")
    spec["preemption"]["reclaimWithinCohort"].choose("Never", "LowerPriority", "Any")
    spec["preemption"]["borrowWithinCohort"]["policy"].choose("Never", "LowerPriority")
    check_label_selector(spec["namespaceSelector"])
    _groups(spec["resourceGroups"], "" if spec[own] or spec[other] or spec[own].excused else own, lends_own=True)


def _cohort(spec: FieldPath, _: bool) -> None:
    parent = spec["parentName"]
    parent.check_if_set(dns_subdomain)
    _groups(spec["resourceGroups"], "" if parent or parent.excused else "parentName", lends_own=False)


def _groups(groups: FieldPath, missing_parent: str, lends_own: bool) -> None:
    unique(name for group in groups for name in group["coveredResources"])
    unique(flavor["name"] for group in groups for flavor in group["flavors"])
    for group in groups:
        covered = group["coveredResources"]
        covered.require()
        group["flavors"].require()
        for name in covered:
            name.check(label_key)
        for flavor in group["flavors"]:
            flavor["name"].check(dns_subdomain, required=True)
            names = [quota["name"] for quota in flavor["resources"]]
            if covered and [name.text for name in names] != covered.value and not any(n.excused for n in names):
                listed = ", ".join(covered.value[:16])
                flavor["resources"].fail(f"must list the group's coveredResources, in their order: {listed}")
            for quota in flavor["resources"]:
                _quota(quota, missing_parent, lends_own)


def _quota(quota: FieldPath, missing_parent: str, lends_own: bool) -> None:
    nominal, lending = quota["nominalQuota"], quota["lendingLimit"]
    if not nominal.present:
        nominal.require()
    for amount in (nominal, quota["borrowingLimit"], lending):
        if amount.quantity.nanos < 0:
            amount.fail("must not be negative")
        elif missing_parent and amount is not nominal:
            amount.forbid(f"has no meaning outside a cohort; set `spec.{missing_parent}`, or remove the limit")
        elif amount is lending and lends_own and nominal.present and lending.quantity > nominal.quantity:
            lending.forbid("must not be more than nominalQuota")


def _local_queue(spec: FieldPath, _: bool) -> None:
    spec["clusterQueue"].check(dns_subdomain, required=True)
    spec["stopPolicy"].choose(*_STOP_POLICIES)


def _flavor(spec: FieldPath, _: bool) -> None:
    check_labels(spec["nodeLabels"])
    check_pod_tolerations(spec["tolerations"])
    for taint in spec["nodeTaints"]:
        check_taint(taint, NODE_EFFECTS)


def _topology(spec: FieldPath, _: bool) -> None:
    spec["levels"].require()
    unique(each["nodeLabel"] for each in spec["levels"])
    for each in spec["levels"]:
        each["nodeLabel"].check(label_key, required=True)


def _workload(spec: FieldPath, _: bool) -> None:
    sets = spec["podSets"]
    spec["queueName"].check_if_set(dns_subdomain)
    sets.require()
    sets.at_most(MAX_REPLICAS, sum(each["count"].value or 0 for each in sets), "pods")
    unique(each["name"] for each in sets)
    for each in sets:
        each["name"].check_if_set(dns_label)
        each["count"].between(0)
        each["template"]["spec"]["containers"].require()
        for claim in each["template"]["spec"]["resourceClaims"]:
            claim.one_of("resourceClaimName", "resourceClaimTemplateName")


_RULES: dict[str, Callable[[FieldPath, bool], None]] = {
    "ClusterQueue": _cluster_queue,
    "Cohort": _cohort,
    "LocalQueue": _local_queue,
    "ResourceFlavor": _flavor,
    "Topology": _topology,
    "Workload": _workload,
    "WorkloadPriorityClass": lambda spec, old: None,
}
