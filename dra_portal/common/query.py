"""Filters of lists. A query that the schema does not describe is refused, since ignoring it would mislead."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Any

from django import forms
from django_filters import Filter, IsoDateTimeFilter
from rest_framework import permissions, serializers
from rest_framework.request import Request

from dra_portal.common.serializers import suggestion

MAX_ID = 2**63 - 1
_MOST_NAMED = 20
_BOOLEAN = ("true", "false", "True", "False", "1", "0")


class IdFilter(Filter):
    field_class = forms.IntegerField

    def __init__(self, field_name: str) -> None:
        super().__init__(field_name, min_value=1, max_value=MAX_ID)


def _check_in_range(moment: datetime) -> None:
    try:
        moment.astimezone(UTC)
    except OverflowError:
        raise forms.ValidationError("In UTC this is outside the years 1 to 9999.") from None


class MomentFilter(IsoDateTimeFilter):
    def __init__(self, field_name: str, lookup: str) -> None:
        super().__init__(field_name, lookup, validators=[_check_in_range])


class KnownQuery(permissions.BasePermission):
    """The check for unknown query parameters.

    Raises ValidationError. It is a permission class, since every view runs those after authentication. The actions that
    a view names in `fields_in_query` take any field of their body there, and check those themselves.
    """

    def has_permission(self, request: Request, view: Any) -> bool:
        method = "GET" if request.method == "HEAD" else str(request.method)
        checks_itself = getattr(view, "action", None) in getattr(view, "fields_in_query", ())
        if not request.query_params or checks_itself or method == "OPTIONS" or not hasattr(view, method.lower()):
            return True
        assert request.resolver_match
        known = _parameters(request.resolver_match.func, method, "pk" in view.kwargs)
        faults = [(name[:100], _fault(name, str(value), known)) for name, value in request.query_params.items()]
        if errors := [(name, fault) for name, fault in faults if fault]:
            raise serializers.ValidationError(dict(errors[:_MOST_NAMED]))
        return True


def _fault(name: str, value: str, known: dict[str, tuple[str, ...]]) -> str:
    if name == "format" and value == "json":
        return ""
    if name not in known:
        others = f" This route takes {', '.join(known)}." if known else " This route takes none."
        return f"Unknown query parameter.{suggestion(name, known) or others}"
    if value and known[name] and value not in known[name]:
        return f"Choose one of {', '.join(known[name])}."
    return ""


@cache
def _parameters(callback: Callable[..., Any], method: str, of_one_object: bool) -> dict[str, tuple[str, ...]]:
    """The query parameters of an operation, each with its values if those are fixed."""
    # These modules load the settings that name this one.
    from drf_spectacular.generators import SchemaGenerator
    from drf_spectacular.plumbing import ComponentRegistry

    generator: Any = SchemaGenerator()  # type: ignore[no-untyped-call]
    view = generator.create_view(callback, method)  # the view's schema lasts only as long as the generator
    path = "/{id}/" if of_one_object else "/"
    operation = view.schema.get_operation(path, path, "", method, ComponentRegistry()) or {}
    return {
        each["name"]: _BOOLEAN if each["schema"].get("type") == "boolean" else tuple(each["schema"].get("enum", ()))
        for each in operation.get("parameters", ())
        if each["in"] == "query"
    }
