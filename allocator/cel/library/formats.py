"""Kubernetes' named formats. Each gives as many complaints as Kubernetes does, in words of our own."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial

from allocator.cel.library.overload import function, method, succeeds
from allocator.cel.library.urls import request_target
from allocator.cel.runtime import NONE, Opaque, Option
from allocator.cel.types import FORMAT, LIST, OPTIONAL, STRING

Validator = Callable[[str], list[str]]
_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?"
_UUID = "-?".join(f"[0-9a-fA-F]{{{count}}}" for count in (8, 4, 4, 4, 12))
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{4})"
_TIME = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:.[0-9]+)?(?:z|[+-][0-9]{2}:[0-9]{2})"


@dataclass(frozen=True, slots=True)
class Format(Opaque):
    type = FORMAT
    name: str


def _name(pattern: str, longest: int, what: str) -> Validator:
    def validate(text: str) -> list[str]:
        problems = [f"must be no more than {longest} characters"] if len(text.encode()) > longest else []
        return problems if re.fullmatch(pattern, text) else [*problems, f"must be {what}"]

    return validate


def _prefix(validate: Validator) -> Validator:
    """A generated suffix follows a prefix, so it may end in a dash. Kubernetes masks the character before that too."""
    return lambda text: validate(f"{text[:-2]}a" if len(text) > 1 and text.endswith("-") else text)


def _check(test: Callable[[str], object], problem: str) -> Validator:
    return lambda text: [] if test(text) else [problem]


_label = _name(_LABEL, 63, "a lowercase RFC 1123 label")
_subdomain = _name(rf"{_LABEL}(?:\.{_LABEL})*", 253, "a lowercase RFC 1123 subdomain")
_dns1035 = _name(rf"(?=[a-z]){_LABEL}", 63, "a DNS-1035 label")
_name_part = _name(_NAME, 63, "a name of letters, digits, '-', '_' and '.'")


def _qualified_name(text: str) -> list[str]:
    *prefixes, name = text.split("/")
    if len(prefixes) > 1:
        return ["must be a name with at most one prefix"]
    problems = [problem for prefix in prefixes for problem in _subdomain(prefix)]
    return problems + ([] if name else ["name part must be non-empty"]) + _name_part(name)


def _is_date(text: str) -> bool:
    if not re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
        return False
    try:
        return bool(date(int(text[:4]) or 400, int(text[5:7]), int(text[8:])))
    except ValueError:
        return False


def _is_datetime(text: str) -> bool:
    day, *rest = text.lower().split("t")
    return bool(rest and _is_date(day) and re.fullmatch(_TIME, rest[0]))


_VALIDATORS: dict[str, Validator] = {
    "dns1123Label": _label,
    "dns1123Subdomain": _subdomain,
    "dns1035Label": _dns1035,
    "dns1123LabelPrefix": _prefix(_label),
    "dns1123SubdomainPrefix": _prefix(_subdomain),
    "dns1035LabelPrefix": _prefix(_dns1035),
    "qualifiedName": _qualified_name,
    "labelValue": _name(f"(?:{_NAME})?", 63, "a label value"),
    "uri": _check(succeeds(request_target), "invalid URI"),
    "uuid": _check(partial(re.fullmatch, _UUID), "does not match the UUID format"),
    "byte": _check(partial(re.fullmatch, _BASE64), "invalid base64"),
    "date": _check(_is_date, "invalid date"),
    "datetime": _check(_is_datetime, "invalid datetime"),
}


def _validate(named: Format, text: str) -> Option:
    problems = _VALIDATORS[named.name](text)
    return Option((tuple(problems),)) if problems else NONE


def _named(name: str) -> Option:
    return Option((Format(name),)) if name in _VALIDATORS else NONE


OVERLOADS = [
    *(function(f"format.{name}", [], FORMAT, partial(Format, name)) for name in _VALIDATORS),
    function("format.named", [STRING], OPTIONAL.of(FORMAT), _named),
    method("validate", [FORMAT, STRING], OPTIONAL.of(LIST.of(STRING)), _validate),
]
