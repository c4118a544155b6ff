"""The request rate: so many a minute for each token, user or anonymous address, counted in this process's memory."""

import math
import threading
import time
from collections.abc import Hashable
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from rest_framework import exceptions
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from dra_portal.common.errors import refusal
from dra_portal.common.middleware import Handler

_EXEMPT = ("/healthz", "/readyz", "/metrics")
_MINUTE = 60.0


class Allowances:
    """A caller may spend a minute's requests at once, and earns them back evenly."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._repaid_at: dict[Hashable, float] = {}
        self._swept_at = 0.0

    def spend(self, caller: Hashable, per_minute: int, now: float) -> int:
        """Counts one request and gives 0, or else gives the seconds until there is room for one."""
        with self._lock:
            if now - self._swept_at > _MINUTE:
                self._repaid_at = {each: when for each, when in self._repaid_at.items() if when > now}
                self._swept_at = now
            repaid_at = max(self._repaid_at.get(caller, now), now) + _MINUTE / per_minute
            wait = round(repaid_at - now - _MINUTE, 6)
            if wait > 0:
                return math.ceil(wait)
            self._repaid_at[caller] = repaid_at
            return 0


allowances = Allowances()


def _count(request: HttpRequest, user: Any = None, token: Any = None) -> int:
    """Counts a request once, whoever asks first. Gives the seconds to wait, if it is one too many."""
    if request.META.get("dra_portal.counted"):
        return 0
    request.META["dra_portal.counted"] = True
    caller: Hashable = request.META.get("REMOTE_ADDR")
    if user and user.is_authenticated:
        caller = (user.pk, getattr(token, "pk", None))
    return allowances.spend(caller, settings.REQUESTS_PER_MINUTE, time.monotonic())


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
