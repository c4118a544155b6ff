"""Refuses what no database column can hold, before a view can pass it on: NUL, lone surrogates and huge integers."""

import logging
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from django.conf import settings
from django.core.exceptions import BadRequest, SuspiciousOperation, ValidationError
from django.core.handlers.wsgi import WSGIRequest
from django.core.signals import request_started
from django.db import DataError
from django.dispatch import receiver
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.utils.deprecation import MiddlewareMixin
from rest_framework.exceptions import Throttled

from dra_portal.common import storage
from dra_portal.common.errors import invalid, refusal
from dra_portal.common.query import MAX_ID

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_MOST_NAMED = 20
_UNREADABLE = "dra_portal.unreadable"
# What Python and SQLite say of a number that a view took from text.
_TOO_LARGE = re.compile("too large to convert|for integer string conversion")

logger = logging.getLogger(__name__)


def is_storable(text: str) -> bool:
    return not _UNSTORABLE.search(text)


def is_longer(request: Any, limit: int) -> bool:
    """Whether the body has more bytes. The web server has counted those of a chunked one."""
    length = str(request.META.get("CONTENT_LENGTH", ""))
    return length.isdecimal() and (len(length) > 18 or int(length) > limit)


def screen(fields: Mapping[str, Any]) -> None:
    """Raises ValidationError, with the path of each name or value that could not be stored."""
    if faults := dict(islice(_faults(fields, ""), _MOST_NAMED)):
        raise ValidationError(faults)


def _faults(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and not is_storable(value):
        yield path, "Null characters and unpaired surrogates are not allowed."
    elif isinstance(value, int) and not -MAX_ID - 1 <= value <= MAX_ID:
        yield path, "The number does not fit in 64 bits."
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _faults(item, f"{path}[{index}]")
    elif isinstance(value, Mapping):
        for key, item in value.items():
            inner = f"{path}{'.' if path else ''}{_UNSTORABLE.sub('?', key)[:100]}"
            yield from _faults(key, inner)
            yield from _faults(item, inner)


def _joined(fields: QueryDict) -> dict[str, str]:
    return {name: "".join(values) for name, values in fields.lists()}


def _is_too_large(name: str, value: object) -> bool:
    if name == "pk" and isinstance(value, str) and value.isdecimal():
        return len(value) > len(str(MAX_ID)) or int(value) > MAX_ID
    return isinstance(value, int) and value > MAX_ID


@receiver(request_started)
def _try_content_type(environ: dict[str, Any] | None = None, **_: object) -> None:
    """Django decodes the query by the body's charset while it makes the request, before any middleware can refuse."""
    if environ and ";" in environ.get("CONTENT_TYPE", ""):
        try:
            WSGIRequest(environ)
        except (LookupError, ValueError, BadRequest, SuspiciousOperation):
            environ.update({"CONTENT_TYPE": "", _UNREADABLE: True})


class ScreeningMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        if request.META.get(_UNREADABLE):
            detail = "The charset in Content-Type cannot be used, or the query has too many fields."
            return refusal(request, 400, "Bad request", detail)
        if not is_storable(request.path):
            raise Http404
        try:
            b"a".decode(request.encoding or "utf-8", "replace")
        except (LookupError, UnicodeError):  # Django takes any codec for a charset, even one such as hex
            request.encoding = "utf-8"
        # Checking a form's CSRF token reads its files into memory, and comes before checking who sent it.
        large = is_longer(request, settings.MAX_ANONYMOUS_BYTES)
        if large and not request.path_info.startswith("/api/") and not request.user.is_authenticated:
            detail = f"Without signing in, a request may have {settings.MAX_ANONYMOUS_BYTES // 2**20} MiB at most."
            return refusal(request, 413, "Too large", detail)
        return None

    def process_view(self, request: HttpRequest, view: Any, args: Any, kwargs: dict[str, Any]) -> HttpResponse | None:
        if any(_is_too_large(name, value) for name, value in kwargs.items()):
            raise Http404
        try:
            screen(_joined(request.GET))
            # The others, the API among them, read the body themselves: its label need not be true.
            if not getattr(view, "csrf_exempt", False):
                screen(_joined(request.POST))
        except ValidationError as error:
            return invalid(request, error)
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, Throttled):  # the API's views answer this themselves
            response = refusal(request, 429, "Too many requests", str(error.detail))
            response["Retry-After"] = "2"
            return response
        if storage.is_disk_full(error):
            storage.after_failed_write()
            return refusal(request, 507, "The disk is full", storage.FULL)
        too_large = isinstance(error, OverflowError | ValueError) and _TOO_LARGE.search(str(error))
        if not too_large and not isinstance(error, DataError):
            return None
        logger.warning("A value sent to %r was refused late, with %s.", request.path[:200], type(error).__name__)
        return refusal(request, 400, "Bad request", "A number in the request is too large, or a text cannot be stored.")
