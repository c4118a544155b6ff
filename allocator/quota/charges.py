"""What each object adds to the usage of a ResourceQuota, and which quotas cover it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from allocator.kube import Profile
from allocator.kube.core import Pod
from allocator.kube.kinds import KINDS, group_of
from allocator.kube.quotas import ResourceQuota, ScopedResourceSelectorRequirement
from allocator.kube.resource import DeviceClaim, DeviceClass
from allocator.kube.storage import PersistentVolumeClaim
from allocator.nodes.resources import Side, pod_totals
from allocator.values import NANO, Quantity
from allocator.values.releases import Behaviour

DEVICES = ".deviceclass.resource.k8s.io/devices"
_ALL_COUNTS_AS = 32
_ONE = Quantity(NANO)
_COMPUTE = ("cpu", "memory", "ephemeral-storage")


class Charge(NamedTuple):
    """One object's share of each quota key. `resource` is its kind as the API server's messages name it."""

    resource: str
    namespace: str
    name: str
    usage: Mapping[str, Quantity]
    subject: Pod | PersistentVolumeClaim | None = None
    """The object, if it is of a kind that scopes can select."""

    def forbidden(self, reason: str) -> str:
        return f'{self.resource} "{self.name}" is forbidden: {reason}'


def total_of(pod: Pod, side: Side) -> dict[str, Quantity]:
    """A pod's requests or limits, each written in the units of the first container that has it."""
    spec = pod.spec
    written = (*(each.resources for each in (spec.containers + spec.init_containers)[::-1]), spec.resources)
    styles = {name: amount.style for each in written for name, amount in getattr(each, side).items()}
    return {name: Quantity(nanos, styles.get(name, "decimal")) for name, nanos in pod_totals(spec, side).items()}


def of_pod(pod: Pod) -> Charge:
    usage = {"count/pods": _ONE}
    if pod.status.phase not in ("Succeeded", "Failed"):
        usage["pods"] = _ONE
        for name, amount in total_of(pod, "requests").items():
            usage[f"requests.{name}"] = amount
            if name in _COMPUTE or name.startswith("hugepages-"):
                usage[name] = amount
        usage |= {f"limits.{name}": amount for name, amount in total_of(pod, "limits").items() if name in _COMPUTE}
    return Charge("pods", pod.namespace, pod.name, usage, pod)


def of_claim(
    namespace: str, name: str, spec: DeviceClaim, classes: Mapping[str, DeviceClass], profile: Profile
) -> Charge:
    """A claim counts whether or not it is allocated. Each class is charged its largest alternative."""
    devices: Counter[str] = Counter()
    for request in spec.requests:
        largest: Counter[str] = Counter()
        for each in [request.exactly] if request.exactly else request.first_available:
            largest |= Counter(
                {each.device_class_name: _ALL_COUNTS_AS if each.allocation_mode == "All" else each.count}
            )
        devices += largest
    keys = Counter({"count/resourceclaims.resource.k8s.io": 1})
    for class_name, count in devices.items():
        keys[class_name + DEVICES] += count
        if profile.has(Behaviour.QUOTA_BY_EXTENDED_RESOURCE) and profile.on("DRAExtendedResource"):
            keys[f"requests.deviceclass.resource.kubernetes.io/{class_name}"] += count
            if class_name in classes and (resource := classes[class_name].spec.extended_resource_name):
                keys[f"requests.{resource}"] += count
    usage = {key: Quantity(count * NANO) for key, count in keys.items()}
    return Charge("resourceclaims.resource.k8s.io", namespace, name, usage)


def of_volume_claim(claim: PersistentVolumeClaim) -> Charge:
    usage = {
        "persistentvolumeclaims": _ONE,
        "requests.storage": claim.spec.resources.requests.get("storage", Quantity(0)),
    }
    if claim.class_name:
        usage |= {f"{claim.class_name}.storageclass.storage.k8s.io/{key}": amount for key, amount in usage.items()}
    usage["count/persistentvolumeclaims"] = _ONE
    return Charge("persistentvolumeclaims", claim.namespace, claim.name, usage, claim)


def of_controller(kind: str, namespace: str, name: str) -> Charge:
    resource = f"{kind.lower().removeprefix('volcano')}s.{group_of(KINDS[kind].versions[0])}"
    return Charge(resource, namespace, name, {f"count/{resource}": _ONE})


def covers(quota: ResourceQuota, charge: Charge) -> bool:
    return quota.namespace == charge.namespace and all(_in_scope(each, charge.subject) for each in quota.scopes)


def _in_scope(scope: ScopedResourceSelectorRequirement, subject: Pod | PersistentVolumeClaim | None) -> bool:
    if isinstance(subject, PersistentVolumeClaim) and scope.scope_name == "VolumeAttributesClass":
        return _selects(scope, subject.spec.volume_attributes_class_name)
    if not isinstance(subject, Pod):
        return False
    spec = subject.spec
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return _is_best_effort(subject) == (scope.scope_name == "BestEffort")
        case "PriorityClass":
            return _selects(scope, spec.priority_class_name)
        case "CrossNamespacePodAffinity":
            return any(_looks_at_other_namespaces(subject))
    return False


def _selects(scope: ScopedResourceSelectorRequirement, name: str) -> bool:
    if scope.operator in ("In", "NotIn"):
        return (bool(name) and name in scope.values) == (scope.operator == "In")
    return bool(name) == (scope.operator == "Exists")


def _is_best_effort(pod: Pod) -> bool:
    spec = pod.spec
    resources = (spec.resources, *(each.resources for each in spec.containers + spec.init_containers))
    amounts = (pair for each in resources for side in (each.requests, each.limits) for pair in side.items())
    return not any(name in ("cpu", "memory") and amount.nanos for name, amount in amounts)


def _looks_at_other_namespaces(pod: Pod) -> Iterator[bool]:
    for rules in (pod.spec.affinity.pod_affinity, pod.spec.affinity.pod_anti_affinity):
        preferred = (each.pod_affinity_term for each in rules.preferred_during_scheduling_ignored_during_execution)
        for term in (*rules.required_during_scheduling_ignored_during_execution, *preferred):
            yield bool(term.namespaces) or term.namespace_selector is not None
