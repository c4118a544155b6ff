"""Helpers for page views."""

from typing import Any, TypeVar

from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils.http import content_disposition_header
from rest_framework.pagination import PageNumberPagination

ROWS_A_PAGE = 50

AnyResponse = TypeVar("AnyResponse", bound=HttpResponseBase)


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
