"""The request rate: so many a minute for each token, user or anonymous address, over all web processes.

A caller may use a minute's requests at once, and gets them back evenly. For each, the time is kept at which it has all
of them back.
"""

import logging
import math
import sqlite3
import threading
import time
from functools import cache
from typing import Any

import redis
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from rest_framework import exceptions
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from dra_portal import environment
from dra_portal.common.errors import refusal
from dra_portal.common.middleware import Handler

_MINUTE = 60.0
_PAUSE_AFTER_A_FAULT = 5.0
_SPEND = """
local now, cost = tonumber(ARGV[1]), tonumber(ARGV[2])
local repaid = math.max(tonumber(redis.call('GET', KEYS[1])) or now, now) + cost
if repaid - now <= tonumber(ARGV[3]) then redis.call('SET', KEYS[1], string.format('%.6f', repaid), 'EX', 61) end
return string.format('%.6f', repaid)
"""
_ALLOWED = _MINUTE + 1e-3  # rounding must not cost the last request of an allowance

logger = logging.getLogger(__name__)
_lock = threading.Lock()
_paused_until = 0.0
_EXEMPT = ("/healthz", "/readyz", "/metrics")


def spend(caller: str, per_minute: int, now: float) -> int:
    """Counts one request and gives 0, or else gives the seconds until there is room for one.

    While the counts cannot be kept, no request is refused.
    """
    global _paused_until
    if now < _paused_until:
        return 0
    try:
        repaid_at = (_in_redis if settings.REDIS_URL else _in_file)(caller, _MINUTE / per_minute, now)
    except (redis.RedisError, sqlite3.Error, OSError) as error:
        logger.warning("Requests are not counted for a few seconds: %s", error)
        _paused_until = now + _PAUSE_AFTER_A_FAULT
        return 0
    return max(0, math.ceil(repaid_at - now - _ALLOWED))


def _in_redis(caller: str, cost: float, now: float) -> float:
    return float(_script()(keys=[f"dra-portal:rate:{caller}"], args=[now, cost, _ALLOWED]))


@cache
def _script() -> redis.commands.core.Script:
    client = redis.Redis.from_url(settings.REDIS_URL, socket_timeout=0.5, socket_connect_timeout=0.5)
    return client.register_script(_SPEND)


def _in_file(caller: str, cost: float, now: float) -> float:
    with _lock, _file() as counts:
        counts.execute("BEGIN IMMEDIATE")
        counts.execute("DELETE FROM spent WHERE repaid_at < ?", [now])
        row = counts.execute("SELECT repaid_at FROM spent WHERE caller = ?", [caller]).fetchone()
        repaid_at: float = (row[0] if row else now) + cost
        if repaid_at - now <= _ALLOWED:
            counts.execute("REPLACE INTO spent VALUES (?, ?)", [caller, repaid_at])
        return repaid_at


@cache
def _file() -> sqlite3.Connection:
    """Apart from the portal's database, so that no request waits for an import to finish writing."""
    path = environment.private_file(settings.HOME / "rate.sqlite3")
    counts = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
    counts.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
        "CREATE TABLE IF NOT EXISTS spent (caller TEXT PRIMARY KEY, repaid_at REAL);"
        "CREATE INDEX IF NOT EXISTS by_time ON spent (repaid_at);"
    )
    return counts


def _count(request: HttpRequest, user: Any = None, token: Any = None) -> int:
    """Counts a request once, whoever asks first. Gives the seconds to wait, if it is one too many."""
    if request.META.get("dra_portal.counted"):
        return 0
    request.META["dra_portal.counted"] = True
    caller = str(request.META.get("REMOTE_ADDR"))
    if user and user.is_authenticated:
        caller = f"user {user.pk} token {getattr(token, 'pk', None)}"
    return spend(caller, settings.REQUESTS_PER_MINUTE, time.time())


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
