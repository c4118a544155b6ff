"""Timestamps and durations."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

from allocator.cel.errors import EvalError
from allocator.cel.library.conversions import inconvertible, positional
from allocator.cel.library.overload import Overload, function, method
from allocator.cel.runtime import MAX_INT, MIN_INT, Duration, Timestamp, checked
from allocator.cel.types import DURATION, INT, STRING, TIMESTAMP
from allocator.values import NANO

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_SECOND, _LAST_SECOND = -62135596800, 253402300799
# The calendar repeats every 400 years. Shifting by that keeps years 0 and 10000 within reach of datetime.
_CYCLE = 146097 * 86400
_UNITS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6, "s": NANO, "m": 60 * NANO}
_UNITS["h"] = 3600 * NANO
_TERM = re.compile(r"([0-9]*)(?:\.([0-9]*))?([^0-9.]*)")
_RFC3339 = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)T(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?(?:Z|([+-])([01]\d|2[0-4]):([0-5]\d|60))", re.ASCII
)


def _parse_duration(text: str) -> Duration:
    body = text[1:] if text[:1] in ("+", "-") else text
    total = 0
    if body != "0":
        for whole, fraction, unit in _TERM.findall(body)[:-1] or [("", "", "")]:
            if not (whole or fraction) or unit not in _UNITS:
                raise inconvertible(STRING, DURATION)
            fraction = fraction[:20]
            total += int((whole.lstrip("0")[:21] + fraction) or "0") * _UNITS[unit] // 10 ** len(fraction)
    total = -total if text[0] == "-" else total
    if not MIN_INT <= total <= MAX_INT:
        raise inconvertible(STRING, DURATION)
    return Duration(total)


def _timestamp(nanos: int, zone: int = 0) -> Timestamp:
    if not _FIRST_SECOND <= nanos // NANO <= _LAST_SECOND:
        raise EvalError("timestamp overflow")
    return Timestamp(nanos, zone)


def _parse_timestamp(text: str) -> Timestamp:
    found = _RFC3339.fullmatch(text)
    if not found:
        raise inconvertible(STRING, TIMESTAMP)
    year, month, day, hour, minute, second = map(int, found.groups()[:6])
    try:
        moment = datetime(year or 400, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:
        raise inconvertible(STRING, TIMESTAMP) from None
    zone = int(f"{found[8]}1") * (int(found[9]) * 3600 + int(found[10]) * 60) if found[8] else 0
    seconds = (moment - _EPOCH) // timedelta(seconds=1) - zone - (0 if year else _CYCLE)
    return _timestamp(seconds * NANO + int((found[7] or "")[:9].ljust(9, "0")), zone)


def _local(stamp: Timestamp, zone: int | str) -> tuple[int, datetime]:
    """The year, and the rest of the local time, at an offset in seconds or in a named zone."""
    seconds = stamp.nanos // NANO
    cycles = 1 if seconds < _FIRST_SECOND + _CYCLE else -1 if seconds > _LAST_SECOND - _CYCLE else 0
    moment = _EPOCH + timedelta(seconds=seconds + cycles * _CYCLE, microseconds=stamp.nanos % NANO // 1000)
    if isinstance(zone, int):
        moment += timedelta(seconds=zone)
    elif zone not in ("", "UTC", "Local"):
        from zoneinfo import ZoneInfo

        try:
            moment = moment.astimezone(ZoneInfo(zone))
        except (KeyError, ValueError, OSError):
            raise EvalError(f"unknown time zone {zone}") from None
    return moment.year - 400 * cycles, moment


def _zone(name: str) -> int | str:
    if ":" not in name:
        return name
    found = re.fullmatch(r"([+-]?[0-9]{1,4}):([+-]?[0-9]{1,4})", name)
    if not found:
        raise EvalError(f"invalid time zone offset {name}")
    return int(found[1]) * 3600 + int(found[2]) * (-60 if name[0] == "-" else 60)


def show_timestamp(stamp: Timestamp) -> str:
    year, moment = _local(stamp, stamp.zone)
    fraction = f".{stamp.nanos % NANO:09d}".rstrip("0").rstrip(".")
    hours, minutes = divmod(abs(stamp.zone) // 60, 60)
    zone = f"{'-' if stamp.zone < 0 else '+'}{hours:02d}:{minutes:02d}" if stamp.zone else "Z"
    return f"{year:04d}-{moment:%m-%dT%H:%M:%S}{fraction}{zone}"


def show_duration(duration: Duration) -> str:
    seconds, nanos = divmod(abs(duration.nanos), NANO)
    return f"{'-' if duration.nanos < 0 else ''}{positional(seconds + nanos / NANO)}s"


_FIELDS: dict[str, Callable[[int, datetime], int]] = {
    "getFullYear": lambda year, moment: year,
    "getMonth": lambda year, moment: moment.month - 1,
    "getDayOfYear": lambda year, moment: moment.timetuple().tm_yday - 1,
    "getDayOfMonth": lambda year, moment: moment.day - 1,
    "getDate": lambda year, moment: moment.day,
    "getDayOfWeek": lambda year, moment: moment.isoweekday() % 7,
    "getHours": lambda year, moment: moment.hour,
    "getMinutes": lambda year, moment: moment.minute,
    "getSeconds": lambda year, moment: moment.second,
    "getMilliseconds": lambda year, moment: moment.microsecond // 1000,
}


def _field(name: str) -> Iterator[Overload]:
    def read(stamp: Timestamp, zone: str = "") -> int:
        return _FIELDS[name](*_local(stamp, _zone(zone)))

    yield method(name, [TIMESTAMP], INT, read)
    yield method(name, [TIMESTAMP, STRING], INT, read, lambda stamp, zone: 20 + len(zone) // 10)


def _total(name: str, unit: str) -> Overload:
    return method(name, [DURATION], INT, lambda span: abs(span.nanos) // _UNITS[unit] * (-1 if span.nanos < 0 else 1))


def _later(stamp: Timestamp, duration: Duration, sign: int = 1) -> Timestamp:
    return _timestamp(stamp.nanos + sign * duration.nanos, stamp.zone)


def _difference(left: Timestamp | Duration, right: Timestamp | Duration) -> Duration:
    return Duration(checked(left.nanos - right.nanos))


OVERLOADS = [
    function("duration", [DURATION], DURATION, lambda duration: duration),
    function("duration", [STRING], DURATION, _parse_duration, len),
    function("timestamp", [TIMESTAMP], TIMESTAMP, lambda stamp: stamp),
    function("timestamp", [STRING], TIMESTAMP, _parse_timestamp),
    function("timestamp", [INT], TIMESTAMP, lambda seconds: _timestamp(seconds * NANO)),
    function("int", [DURATION], INT, lambda duration: duration.nanos),
    function("int", [TIMESTAMP], INT, lambda stamp: stamp.nanos // NANO),
    function("string", [DURATION], STRING, show_duration),
    function("string", [TIMESTAMP], STRING, show_timestamp),
    function("+", [DURATION, DURATION], DURATION, lambda left, right: Duration(checked(left.nanos + right.nanos))),
    function("+", [TIMESTAMP, DURATION], TIMESTAMP, _later),
    function("+", [DURATION, TIMESTAMP], TIMESTAMP, lambda duration, stamp: _later(stamp, duration)),
    function("-", [DURATION, DURATION], DURATION, _difference),
    function("-", [TIMESTAMP, TIMESTAMP], DURATION, _difference),
    function("-", [TIMESTAMP, DURATION], TIMESTAMP, lambda stamp, duration: _later(stamp, duration, -1)),
    *(overload for name in _FIELDS for overload in _field(name)),
    *map(_total, ("getHours", "getMinutes", "getSeconds", "getMilliseconds"), ("h", "m", "s", "ms")),
]
