"""A pod's priority, as the API server's Priority admission plugin would set it."""

from __future__ import annotations

from functools import cached_property

from allocator.kube import Objects
from allocator.kube.core import Pod
from allocator.policy.surroundings import PriorityClass, default_class, priority_classes

_SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_PREEMPTS = "PreemptLowerPriority"


class Priorities:
    """The priority classes of a snapshot: its PriorityClass objects, and the classes that its pods show."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    @cached_property
    def classes(self) -> dict[str, PriorityClass]:
        known = {name: PriorityClass(value, name, _PREEMPTS, False) for name, value in _SYSTEM_CLASSES.items()}
        for spec in (pod.spec for pod in self._objects.pods):
            if spec.priority_class_name and spec.priority is not None and spec.priority_class_name not in known:
                policy = spec.preemption_policy or _PREEMPTS
                known[spec.priority_class_name] = PriorityClass(spec.priority, spec.priority_class_name, policy, False)
        return known | priority_classes(self._objects)

    @cached_property
    def _default(self) -> str:
        return default_class(self._objects)

    def of(self, pod: Pod) -> int | None:
        """None if the pod names a class that is not known."""
        if pod.spec.priority is not None:
            return pod.spec.priority
        name = pod.spec.priority_class_name or self._default
        if not name:
            return 0
        return self.classes[name].value if name in self.classes else None

    def may_preempt(self, pod: Pod, victim: Pod) -> bool:
        """Also true where a priority is not known."""
        own_class = self.classes.get(pod.spec.priority_class_name or self._default)
        if (pod.spec.preemption_policy or (own_class and own_class.preemption_policy)) == "Never":
            return False
        own, theirs = self.of(pod), self.of(victim)
        if own is None or theirs is None:
            return pod.spec.priority_class_name != victim.spec.priority_class_name
        return own > theirs
