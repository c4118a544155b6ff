"""The request rate: so many a minute for each token, user or anonymous address, over all web processes."""

import time
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from rest_framework import exceptions
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from dra_portal.common import allowances
from dra_portal.common.errors import refusal
from dra_portal.common.middleware import Handler

_EXEMPT = ("/healthz", "/readyz", "/metrics")


def _count(request: HttpRequest, user: Any = None, token: Any = None) -> int:
    """Counts a request once, whoever asks first. Gives the seconds to wait, if it is one too many."""
    if request.META.get("dra_portal.counted"):
        return 0
    request.META["dra_portal.counted"] = True
    caller = str(request.META.get("REMOTE_ADDR"))
    if user and user.is_authenticated:
        caller = f"user {user.pk} token {getattr(token, 'pk', None)}"
    return allowances.spend(caller, settings.REQUESTS_PER_MINUTE, time.time())


def _reason() -> str:
    return f"Too many requests: the limit is {settings.REQUESTS_PER_MINUTE:,} a minute."


def _too_many(request: HttpRequest, wait: int) -> HttpResponse:
    response = refusal(request, 429, "Too many requests", f"{_reason()} Try again in {wait} s.")
    response["Retry-After"] = str(wait)
    return response


def limit_rate(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path_info in _EXEMPT or request.path_info.startswith(("/admission/", settings.STATIC_URL)):
            return get_response(request)
        if not (request.path_info.startswith("/api/") and request.headers.get("Authorization")):
            wait = _count(request, request.user)
            return _too_many(request, wait) if wait else get_response(request)
        # The throttle counts a good token. Any other counts against its address, or each guess would start afresh.
        response = get_response(request)
        wait = _count(request) if response.status_code >= 400 else 0
        return _too_many(request, wait) if wait else response

    return middleware


class TokenThrottle(BaseThrottle):
    def allow_request(self, request: Request, view: Any) -> bool:
        if wait := _count(request._request, request.user, request.auth):
            raise exceptions.Throttled(wait, _reason())
        return True
