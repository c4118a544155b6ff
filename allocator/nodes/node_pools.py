"""Karpenter's NodePools: the nodes that a cluster could have."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from allocator.kube.core import PodSpec
from allocator.kube.kinds import group_of
from allocator.kube.meta import LabelSelector
from allocator.kube.objects import Objects
from allocator.kube.paths import Key, Path, Raw, dig, render, text_at
from allocator.kube.placement import NodeSelectorTerm, Taint, tolerated
from allocator.kube.schema.check import ShapeCheck, to_quantity
from allocator.kube.schema.shapes import OPEN, Shapes
from allocator.kube.validation.field_path import quote
from allocator.kube.validation.names import label_key, label_value
from allocator.nodes.requirements import (
    BOUNDS,
    HOSTNAME,
    NODE_POOL,
    Requirement,
    Requirements,
    disjoint_key,
    gathered,
    incompatible_key,
    integer,
    intersection,
    is_restricted,
    one_of,
    requirements_of,
)

MATCHING_ONLY = {"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}
NEW_NODE = "new-node"
"""Stands for the name of a node that does not exist yet."""
_RESTRICTED = "is a label that Karpenter reserves"
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", *BOUNDS)
_SHAPES: Shapes = {
    name: shape | {OPEN: "any"}
    for name, shape in {
        "NodePool": {"metadata": "Metadata", "spec": "Spec", "status": "Status"},
        "Metadata": {"name": "str", "labels": "{str}", "annotations": "{str}", "deletionTimestamp": "str"},
        "Spec": {"template": "Template", "weight": "int32", "limits": "{quantity}", "replicas": "int64"},
        "Template": {"metadata": "Metadata", "spec": "ClaimSpec"},
        "ClaimSpec": {
            "requirements": "[Requirement]",
            "taints": "[Taint]",
            "startupTaints": "[Taint]",
            "nodeClassRef": "ClassReference",
            "expireAfter": "str",
            "terminationGracePeriod": "str",
        },
        "Requirement": {"key": "str", "operator": "str", "values": "[str]", "minValues": "int32"},
        "Taint": {"key": "str", "value": "str", "effect": "str"},
        "ClassReference": {"group": "str", "kind": "str", "name": "str"},
        "Status": {"conditions": "[Condition]"},
        "Condition": {"type": "str", "status": "str", "message": "str"},
    }.items()
}


@dataclass(frozen=True)
class NodePool:
    """A Karpenter NodePool.

    One with a `code` launches nothing for pending pods, and `reason` says why. The codes are PoolInvalid, PoolDeleting,
    PoolStatic and PoolNotReady. `limits` are in billionths. `template` is `spec.template` as written, and `labels` are
    those that every node of the pool gets.
    """

    name: str
    code: str = ""
    reason: str = ""
    weight: int = 0
    requirements: Requirements = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    limits: Mapping[str, int] = field(default_factory=dict)
    template: Raw = field(default_factory=dict)

    def could_host(self, pod_spec: PodSpec, selector: LabelSelector, well_known: Collection[str] = ()) -> bool:
        """Whether the pod could land on a node of this pool that the selector matches.

        A static pool counts, and so does one that is not ready just now: both will have nodes.
        """
        barring = (taint for taint in self.taints if taint.effect != "PreferNoSchedule")
        if self.code in ("PoolInvalid", "PoolDeleting") or not all(tolerated(t, pod_spec.tolerations) for t in barring):
            return False
        node = {**self.requirements, HOSTNAME: one_of(NEW_NODE)}
        wanted = requirements_of(selector.match_labels, selector.match_expressions)
        return incompatible_key(node, wanted, well_known) is None and any(
            incompatible_key(node, asked, well_known) is None
            and disjoint_key(asked, wanted) is None
            and disjoint_key(intersection(node, asked), wanted) is None
            for asked in alternatives(pod_spec)
        )


def alternatives(spec: PodSpec) -> list[Requirements]:
    """What a pod requires of a new node: its node selector with each required term that such a node could meet."""
    required = spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
    if required is None:
        return [requirements_of(spec.node_selector)]
    terms = filter(open_to_new_nodes, required.node_selector_terms)
    return [requirements_of(spec.node_selector, term.match_expressions) for term in terms]


def open_to_new_nodes(term: NodeSelectorTerm) -> bool:
    """An empty term matches no node, and one that lists names only those that exist."""
    return bool(term.match_expressions or term.match_fields) and all(f.operator != "In" for f in term.match_fields)


def is_pool(raw: Raw) -> bool:
    """Other projects have a kind of the same name."""
    return raw["kind"] == "NodePool" and group_of(text_at(raw, "apiVersion")) == "karpenter.sh"


def read_pools(objects: Objects) -> list[NodePool]:
    """Every pool, in the order that Karpenter tries them: heaviest first, then by name descending."""
    return in_order([read_pool(raw) for raw in objects.of_kind("NodePool") if is_pool(raw)])


def in_order(pools: list[NodePool]) -> list[NodePool]:
    return sorted(pools, key=lambda pool: (pool.weight, pool.name), reverse=True)


def decoded(raw: Raw) -> tuple[Raw, list[tuple[Path, str]]]:
    """The fields that are read here, and those of them that have the wrong type."""
    check = ShapeCheck(_SHAPES)
    return check.clean(raw, "NodePool"), check.misfits


def read_pool(raw: Raw) -> NodePool:
    name = text_at(raw, "metadata", "name")
    pool, misfits = decoded(raw)
    if faults := misfits or list(_faults(pool)):
        return NodePool(name, "PoolInvalid", "; ".join(f"{render(path)}: {message}" for path, message in faults[:3]))
    spec, template = pool["spec"], pool["spec"]["template"]
    claim = template.get("spec", {})
    labels = (dig(template, "metadata", "labels") or {}) | {NODE_POOL: name}
    if kind := text_at(claim, "nodeClassRef", "kind"):
        key = f"{text_at(claim, 'nodeClassRef', 'group')}/{kind.lower()}".removeprefix("/")
        labels[key] = text_at(claim, "nodeClassRef", "name")
    written = [
        (each["key"], Requirement.of(each["operator"], each.get("values", ()), each.get("minValues")))
        for each in claim.get("requirements", ())
    ]
    return NodePool(
        name,
        *_standstill(pool),
        weight=spec.get("weight", 0),
        requirements=gathered([*written, *requirements_of(labels | MATCHING_ONLY).items()]),
        labels=labels,
        taints=tuple(Taint(**taint) for taint in claim.get("taints", ())),
        limits={resource: to_quantity(amount).nanos for resource, amount in spec.get("limits", {}).items()},
        template=template,
    )


def _standstill(pool: Raw) -> tuple[str, str]:
    if dig(pool, "metadata", "deletionTimestamp"):
        return "PoolDeleting", "it is being deleted"
    if "replicas" in pool["spec"]:
        return "PoolStatic", "it sets spec.replicas, so it keeps a fixed number of nodes"
    conditions = dig(pool, "status", "conditions") or ()
    ready: Raw = next((each for each in conditions if each.get("type") == "Ready"), {})
    if conditions and ready.get("status") != "True":
        detail = f" ({ready['message'][:300]})" if ready.get("message") else ""
        return "PoolNotReady", f"its Ready condition is {ready.get('status') or 'missing'}{detail}"
    return "", ""


def _faults(pool: Raw) -> Iterator[tuple[Path, str]]:
    for path in (("metadata", "name"), ("spec", "template")):
        if dig(pool, *path) in (None, ""):
            yield path, "is required"
    if (weight := dig(pool, "spec", "weight")) is not None and not 1 <= weight <= 100:
        yield ("spec", "weight"), f"must be between 1 and 100, not {weight}"
    at: Path = ("spec", "template", "metadata", "labels")
    for key in dig(pool, *at) or ():
        if is_restricted(key) or key == NODE_POOL:
            yield (*at, Key(key)), _RESTRICTED
    at = ("spec", "template", "spec", "requirements")
    requirements = dig(pool, *at) or ()
    if len(requirements) > 100:
        yield at, f"has {len(requirements)} items; at most 100 are allowed"
    for index, each in enumerate(requirements):
        yield from (((*at, index, name), message) for name, message in _requirement_faults(each))


def _requirement_faults(written: dict[str, Any]) -> Iterator[tuple[str, str]]:
    key, operator, values = written.get("key", ""), written.get("operator", ""), written.get("values", [])
    if fault := label_key(key) or (_RESTRICTED if is_restricted(key) else None):
        yield "key", f"{quote(key)} {fault}"
    if operator not in _OPERATORS:
        yield "operator", f"{quote(operator)} is not one of {', '.join(_OPERATORS)}"
    elif operator == "In" and not values:
        yield "values", "`In` needs a value"
    elif operator in BOUNDS and not (len(values) == 1 and (n := integer(values[0])) is not None and n >= 0):
        yield "values", f"`{operator}` needs one whole number that is not negative"
    else:
        yield from (("values", f"{quote(value)} {fault}") for value in values if (fault := label_value(value)))
    if (wanted := written.get("minValues")) is not None:
        if not 1 <= wanted <= 50:
            yield "minValues", f"must be between 1 and 50, not {wanted}"
        elif operator == "In" and 0 < len(values) < wanted:
            yield "minValues", f"is {wanted}, but `In` lists only {len(values)}"
