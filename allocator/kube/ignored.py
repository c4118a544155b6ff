"""The parts of a what-if that are not simulated, and whether they could run pods or stop them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from allocator.kube.kinds import describe, group_of
from allocator.kube.meta import to_api
from allocator.kube.objects import some
from allocator.kube.paths import Raw, text_at
from allocator.kube.problems import Caveat, Uncertainty
from allocator.kube.workloads import PodSetManifest

_NOT_SPECIFICATION = ("metadata", "status", "data", "stringData", "binaryData")
_CLAIM_REFERENCES = ("resourceClaims", "resourceClaimName", "resourceClaimTemplate", "resourceClaimTemplateName")
_MANIFEST_SOURCES = ("chart", "chartRef", "sourceRef", "repoURL")
# Labels whose values differ between the pods of one controller, or between its groups of pods.
_VARYING_LABELS = re.compile(
    r'"((?:[\w.-]+/)?(?:pod-name|pod-index|job-completion-index|job-name|controller-uid|job-index|job-global-index'
    r'|job-key|group-index|group-key|subgroup-index|subgroup-key|worker-index|replica-index))"'
)
_TOPOLOGY_ANNOTATION = re.compile(r'"([\w.-]+\.sigs\.k8s\.io/(?:subgroup-)?exclusive-topology)"')


def passed_over(objects: list[Raw]) -> Iterator[Caveat]:
    """What to say of the objects that cannot change an answer."""
    if objects:
        named = some(dict.fromkeys(map(describe, objects)))
        yield Caveat("KindIgnored", f"Ignored, because their kinds play no part in scheduling here: {named}.")


def could_run_pods(raw: Raw) -> Uncertainty | None:
    """For an object of a kind that is not read: what it holds that could become pods or claims, if anything."""
    if raw["kind"] == "CustomResourceDefinition":  # its schema names every field that its objects may have
        return None
    fields = list(_fields({key: value for key, value in raw.items() if key not in _NOT_SPECIFICATION}))
    signs = (sign for key, value in fields if (sign := _sign_of_pods(key, value)))
    _, held = min(signs, default=(0, ""))
    if not held:
        return None
    namespace = text_at(raw, "metadata", "namespace") or "default"
    names = frozenset(f"{namespace}/{value}" for key, value in fields if key == "name" and isinstance(value, str))
    return Uncertainty("NotModelled", f"{describe(raw)} has {held}, and its kind is not simulated.", may_create=names)


def is_custom(raw: Raw) -> bool:
    """Whether the object's kind is not one of Kubernetes' own, so that a controller may do anything with it."""
    group = group_of(raw["apiVersion"])
    return "." in group and not group.endswith(".k8s.io")


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    """Every key with its value, at any depth."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield key, item
            yield from _fields(item)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item)


def _sign_of_pods(key: str, value: Any) -> tuple[int, str] | None:
    """What a field says about pods, after a rank by which the clearest sign is chosen."""
    if not value:
        return None
    if key == "containers" and isinstance(value, list):
        return 0, "a pod template"
    if key == "image" and isinstance(value, str | dict):
        return 1, "a container image"
    if key in _CLAIM_REFERENCES or key == "deviceClassName":
        return 2, "a reference to a claim or a device class"
    if key in ("requests", "limits") and isinstance(value, dict):
        names = [name for name in value if "/" in name or name in ("cpu", "memory")]
        return (3, f"a request for {names[0][:100]}") if names else None
    if key in ("replicas", "minMember", "minCount", "numNodes") and isinstance(value, int):
        return 4, f"a number of pods (`{key}`)"
    if key in _MANIFEST_SOURCES:
        return 5, f"a source of further manifests (`{key}`)"
    return None


def controller_gaps(stored: Raw, pod_sets: tuple[PodSetManifest, ...]) -> Iterator[Uncertainty]:
    """Placement rules that rest on what the controller does to each pod in turn."""
    if stored["kind"] in ("Pod", "Deployment", "ReplicaSet"):
        return
    for annotation in dict.fromkeys(_TOPOLOGY_ANNOTATION.findall(json.dumps(stored))):
        message = f"{describe(stored)}: the affinity that `{annotation}` adds is not simulated."
        yield Uncertainty("NotModelled", message)
    for each in pod_sets:
        spec = each.pod.spec
        rules = json.dumps([to_api(part) for part in (spec.affinity, *spec.topology_spread_constraints)])
        for label in dict.fromkeys(_VARYING_LABELS.findall(rules)):
            if label not in each.pod.metadata.labels:
                message = f"{describe(stored)}: its placement rules use the label `{label}`, which is not simulated."
                yield Uncertainty("NotModelled", message)
