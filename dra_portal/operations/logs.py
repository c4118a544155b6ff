"""Log lines as text or JSON. Both hide credentials, whichever library wrote the line."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter

HIDDEN = "[hidden]"
SHORTEST_SECRET = 12  # hiding a shorter string wherever it occurs would let a client blank out ordinary words

# What the current request or job adds to each line, and the credentials that the request came with.
fields: ContextVar[Mapping[str, Any]] = ContextVar("fields", default=MappingProxyType({}))
secrets: ContextVar[tuple[str, ...]] = ContextVar("secrets", default=())

_WEBHOOK_SECRET = r"(?<=/admission/)(?!\w+\.py\b)[^/\s'\"]+|(?<=/)[^/\s'\"]{16,}(?=/(?:mutate|validate)\b)"
_CREDENTIALS = re.compile(
    "|".join(
        [
            _WEBHOOK_SECRET,
            r"\bdra_(?!portal)[\w-]{40,}",  # an API token
            r"(?<=Bearer )[\w.~+/=-]{12,}",
            r"(?<=://)[^/\s:@]*:[^/\s]+(?=@)",  # a password in an address
            r"(?<=\S\?)[\w.%-]+=[^\s'\"]*",  # a query string
        ]
    )
)


def secrets_in(path: str, authorization: str) -> tuple[str, ...]:
    found = [*re.findall(_WEBHOOK_SECRET, path), authorization.rpartition(" ")[2]]
    return tuple(each for each in found if len(each) >= SHORTEST_SECRET)


def scrub(text: str) -> str:
    for secret in secrets.get():
        text = text.replace(secret, HIDDEN)
    return _CREDENTIALS.sub(HIDDEN, text)


@contextmanager
def context(**added: Any) -> Iterator[None]:
    token = fields.set({**fields.get(), **added})
    try:
        yield
    finally:
        fields.reset(token)


class Text(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:
        return super().formatMessage(record) + "".join(f" {name}={value}" for name, value in fields.get().items())

    def format(self, record: logging.LogRecord) -> str:
        return scrub(super().format(record))


class Json(JsonFormatter):
    def __init__(self) -> None:
        super().__init__(
            "%(levelname)s %(name)s %(message)s",
            rename_fields={"levelname": "level", "name": "logger", "exc_info": "traceback"},
            reserved_attrs=[*RESERVED_ATTRS, "request", "data"],  # Django and Celery attach whole requests
            timestamp="time",
        )

    def process_log_record(self, log_data: dict[str, Any]) -> dict[str, Any]:
        line = {"time": log_data.pop("time").isoformat(timespec="milliseconds"), **log_data, **fields.get()}
        return {name: _scrubbed(name, value) for name, value in line.items()}


def _scrubbed(name: str, value: Any) -> Any:
    """A client could otherwise hide its own address, by sending that as its credential."""
    return value if name in ("time", "client", "route") or isinstance(value, int | float | None) else scrub(str(value))
