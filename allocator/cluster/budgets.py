"""PodDisruptionBudgets, as the eviction API applies them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec

from allocator.cluster.state import is_finished
from allocator.kube import Objects
from allocator.kube.core import Pod
from allocator.kube.labels import selects
from allocator.kube.meta import LabelSelector, Model
from allocator.kube.paths import Raw, dig, text_at
from allocator.values.prose import listed

KIND = "PodDisruptionBudget"


class BudgetSpec(Model, frozen=True, kw_only=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str | None = None


class BudgetStatus(Model, frozen=True, kw_only=True):
    disruptions_allowed: int
    current_healthy: int = 0
    desired_healthy: int = 0
    disrupted_pods: dict[str, object] | None = None


@dataclass
class Budget:
    """One budget. `allowed` and `healthy` fall as its pods leave for good."""

    name: str
    spec: BudgetSpec
    allowed: int
    healthy: int
    desired: int
    disrupted: Collection[str] = ()
    """The pods that it has counted already."""


class Budgets:
    """The budgets of one what-if. `pods` are the cluster's before any change.

    `kubectl drain` retries an eviction that is refused. So a pod that starts elsewhere gives its disruption back, and
    only those that do not are counted against a budget.
    """

    def __init__(self, objects: Objects, pods: Sequence[Pod]) -> None:
        self._objects, self._pods = objects, pods
        self._by_namespace: dict[str, list[Budget]] = {}
        self.unreadable: dict[str, str] = {}
        """For a namespace, the name of a budget there that cannot be read."""

    def covering(self, pod: Pod) -> list[Budget]:
        """Those that the eviction API consults. It passes over them for a pod that is pending or being deleted."""
        if pod.status.phase == "Pending" or pod.metadata.deletion_timestamp:
            return []
        return [each for each in self.in_namespace(pod.namespace) if selects(each.spec.selector, pod.metadata.labels)]

    def in_namespace(self, namespace: str) -> list[Budget]:
        if namespace not in self._by_namespace:
            found = (self._read(raw, namespace) for raw in self._objects.in_namespace(KIND, namespace))
            self._by_namespace[namespace] = list(filter(None, found))
        return self._by_namespace[namespace]

    def refusal(self, pod: Pod) -> str:
        """Why the eviction API would refuse to evict the pod now; empty if it would not."""
        budgets = self.covering(pod)
        if len(budgets) > 1:
            named = listed(each.name for each in budgets)
            return f"The eviction API refuses a pod that has more than one PodDisruptionBudget: {named}."
        if not budgets or budgets[0].allowed > 0:
            return ""
        (budget,) = budgets
        always = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        if not is_healthy(pod) and (always or budget.healthy >= budget.desired > 0):
            return ""
        return f"PodDisruptionBudget {budget.name} allows no further disruption, so its eviction is refused."

    def lose(self, pod: Pod) -> None:
        """Count a pod that has left, and that no healthy pod replaces."""
        if is_healthy(pod):
            for budget in self.covering(pod):
                budget.allowed -= 1
                budget.healthy -= 1

    @cached_property
    def _live_pods(self) -> dict[str, list[Pod]]:
        found: dict[str, list[Pod]] = {}
        for pod in self._pods:
            if not (is_finished(pod) or pod.metadata.deletion_timestamp):
                found.setdefault(pod.namespace, []).append(pod)
        return found

    def _read(self, raw: Raw, namespace: str) -> Budget | None:
        """The controller's figures if they are there and current; else they are worked out from the pods."""
        name = f"{namespace}/{text_at(raw, 'metadata', 'name')}"
        try:
            spec = msgspec.convert(raw.get("spec") or {}, BudgetSpec)
            seen, generation = dig(raw, "status", "observedGeneration"), dig(raw, "metadata", "generation")
            if dig(raw, "status", "disruptionsAllowed") is not None and generation in (None, seen):
                status = msgspec.convert(raw["status"], BudgetStatus)
                return Budget(
                    name,
                    spec,
                    status.disruptions_allowed,
                    status.current_healthy,
                    status.desired_healthy,
                    status.disrupted_pods or (),
                )
            own = [pod for pod in self._live_pods.get(namespace, ()) if selects(spec.selector, pod.metadata.labels)]
            if spec.max_unavailable is not None:
                desired = max(0, len(own) - _scaled(spec.max_unavailable, len(own)))
            else:
                desired = _scaled(spec.min_available or 0, len(own))
        except ValueError:
            self.unreadable[namespace] = name
            return None
        healthy = sum(map(is_healthy, own))
        return Budget(name, spec, healthy - desired, healthy, desired)


def _scaled(amount: int | str, total: int) -> int:
    """A number of pods, or a percentage of them rounded up."""
    return amount if isinstance(amount, int) else math.ceil(int(amount.removesuffix("%")) * total / 100)


def is_healthy(pod: Pod) -> bool:
    """A pod that has started counts as ready unless it says otherwise, since dumps are often trimmed."""
    ready = pod.condition("Ready")
    return ready.status == "True" if ready else bool(pod.spec.node_name) and pod.status.phase != "Pending"
