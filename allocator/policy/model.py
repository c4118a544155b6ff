"""A SchedulingPolicy, typed.

Throughout, None means that a rule or a restriction is absent. An empty tuple or map of entries stands for `[""]`:
in a rule, the pod leaves the field unset; under `allowed`, nothing is permitted.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from allocator.cel import Condition
from allocator.kube.meta import LabelSelector, LabelSelectorRequirement, Model
from allocator.kube.paths import Raw
from allocator.kube.placement import Toleration

T = TypeVar("T")

API_VERSION = "policy.k8s.io/v1alpha1"
KIND = "SchedulingPolicy"
TEAM_ANNOTATION = "dra-portal.io/team"
NAME_LABEL = "kubernetes.io/metadata.name"
DEFAULT_SCHEDULER = "default-scheduler"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
PRIORITIES = ("exception", "cluster", "default")
TYPES = ("deny", "constraint", "allow")
ENFORCEMENTS = ("enforce", "warn", "audit")
# Filling in defaults cannot change what these say.
STABLE_RULES = ("namespaceSelector", "podSelector", "subjects", "rbacUse", "devices")


class TolerationEntry(Model, frozen=True, kw_only=True):
    """A toleration in a policy. What is omitted is empty, but `values` is None if there is no `value`."""

    key: str = ""
    operator: str = ""
    values: tuple[str, ...] | None = None
    effect: str = ""
    toleration_seconds: int | None = None


class TermEntry(Model, frozen=True, kw_only=True):
    """What one term of a pod's affinity or anti-affinity must have."""

    topology_key: str = ""
    match_expressions: tuple[LabelSelectorRequirement, ...] = ()


class Principal(Model, frozen=True, kw_only=True):
    """An entry of `subjects`, or of an RBAC binding."""

    kind: str
    name: str
    namespace: str = ""


class DeviceRule(Model, frozen=True, kw_only=True):
    """A rule on device requests. An empty field filters nothing."""

    class_names: tuple[str, ...] = ()
    admin_access: bool | None = None
    allocation_mode: str = ""
    tolerates_taint_keys: tuple[str, ...] = ()
    min_count: int = 1

    @property
    def wants_none(self) -> bool:
        return self.class_names == ("",)


@dataclass(frozen=True)
class Sections(Generic[T]):
    """An affinity rule. `either` is the bare `match`."""

    required: tuple[T, ...] | None = None
    preferred: tuple[T, ...] | None = None
    either: tuple[T, ...] | None = None


@dataclass(frozen=True)
class Rules:
    """A policy's rules. `node_selectors` holds the pairs of all its entries; `[{}]`, which is always true, is None."""

    namespace_selector: LabelSelector | None = None
    pod_selector: LabelSelector | None = None
    subjects: tuple[Principal, ...] | None = None
    rbac_use: bool | None = None
    scheduler_names: tuple[str, ...] | None = None
    priority_class_names: tuple[str, ...] | None = None
    tolerations: tuple[TolerationEntry, ...] | None = None
    node_selectors: tuple[tuple[str, str], ...] | None = None
    node_affinities: Sections[LabelSelectorRequirement] | None = None
    pod_affinities: Sections[TermEntry] | None = None
    pod_anti_affinities: Sections[TermEntry] | None = None
    cross_namespace_affinity: bool | None = None
    devices: DeviceRule | None = None
    reachable_nodes: LabelSelector | None = None
    condition: Condition | None = None

    def given(self) -> dict[str, object]:
        """The rules that are there, by their names in the resource, in the order of evaluation."""
        values = ((name, getattr(self, attribute)) for name, attribute in RULES.items())
        return {name: value for name, value in values if value is not None}

    @property
    def stable(self) -> bool:
        return all(name in STABLE_RULES for name in self.given())


def _camel(attribute: str) -> str:
    first, *rest = attribute.split("_")
    return first + "".join(word.capitalize() for word in rest)


RULES = {_camel(attribute): attribute for attribute in Rules.__dataclass_fields__}


@dataclass(frozen=True)
class Required:
    """What a policy requires. A selector key with no values must be set to anything."""

    scheduler_names: tuple[str, ...] | None = None
    priority_class_names: tuple[str, ...] | None = None
    node_selectors: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Allowed:
    """What a policy allows, besides what it requires or defaults. A selector key with None takes any value."""

    scheduler_names: tuple[str, ...] | None = None
    priority_class_names: tuple[str, ...] | None = None
    node_selectors: Mapping[str, tuple[str, ...] | None] | None = None
    tolerations: tuple[TolerationEntry, ...] | None = None
    device_class_names: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Defaults:
    scheduler_name: str = ""
    priority_class_name: str = ""
    node_selector: Mapping[str, str] = field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()


@dataclass(frozen=True, eq=False)
class Policy:
    """A SchedulingPolicy.

    `type` is one of TYPES. `team` is empty for an admin's. `text` is the canonical object, as JSON.
    """

    name: str
    type: str
    priority: str
    enforcement: str
    rules: Rules
    required: Required
    allowed: Allowed
    default: Defaults
    team: str
    text: str = field(repr=False)
    from_snapshot: bool = False

    def document(self) -> Raw:
        """A new copy of the canonical object."""
        copy: Raw = json.loads(self.text)
        return copy

    @property
    def enforced(self) -> bool:
        return self.enforcement == "enforce"

    @property
    def fills(self) -> bool:
        """Whether it requires or defaults anything."""
        return self.required != Required() or self.default != Defaults()

    @property
    def rank(self) -> tuple[int, int, str]:
        """Its place in the order of evaluation. Code points sort as the bytes of UTF-8 do."""
        return PRIORITIES.index(self.priority), TYPES.index(self.type), self.name
