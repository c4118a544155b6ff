"""One shape for every refusal: `{"detail", "errors": [{"path", "message"}]}` in the API, a page elsewhere."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from rest_framework import exceptions
from rest_framework.response import Response

import allocator


class Conflict(exceptions.APIException):
    """The request is well formed, but the object's state does not allow it."""

    status_code = 409


class TooLarge(exceptions.APIException):
    status_code = 413


Problem = dict[str, Any]
"""An `allocator.Problem` as jobs store it and the API gives it."""


def problem(message: str, path: str = "", line: int | None = None, subject: str = "", file: str = "") -> Problem:
    return allocator.Problem(subject, path, line, message, file).to_dict()


class Refused(Exception):
    """A text is bad, or with `forbidden`, says something that its author has no right to. Each error has its line."""

    def __init__(self, *errors: Problem, forbidden: bool = False) -> None:
        super().__init__(" ".join(str(allocator.Problem(**each)) for each in errors[:20]))
        self.errors, self.forbidden = list(errors), forbidden
        self.status = 403 if forbidden else 400


@contextmanager
def engine_refusals() -> Iterator[None]:
    """Turns the engine's refusal of a text into `Refused`."""
    try:
        yield
    except allocator.InputError as error:
        raise Refused(*error.errors) from None


@contextmanager
def refusals_as_invalid(by_field: Callable[[allocator.Problem], allocator.Problem] | None = None) -> Iterator[None]:
    """Turns the engine's refusal of an argument into an error of the field with that path, or that `by_field` gives."""
    try:
        yield
    except allocator.InputError as error:
        messages: dict[str, list[str]] = {}
        for each in map(by_field, error.problems) if by_field else error.problems:
            messages.setdefault(each.path, []).append(each.message)
        raise ValidationError(messages) from None


def api_error(error: Exception, context: dict[str, Any]) -> Response | None:
    from rest_framework.views import exception_handler  # that module loads the settings that name this one

    if isinstance(error, Refused):
        return Response({"detail": str(error), "errors": error.errors}, error.status)
    if isinstance(error, ValidationError):
        error = exceptions.ValidationError(error.message_dict)
    response = exception_handler(error, context)
    if response is None:
        return None
    if isinstance(error, exceptions.ValidationError):
        response.data = _by_field(error.detail)
    else:
        response.data = {"detail": _NOT_FOUND if isinstance(error, Http404) else response.data["detail"], "errors": []}
    return response


def _by_field(detail: Any) -> dict[str, Any]:
    errors = list(_flatten(detail, ""))
    text = " ".join(f"{e['path']}: {e['message']}" if e["path"] else e["message"] for e in errors)
    return {"detail": text, "errors": errors}


def _flatten(detail: Any, path: str) -> Iterator[dict[str, str]]:
    if isinstance(detail, dict):
        for key, value in detail.items():
            step = "" if key == "non_field_errors" else f"[{key}]" if isinstance(key, int) else f".{key}"
            yield from _flatten(value, path + step)
    elif isinstance(detail, list):
        for value in detail:
            yield from _flatten(value, path)
    else:
        yield {"path": path.removeprefix("."), "message": str(detail)}


_NOT_FOUND = "There is nothing here, or it belongs to a cluster that you have no access to."


def refusal(request: HttpRequest, status: int, title: str, detail: str, errors: Sequence[Any] = ()) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": detail, "errors": errors}, status=status)
    context = {"title": title, "detail": detail}
    if status in (400, 500, 507):  # the request or the database may be what is broken, so use neither
        return HttpResponse(render_to_string("error.html", context), status=status)
    return render(request, "error.html", context, status=status)


def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    return refusal(request, 400, "Bad request", **_by_field(error.message_dict))


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    detail = "The request is malformed or too large, or its host name is not the one in DRA_PORTAL_URL."
    return refusal(request, 400, "Bad request", detail)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refusal(request, 403, "Not allowed", str(exception) or "Your role does not allow this.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refusal(request, 404, "Not found", _NOT_FOUND)


def server_error(request: HttpRequest) -> HttpResponse:
    return refusal(request, 500, "The portal failed", "This is a fault in the portal. Its log has the details.")
