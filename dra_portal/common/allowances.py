"""Counts each caller's requests where all web processes see them: in Redis, or else in a small file in the home.

A caller may spend a minute's requests at once, and earns them back evenly. What is kept for each is the time at which
all that it has spent is earned back.
"""

import logging
import math
import sqlite3
import threading
from functools import cache

import redis
from django.conf import settings

from dra_portal import environment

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
