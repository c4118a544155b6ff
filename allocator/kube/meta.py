"""What all typed objects share: the base structs, metadata, label selectors and the way back to JSON."""

from __future__ import annotations

from abc import ABCMeta
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct, field
from msgspec.structs import fields, force_setattr, replace

from allocator.values import Quantity

if TYPE_CHECKING:
    Amount = Quantity
else:
    # msgspec would read the dataclass Quantity from a mapping; under this name it asks the decoding hook instead.
    Amount = ABCMeta("Amount", (), {})
    Amount.register(Quantity)

ZERO = Quantity(0)


class Model(Struct, frozen=True, kw_only=True, gc=False, rename="camel"):
    """A part of an API object. Fields that are not declared are passed over."""


class ClosedModel(Model, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A part in which any field may change a verdict, so that unknown ones are reported as `unmodelled`."""


def fill(model: Model, name: str, default: object) -> None:
    """Apply an API default while `model` is being built: an empty value counts as unset."""
    if not getattr(model, name):
        force_setattr(model, name, default)


def parse_time(text: str) -> datetime | None:
    """An RFC 3339 time in UTC, or None if the text is not one."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None


class OwnerReference(Model, frozen=True, kw_only=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class ObjectReference(Model, frozen=True, kw_only=True):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class ObjectMeta(Model, frozen=True, kw_only=True):
    """An object's metadata. Timestamps are RFC 3339 text."""

    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[OwnerReference, ...] = ()
    creation_timestamp: str = ""
    deletion_timestamp: str = ""
    finalizers: tuple[str, ...] = ()


class KubeObject(Model, frozen=True, kw_only=True):
    """A whole object. Its class is named after its kind."""

    namespaced: ClassVar[bool] = False
    metadata: ObjectMeta = field(default_factory=ObjectMeta)

    def __post_init__(self) -> None:
        if self.namespaced != bool(self.metadata.namespace):
            force_setattr(self, "metadata", replace(self.metadata, namespace="default" if self.namespaced else ""))

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def key(self) -> tuple[str, str, str]:
        """Kind, namespace and name: the key of `Objects.raw`."""
        return self.kind, self.metadata.namespace, self.metadata.name


class PartlyModelled(KubeObject, frozen=True, kw_only=True):
    """An object with `unmodelled` fields: the paths of those that could change a verdict and are not simulated."""

    unmodelled: tuple[str, ...] = field(default=(), name="$unmodelled")


class Condition(Model, frozen=True, kw_only=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str = ""


class LabelSelectorRequirement(Model, frozen=True, kw_only=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class LabelSelector(Model, frozen=True, kw_only=True):
    match_labels: dict[str, str] = field(default_factory=dict)
    match_expressions: tuple[LabelSelectorRequirement, ...] = ()


@cache
def api_fields(model: type[Model]) -> tuple[tuple[str, str, object], ...]:
    """The attribute name, API name and default of each field that the API has."""
    return tuple((f.name, f.encode_name, f.default) for f in fields(model) if not f.encode_name.startswith("$"))


def to_api(model: Model) -> dict[str, Any]:
    """The JSON form in the v1 shape, without unset fields. API defaults such as `count: 1` are written out."""
    written = {}
    for attribute, name, default in api_fields(type(model)):
        value = getattr(model, attribute)
        if value is not None:
            plain = _plain(value)
            if plain or default is None:
                written[name] = plain
    return written


def _plain(value: object) -> object:
    if isinstance(value, Model):
        return to_api(value)
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return str(value) if isinstance(value, Quantity) else value
