"""Kubernetes' URL library, which accepts what Go accepts as the target of an HTTP request."""

import re
from dataclasses import dataclass
from ipaddress import IPv6Address
from urllib.parse import quote, unquote, unquote_plus, unquote_to_bytes

from allocator.cel import escapes
from allocator.cel.errors import EvalError
from allocator.cel.library.overload import function, method, succeeds
from allocator.cel.runtime import Opaque
from allocator.cel.types import BOOL, LIST, MAP, STRING, URL

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):")
_BAD_ESCAPE = re.compile(r"%(?![0-9a-fA-F]{2})")
_USER = re.compile(r"[\w\-.:~!$&'()*+,;=%@]*", re.ASCII)
_HOST = re.compile(r"""(?:[\w\-.~!$&'()*+,;=:\]<>"]|[^\x00-\x7f]|%25|%[89a-fA-F][0-9a-fA-F])*""", re.ASCII)
_BRACKETED = re.compile(r"\[([^%\]]*)(?:%25[^\]]+)?\](?::[0-9]*)?")
_PORT = re.compile(r"(.*):([0-9]*)", re.DOTALL)
_ESCAPED_PATH = re.compile(r"[\w\-.~$&+,/:;=@!'()*\[\]%]*", re.ASCII)


@dataclass(frozen=True, slots=True)
class Url(Opaque):
    """A parsed URL. `query` keeps its question mark. `opaque` is what follows the scheme in the likes of mailto:."""

    type = URL
    scheme: str = ""
    user: str = ""
    host: str = ""
    path: str = ""
    query: str = ""
    fragment: str = ""
    opaque: str = ""


def _invalid(text: str, problem: str) -> EvalError:
    return EvalError(f"URL parse error during conversion from string: parse {escapes.quote(text)}: {problem}")


def _is_host(host: str) -> bool:
    if not host.startswith("["):
        return bool(_HOST.fullmatch(host) and (":" not in host or _PORT.fullmatch(host)))
    found = _BRACKETED.fullmatch(host)
    try:
        return bool(found and IPv6Address(found[1]))
    except ValueError:
        return False


def _split(text: str, request: bool, fragment: str = "") -> Url:
    """A `request` target is absolute, and has a host only after a scheme."""
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise _invalid(text, "net/url: invalid control character in URL")
    if text == "*":
        return Url(path=text)
    found = _SCHEME.match(text)
    scheme = found[1].lower() if found else ""
    path, mark, query = text[found.end() if found else 0 :].partition("?")
    if not path.startswith("/"):
        if not scheme:
            raise _invalid(text, "invalid URI for request" if text else "empty url")
        return Url(scheme, query=mark + query, fragment=fragment, opaque=path)
    user = host = ""
    if path.startswith("//") and (scheme or not (request or path.startswith("///"))):
        authority, slash, path = path[2:].partition("/")
        user, _, host = authority.rpartition("@")
        path = slash + path
    if not _is_host(host) or not _USER.fullmatch(user):
        raise _invalid(text, "invalid host, port or userinfo")
    if any(map(_BAD_ESCAPE.search, (user, path, fragment))):
        raise _invalid(text, "invalid URL escape")
    if not _ESCAPED_PATH.fullmatch(path):
        path = quote(unquote_to_bytes(path), safe="$&+,/:;=@")
    return Url(scheme, user, unquote(host), path, mark + query, fragment)


def request_target(text: str) -> Url:
    return _split(text, request=True)


def _parse(text: str) -> Url:
    request_target(text)
    rest, _, fragment = text.partition("#")
    return _split(rest, request=False, fragment=fragment)


def _host_and_port(url: Url) -> tuple[str, str]:
    found = _PORT.fullmatch(url.host)
    host, port = found.groups() if found else (url.host, "")
    return host[1:-1] if host.startswith("[") else host, port


def _query(url: Url) -> dict[str, tuple[str, ...]]:
    values: dict[str, list[str]] = {}
    for pair in url.query[1:].split("&"):
        if pair and ";" not in pair and not _BAD_ESCAPE.search(pair):
            key, _, value = pair.partition("=")
            values.setdefault(unquote_plus(key), []).append(unquote_plus(value))
    return {key: tuple(found) for key, found in values.items()}


OVERLOADS = [
    function("url", [STRING], URL, _parse),
    function("isURL", [STRING], BOOL, succeeds(request_target)),
    method("getScheme", [URL], STRING, lambda url: url.scheme),
    method("getHost", [URL], STRING, lambda url: url.host),
    method("getHostname", [URL], STRING, lambda url: _host_and_port(url)[0], lambda url: len(url.host) // 10),
    method("getPort", [URL], STRING, lambda url: _host_and_port(url)[1], lambda url: len(url.host) // 10),
    method("getEscapedPath", [URL], STRING, lambda url: url.path),
    method("getQuery", [URL], MAP.of(STRING, LIST.of(STRING)), _query, lambda url: len(url.query) // 2),
]
