"""What the OpenAPI schema says of every operation: its refusals, its headers, and that unknown fields are refused."""

import re
from typing import Any

from drf_spectacular import openapi
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

import allocator
from dra_portal.common.serializers import StrictSerializer

_REFUSALS = {
    "400": "The request is malformed, or a value is not allowed. `errors` names the fields.",
    "401": "The token is missing, unknown, revoked or expired.",
    "403": "The role, the team or the token's scope does not allow it.",
    "404": "There is no such object or page, or it belongs to a cluster that you have no access to.",
    "409": "The object's state does not allow it, or the answer would take too long.",
    "412": "It has changed since the version in `If-Match`.",
    "413": "The body is over its limit.",
    "429": "There were too many requests.",
}
_RETRY_AFTER = {"description": "Seconds until there is room.", "required": True, "schema": {"type": "integer"}}
_LOCATION = {"description": "The object's address.", "required": True, "schema": {"type": "string", "format": "uri"}}
_REPLAYED = {"description": "An earlier request with this key made the job.", "schema": {"enum": ["true"]}}
_REFERENCE = "#/components/schemas/{name}"
_RESULT_OF_A_JOB = re.compile(r"/(snapshots|runs|plans)/\{id\}/.")


def verdict_field(**options: Any) -> serializers.ChoiceField:
    return serializers.ChoiceField(allocator.VERDICTS, **options)


def report_type(name: str, *, nullable: bool = False) -> dict[str, Any]:
    """A reference to one of the engine's types, such as `Report`."""
    reference = {"$ref": _REFERENCE.format(name=name)}
    return {"anyOf": [reference, {"type": "null"}]} if nullable else reference


def add_report_types(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    own = result["components"]["schemas"]
    types = allocator.report_schemas(_REFERENCE)
    assert own.keys().isdisjoint(types), own.keys() & types
    own |= types
    return result


def report_list(name: str, **options: Any) -> serializers.ListField:
    """A read-only list of one of the engine's types."""
    field = extend_schema_field(report_type(name))(type(f"{name}Field", (serializers.ReadOnlyField,), {}))
    return serializers.ListField(child=field(), **options)


@extend_schema_field(report_type("Change"))
class ChangeField(serializers.DictField):
    """A change to the cluster. The engine checks it."""


@extend_schema_field({"type": ["string", "object"], "description": "A name, or `username` and `groups`."})
class RequesterField(serializers.JSONField):
    """Who creates a workload. The engine checks it."""


class FaultSerializer(serializers.Serializer):
    path = serializers.CharField(help_text="Of the field, such as `changes[1]`. Empty for the request as a whole.")
    message = serializers.CharField()
    object = serializers.CharField(required=False, help_text="With `line` and `file`, for a fault in a manifest.")
    line = serializers.IntegerField(required=False, allow_null=True)
    file = serializers.CharField(required=False)


@extend_schema_field(FaultSerializer(many=True))
class FaultsField(serializers.Field):
    pass


class ErrorSerializer(serializers.Serializer):
    detail = serializers.CharField(help_text="All that is wrong, in words.")

    def get_fields(self) -> dict[str, serializers.Field]:
        # Declared as an attribute, this would hide the serializer's own `errors`.
        return super().get_fields() | {"errors": FaultsField()}


class AutoSchema(openapi.AutoSchema):
    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        operation = super().get_operation(*args, **kwargs)
        if operation is None:
            return None
        responses = operation["responses"]
        for status in self._refusals(operation):
            error = dict(self.resolve_serializer(ErrorSerializer(), "response").ref)
            responses[status] = {"description": _REFUSALS[status], "content": {"application/json": {"schema": error}}}
        responses["429"]["headers"] = {"Retry-After": _RETRY_AFTER}
        if "202" in responses:
            for status in ("201", "202"):
                responses[status]["headers"] = {"Location": _LOCATION, "Idempotent-Replayed": _REPLAYED}
        return operation

    def _refusals(self, operation: dict[str, Any]) -> list[str]:
        writes, parameters = self.method != "GET", operation.get("parameters", [])
        only_if = {
            "404": writes
            or "/latest/" in self.path
            or any(each["in"] == "path" or each["name"] == "page" for each in parameters),
            "409": writes or _RESULT_OF_A_JOB.search(self.path),
            "412": "412" not in operation["responses"] and any(each["name"] == "If-Match" for each in parameters),
            "413": "requestBody" in operation,
        }
        return [status for status in _REFUSALS if only_if.get(status, True)]

    def _map_basic_serializer(self, serializer: Any, direction: Any) -> Any:
        schema = super()._map_basic_serializer(serializer, direction)  # type: ignore[no-untyped-call]
        if direction == "request" and isinstance(serializer, StrictSerializer) and not serializer.takes_an_answer():
            schema["additionalProperties"] = False
        return schema
