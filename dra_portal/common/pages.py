"""Helpers for page views."""

from typing import Any

from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

ROWS_A_PAGE = 50


def wants_fragment(request: HttpRequest) -> bool:
    htmx = getattr(request, "htmx", None)
    return bool(htmx and not htmx.history_restore_request)


def render_list(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """Renders a page that extends `layout`: whole, or only its `results` block when htmx asks."""
    layout = "partials/results.html" if wants_fragment(request) else None
    return render(request, template, context | {"layout": layout})


def page_of(request: HttpRequest, rows: Any, size: int = ROWS_A_PAGE) -> Page:
    return Paginator(rows, size).get_page(request.GET.get("page"))
