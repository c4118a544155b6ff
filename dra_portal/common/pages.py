"""What pages share: paging, names in paths, and how forms are drawn and show what a service refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from django import forms
from django.core.exceptions import ValidationError
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.forms.renderers import TemplatesSetting
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils.http import content_disposition_header
from rest_framework.pagination import PageNumberPagination

from dra_portal.common.errors import Conflict

ROWS_A_PAGE = 50

AnyResponse = TypeVar("AnyResponse", bound=HttpResponseBase)


class _NoSuchName(ValueError, Http404):
    """No such route to the URL resolver, and a 404 from a view that converts the name itself."""


class NameConverter:
    """Any text as one segment of a path. A name that Kubernetes would accept is written as it is."""

    regex = "[^/]+"

    def to_python(self, value: str) -> str:
        name = unquote(value)
        if "\0" in name:
            raise _NoSuchName(value)
        return name

    def to_url(self, value: str) -> str:
        return quote(value, safe="") if value.strip(".") else value.replace(".", "%2E") or "%00"


class Renderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


@contextmanager
def errors_shown_on(form: forms.BaseForm) -> Iterator[None]:
    """Puts a service's refusal on the form's fields, and carries on after the block."""
    try:
        yield
    except ValidationError as error:
        for path, messages in error.message_dict.items():
            form.add_error(path if path in form.fields else None, ValidationError(messages))
    except Conflict as error:
        form.add_error(None, str(error))


class Pagination(PageNumberPagination):
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000


def wants_fragment(request: HttpRequest) -> bool:
    htmx = getattr(request, "htmx", None)
    return bool(htmx and not htmx.history_restore_request)


def render_list(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """Renders a page that extends `layout`: whole, or only its `results` block when htmx asks."""
    layout = "partials/results.html" if wants_fragment(request) else None
    return render(request, template, {"layout": layout} | context)


def as_download(response: AnyResponse, file_name: str) -> AnyResponse:
    response["Content-Disposition"] = content_disposition_header(True, file_name) or "attachment"
    return response


def page_of(request: HttpRequest, rows: Any, size: int = ROWS_A_PAGE) -> Page:
    return Paginator(rows, size).get_page(request.GET.get("page"))


def distinct_values(rows: QuerySet, column: str) -> list[str]:
    """The choices for a filter's menu."""
    return list(rows.exclude(**{column: ""}).order_by(column).values_list(column, flat=True).distinct())
