"""Caveats for the parts of a what-if that are passed over."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from allocator.kube.collecting import some
from allocator.kube.kinds import describe
from allocator.kube.meta import to_api
from allocator.kube.paths import Raw
from allocator.kube.problems import Caveat
from allocator.kube.workloads import PodSet

_EFFECTS = {
    "LimitRange": "its default requests and limits are not applied",
    "ResourceQuota": "its quota is not enforced",
    "Kustomization": "its namespace, names and patches are not applied; render it first with `kubectl kustomize`",
    "PodGroup": "its pods are placed one by one, and its claims are not made",
    "ComputeDomain": "the ResourceClaimTemplate that its controller would make is not added",
}
# Labels whose values differ between the pods of one controller, or between its groups of pods.
_VARYING_LABELS = re.compile(
    r'"((?:[\w.-]+/)?(?:pod-name|pod-index|job-completion-index|job-name|controller-uid|job-index|job-global-index'
    r'|job-key|group-index|group-key|subgroup-index|subgroup-key|worker-index|replica-index))"'
)
_TOPOLOGY_ANNOTATION = re.compile(r'"([\w.-]+\.sigs\.k8s\.io/(?:subgroup-)?exclusive-topology)"')


def passed_over(objects: list[Raw]) -> Iterator[Caveat]:
    """What to say of objects whose kinds are not simulated."""
    ignored: dict[str, None] = {}
    for raw in objects:
        effect = _EFFECTS.get(raw["kind"]) or ("its pods are not placed" if _makes_pods(raw.get("spec")) else "")
        if effect:
            yield Caveat("NotModelled", f"{describe(raw)} is not simulated: {effect}.")
        else:
            ignored[describe(raw)] = None
    if ignored:
        yield Caveat("KindIgnored", f"Passed over, since their kinds are not used in scheduling here: {some(ignored)}.")


def _makes_pods(value: Any) -> bool:
    if isinstance(value, dict):
        return isinstance(value.get("containers"), list) or any(map(_makes_pods, value.values()))
    return isinstance(value, list) and any(map(_makes_pods, value))


def controller_gaps(stored: Raw, pod_sets: tuple[PodSet, ...]) -> Iterator[Caveat]:
    """Placement rules that rest on what the controller does to each pod in turn."""
    if stored["kind"] in ("Pod", "Deployment", "ReplicaSet"):
        return
    for annotation in dict.fromkeys(_TOPOLOGY_ANNOTATION.findall(json.dumps(stored))):
        yield Caveat("NotModelled", f"{describe(stored)}: the affinity that `{annotation}` adds is not simulated.")
    for each in pod_sets:
        spec = each.pod.spec
        rules = json.dumps([to_api(part) for part in (spec.affinity, *spec.topology_spread_constraints)])
        for label in dict.fromkeys(_VARYING_LABELS.findall(rules)):
            if label not in each.pod.metadata.labels:
                message = f"{describe(stored)}: its placement rules use the label `{label}`, which is not simulated."
                yield Caveat("NotModelled", message)
