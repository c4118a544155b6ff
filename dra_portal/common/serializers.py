from collections.abc import Iterable, Mapping
from typing import Any

from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers
from rest_framework.request import Request

import allocator

LOCATION = OpenApiParameter("Location", location="header", required=True, response=[201], description="Its address.")


def suggestion(name: str, known: Iterable[str]) -> str:
    closest = allocator.suggest(name, known)
    return f" Did you mean {closest}?" if closest else ""


class StrictSerializer(serializers.Serializer):
    """A serializer that refuses unknown fields, since ignoring a misspelt one would answer another question."""

    def takes_an_answer(self) -> bool:
        """Whether it passes over fields that only an answer has, so that one can be sent back as it is."""
        return any(field.read_only for field in self.fields.values())

    def to_internal_value(self, data: Any) -> Any:
        errors: dict[str, Any] = {}
        if isinstance(data, Mapping):
            errors = {key: [f"Unknown field.{suggestion(key, self.fields)}"] for key in data if key not in self.fields}
        try:
            value = super().to_internal_value(data)
        except serializers.ValidationError as error:
            raise serializers.ValidationError(errors | serializers.as_serializer_error(error)) from None
        if errors:
            raise serializers.ValidationError(errors)
        return value


def validated(serializer_class: type[serializers.Serializer], data: Any, **options: Any) -> dict[str, Any]:
    serializer = serializer_class(data=data, **options)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


def location(request: Request, pk: int) -> dict[str, str]:
    """The header that points to what a POST to a list has made."""
    return {"Location": request.build_absolute_uri(f"{request.path}{pk}/")}
