"""A Deployment's rolling update, which removes old pods only as far as `maxUnavailable` allows."""

from collections.abc import Sequence
from typing import NamedTuple

from allocator.cluster.budgets import is_healthy
from allocator.cluster.cluster import Cluster
from allocator.cluster.controllers import owner_of
from allocator.cluster.state import is_finished
from allocator.kube.core import Pod
from allocator.kube.objects import ObjectKey, namespaced_key
from allocator.kube.paths import Raw, dig, number_at, text_at


class Rollout(NamedTuple):
    """A rolling update, with the old pods that are ready and the number of new ones that are."""

    deployment: ObjectKey
    replicas: int
    max_unavailable: int
    old_pods: tuple[Pod, ...]
    new_ready: int = 0

    @property
    def removable(self) -> tuple[Pod, ...]:
        """The old pods that the controller may delete now."""
        spare = len(self.old_pods) + self.new_ready - (self.replicas - self.max_unavailable)
        return self.old_pods[: max(spare, 0)]


def rollout_of(deployment: Raw, old_pods: Sequence[Pod], new_ready: int = 0) -> Rollout | None:
    """None if the Deployment has no old pod to keep."""
    ready = tuple(pod for pod in old_pods if _is_serving(pod))
    if not ready or text_at(deployment, "spec", "strategy", "type") == "Recreate":
        return None
    replicas = number_at(deployment, "spec", "replicas", default=1)
    limits = dig(deployment, "spec", "strategy", "rollingUpdate")
    unavailable = _hundredths(dig(limits, "maxUnavailable"), replicas) // 100  # a percentage is rounded down
    if not _hundredths(dig(limits, "maxSurge"), replicas):
        unavailable = max(unavailable, 1)
    return Rollout(namespaced_key(deployment), replicas, unavailable, ready, new_ready)


def rollout_waiting_for(cluster: Cluster, pod: Pod) -> Rollout | None:
    """For a pending pod of a Deployment's newest revision: the update that cannot go on until it starts."""
    controllers, own = cluster.controllers, owner_of(pod)
    top = controllers.top_owner_of(pod)
    if not (own and top and top[0] == "Deployment" and dig(controllers.by_key.get(top), "spec")):
        return None

    def revision(key: ObjectKey | None) -> tuple[int, str]:
        metadata = dig(controllers.by_key.get(key or own), "metadata")
        number = text_at(metadata, "annotations", "deployment.kubernetes.io/revision")
        return int(number) if number.isdecimal() and len(number) < 20 else 0, text_at(metadata, "creationTimestamp")

    pods = controllers.pods_of(top)
    old = [each for each in pods if owner_of(each) != own]
    if any(revision(owner_of(each)) > revision(own) for each in old):
        return None
    rollout = rollout_of(controllers.by_key[top], old, sum(_is_serving(each) for each in pods if owner_of(each) == own))
    return None if rollout is None or rollout.removable else rollout


def _is_serving(pod: Pod) -> bool:
    return is_healthy(pod) and not (is_finished(pod) or pod.metadata.deletion_timestamp)


def _hundredths(limit: object, replicas: int) -> int:
    """A number of pods or a percentage of the replicas, which is 25% by default, in hundredths of a pod."""
    if isinstance(limit, int):
        return limit * 100
    digits = str(limit).removesuffix("%")
    return replicas * (int(digits) if digits.isdecimal() and len(digits) < 10 else 25)
