"""Keeps an edit from overwriting a newer one, in forms and in the API.

An object's version is a digest of the values that can be edited. A form carries it in a hidden field, and the API in
`ETag` and `If-Match`. A policy has revisions, whose number serves as its version.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import msgspec
from django import forms
from django.contrib import messages
from django.db import connection, transaction
from django.http import HttpRequest
from django.utils.http import parse_etags
from drf_spectacular.utils import OpenApiParameter
from rest_framework import exceptions
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

View = TypeVar("View", bound=Callable[..., Any])
IF_MATCH = OpenApiParameter(
    "If-Match", location="header", description="The `ETag` that was read. If it is no longer that, the answer is 412."
)
_LOCK = 0x65646974  # any number that nothing else uses for an advisory lock
_LONGEST_SHOWN = 200


class StaleEdit(exceptions.APIException):
    status_code = 412
    default_detail = "It has changed since the version in If-Match. Nothing is saved; read it again."


def version_of(values: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="sorted", enc_hook=str)).hexdigest()[:20]


@contextmanager
def one_edit_at_a_time() -> Iterator[None]:
    """A transaction in which to read an object, compare its version and save it. SQLite has one writer anyway."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
        yield


def edits(view: View) -> View:
    """For a view that saves an `EditForm`."""

    @wraps(view)
    def guarded(request: HttpRequest, *arguments: Any, **options: Any) -> Any:
        if request.method != "POST":
            return view(request, *arguments, **options)
        with one_edit_at_a_time():
            return view(request, *arguments, **options)

    return cast(View, guarded)


class EditForm(forms.Form):
    """A form whose `initial` is the stored object. If the fields do not show that, give it as `stored`."""

    version = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, *arguments: Any, stored: Any = None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.stored = stored
        self._version = self.fields["version"].initial = version_of(self.initial if stored is None else stored)
        for field in self.fields.values():
            # After Back, a browser would put the values of an older version beside the new version's digest.
            field.widget.attrs["autocomplete"] = "off"

    def full_clean(self) -> None:
        super().full_clean()
        if not self.is_bound or self.cleaned_data.pop("version", "") in ("", self._version):
            return
        differing = [name for name in self.changed_data if name != "version"]
        if self.stored is None and not differing:
            return  # the same save twice
        self.data = self.data.copy()  # type: ignore[attr-defined]
        self.data["version"] = self._version
        self.add_error(
            None, "Someone else saved this meanwhile, so nothing is saved. Saving again replaces their change."
        )
        if self.stored is None:
            for name in differing:
                self.add_error(name, f"The saved value is now: {_shown(self[name].initial)}")


def is_outdated(request: HttpRequest, form: EditForm) -> bool:
    """For a form of a few choices, whose page is drawn anew. Leaves a message if it is."""
    if form.non_field_errors():
        messages.error(request, "Someone else saved this meanwhile, so nothing is saved. The page shows their choice.")
    return bool(form.non_field_errors())


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value or "")
    return text[:_LONGEST_SHOWN] or "empty"


def editable_values(serializer: Serializer) -> dict[str, Any]:
    return {name: value for name, value in serializer.data.items() if not serializer.fields[name].read_only}


def with_etag(response: Response, values: Any) -> Response:
    response["ETag"] = f'"{version_of(values)}"'
    return response


@contextmanager
def if_match(request: Request, stored: Callable[[], Mapping[str, Any] | list[Any]]) -> Iterator[None]:
    """A transaction for a change. Raises StaleEdit if the request has an `If-Match` that is not the stored version."""
    with one_edit_at_a_time():
        if "If-Match" in request.headers:
            # A proxy that compresses answers marks their tags as weak.
            given = {tag.removeprefix("W/") for tag in parse_etags(request.headers["If-Match"])}
            if given.isdisjoint(("*", f'"{version_of(stored())}"')):
                raise StaleEdit
        yield


class VersionedViewSet:
    """Adds `ETag` and `If-Match` to a view set. Its changes go in `with self.editing() as instance`."""

    request: Any
    get_object: Callable[[], Any]
    get_serializer: Callable[..., Any]

    def retrieve(self, request: Request, *arguments: Any, **options: Any) -> Response:
        return self.answer(self.get_object())

    def answer(self, instance: Any) -> Response:
        serializer = self.get_serializer(instance)
        return with_etag(Response(serializer.data), editable_values(serializer))

    @contextmanager
    def editing(self) -> Iterator[Any]:
        with if_match(self.request, lambda: editable_values(self.get_serializer(self.get_object()))):
            yield self.get_object()
