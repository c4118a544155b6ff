"""The groups of pods that are scheduled all or nothing: Kubernetes' own, Volcano's and those of coscheduling."""

from typing import NamedTuple

from allocator.kube import Objects
from allocator.kube.core import REDACTED, Pod, PodResourceClaim
from allocator.kube.paths import Raw, dig, list_at, number_at, text_at

_VOLCANO_ANNOTATIONS = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
_COSCHEDULING_LABEL = "scheduling.x-k8s.io/pod-group"
_TITLES = {
    "PodGroup": "PodGroup",
    "SchedulingWorkload": "Workload",
    "VolcanoPodGroup": "Volcano's PodGroup",
    "CoschedulingPodGroup": "coscheduling's PodGroup",
}


class GroupName(NamedTuple):
    """The group that a pod names. A Workload of Kubernetes 1.35 has several, each with any number of copies."""

    kind: str
    namespace: str
    name: str
    part: str = ""
    copy: str = ""

    @property
    def title(self) -> str:
        whole = f"{_TITLES[self.kind]} {self.namespace}/{self.name}"
        return f"group {self.part} of {whole}" if self.part else whole

    @property
    def is_built_in(self) -> bool:
        return self.kind in ("PodGroup", "SchedulingWorkload")


class PodGroup(NamedTuple):
    """A group's minimum, which is 0 if it sets none, those of its fields that are not simulated, and its claims."""

    min_count: int
    unsimulated: tuple[str, ...] = ()
    claims: tuple[PodResourceClaim, ...] = ()


def group_named_by(pod: Pod) -> GroupName | None:
    spec, metadata = pod.spec, pod.metadata
    if spec.scheduling_group and spec.scheduling_group.pod_group_name:
        return GroupName("PodGroup", pod.namespace, spec.scheduling_group.pod_group_name)
    if reference := spec.workload_ref:
        parts = reference.name, reference.pod_group, reference.pod_group_replica_key
        return GroupName("SchedulingWorkload", pod.namespace, *parts)
    if spec.scheduler_name != "default-scheduler":
        for name in filter(None, map(metadata.annotations.get, _VOLCANO_ANNOTATIONS)):
            if name != REDACTED:
                return GroupName("VolcanoPodGroup", pod.namespace, name)
    label = metadata.labels.get(_COSCHEDULING_LABEL)
    return GroupName("CoschedulingPodGroup", pod.namespace, label) if label else None


def find_group(objects: Objects, name: GroupName) -> PodGroup | None:
    named = (
        raw for raw in objects.in_namespace(name.kind, name.namespace) if dig(raw, "metadata", "name") == name.name
    )
    spec: Raw | None = dig(next(named, None), "spec")
    if name.part:
        spec = next((each for each in list_at(spec, "podGroups") if dig(each, "name") == name.part), None)
    if spec is None:
        return None
    policy = dig(spec, "schedulingPolicy") or dig(spec, "policy")
    minimum = dig(policy, "gang", "minCount") if name.is_built_in else dig(spec, "minMember")
    fields = [field for field in ("schedulingConstraints", "minTaskMember") if dig(spec, field)]
    if minimum is not None and type(minimum) is not int:
        fields.append("a minimum that is not a number")
    claims = (
        PodResourceClaim(
            name=text_at(each, "name"),
            resource_claim_name=text_at(each, "resourceClaimName"),
            resource_claim_template_name=text_at(each, "resourceClaimTemplateName"),
        )
        for each in list_at(spec, "resourceClaims")
    )
    return PodGroup(number_at(minimum), tuple(fields), tuple(claims))
