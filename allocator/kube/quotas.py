"""ResourceQuotas and LimitRanges."""

from typing import ClassVar

from msgspec import field
from msgspec.structs import force_setattr

from allocator.kube.meta import Amount, KubeObject, Model


class ScopedResourceSelectorRequirement(Model, frozen=True, kw_only=True):
    scope_name: str = ""
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class ScopeSelector(Model, frozen=True, kw_only=True):
    match_expressions: tuple[ScopedResourceSelectorRequirement, ...] = ()


class ResourceQuotaSpec(Model, frozen=True, kw_only=True):
    hard: dict[str, Amount] = field(default_factory=dict)
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = field(default_factory=ScopeSelector)


class ResourceQuotaStatus(Model, frozen=True, kw_only=True):
    hard: dict[str, Amount] = field(default_factory=dict)
    used: dict[str, Amount] = field(default_factory=dict)


class ResourceQuota(KubeObject, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: ResourceQuotaSpec = field(default_factory=ResourceQuotaSpec)
    status: ResourceQuotaStatus = field(default_factory=ResourceQuotaStatus)

    @property
    def hard(self) -> dict[str, Amount]:
        """The API server reads the status, to which a controller copies the spec."""
        return self.status.hard or self.spec.hard

    @property
    def scopes(self) -> tuple[ScopedResourceSelectorRequirement, ...]:
        named = (ScopedResourceSelectorRequirement(scope_name=name) for name in self.spec.scopes)
        return (*named, *self.spec.scope_selector.match_expressions)


class LimitRangeItem(Model, frozen=True, kw_only=True):
    """The bounds and defaults for a `Container`, a `Pod` or a `PersistentVolumeClaim`."""

    type: str = ""
    min: dict[str, Amount] = field(default_factory=dict)
    max: dict[str, Amount] = field(default_factory=dict)
    default: dict[str, Amount] = field(default_factory=dict)
    default_request: dict[str, Amount] = field(default_factory=dict)
    max_limit_request_ratio: dict[str, Amount] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.type == "Container":
            force_setattr(self, "default", self.max | self.default)
            force_setattr(self, "default_request", self.min | self.default | self.default_request)


class LimitRangeSpec(Model, frozen=True, kw_only=True):
    limits: tuple[LimitRangeItem, ...] = ()


class LimitRange(KubeObject, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: LimitRangeSpec = field(default_factory=LimitRangeSpec)
