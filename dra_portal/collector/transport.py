"""One HTTP exchange, with time-outs and retries, for the API server and the portal alike."""

import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import msgspec
import urllib3
from requests.utils import get_environ_proxies, select_proxy
from urllib3 import exceptions
from urllib3.contrib.socks import SOCKSProxyManager

from dra_portal.collector.errors import CollectError

CONNECT_SECONDS = 10
FIRST_PAUSE = 0.5
MAX_PAUSE = 120
MAX_FAILURES = 4
MAX_THROTTLED = 10
_PASSING = (500, 502, 503, 504)


@dataclass(frozen=True)
class Reply:
    status: int
    body: dict[str, Any] | None
    """None unless it is a JSON object."""

    def describe(self) -> str:
        """With the words of a Kubernetes Status, or of the portal's refusal."""
        words = self.body and (self.body.get("message") or self.body.get("detail"))
        if 300 <= self.status < 400:
            words = "a redirect, which is not followed, so that no credential goes elsewhere"
        elif self.body is None:
            words = "not a JSON object"
        printable = "".join(char if char.isprintable() else " " for char in str(words)[:400])
        return f"{self.status} ({printable})" if words else str(self.status)


@dataclass(frozen=True)
class Transport:
    pool: urllib3.PoolManager
    base: str
    headers: Callable[[], Mapping[str, str]]
    """Asked for each request, since a token may be renewed meanwhile."""
    seconds: float

    @property
    def host(self) -> str:
        return urllib3.util.parse_url(self.base).netloc or ""

    def send(self, method: str, path: str, body: bytes | None = None) -> Reply:
        """The first answer that is not worth another try, or else the last. Redirects are not followed."""
        failures = throttled = 0
        while True:
            pause = FIRST_PAUSE * 2 ** min(failures + throttled, 6)
            try:
                response = self._once(method, path, body)
            except exceptions.HTTPError as error:
                failures += 1
                if failures == MAX_FAILURES or "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise CollectError(f"No answer from {self.host}: {self._reason(error)}.") from None
            else:
                asked = _retry_after(response)
                busy = response.status == 429 or (response.status == 409 and asked is not None)
                throttled, failures = throttled + busy, failures + (response.status in _PASSING)
                spent = failures == MAX_FAILURES or throttled == MAX_THROTTLED or (asked or 0) > MAX_PAUSE
                if spent or not (busy or response.status in _PASSING):
                    return Reply(response.status, _object(response.data))
                pause = asked or pause
            time.sleep(pause)

    def _once(self, method: str, path: str, body: bytes | None) -> urllib3.BaseHTTPResponse:
        headers = {"Accept": "application/json", "Accept-Encoding": "gzip", "User-Agent": "dra-portal-collect"}
        headers |= self.headers()
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            # The HTTP library's own error would quote it.
            raise CollectError(f"The token for {self.host} has a line break or another character that no token has.")
        timeout = urllib3.Timeout(connect=min(CONNECT_SECONDS, self.seconds), read=self.seconds)
        return self.pool.urlopen(
            method, self.base + path, body=body, headers=headers, timeout=timeout, retries=False, redirect=False
        )

    def _reason(self, error: exceptions.HTTPError) -> str:
        if isinstance(error, exceptions.NewConnectionError):
            return str(error.__cause__ or "cannot connect")
        if isinstance(error, exceptions.TimeoutError):
            return "timed out"
        return str(error)[:300]


def _retry_after(response: urllib3.BaseHTTPResponse) -> float | None:
    try:
        return urllib3.Retry().get_retry_after(response)
    except exceptions.InvalidHeader:
        return None


def _object(data: bytes) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(data, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def trusting(ca_file: str | None) -> ssl.SSLContext:
    """With these certificates, or else the system's. Raises OSError."""
    context = ssl.create_default_context(cafile=ca_file)
    # As in Go: older clusters' certificates lack key identifiers, and the file may hold an intermediate authority.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def open_pool(url: str, context: ssl.SSLContext, proxy: str | None = None, **options: Any) -> urllib3.PoolManager:
    """Through `proxy`, which NO_PROXY does not override, or else through the one that the environment names."""
    proxy = proxy or select_proxy(url, get_environ_proxies(url))
    options["ssl_context"] = context
    if not proxy:
        return urllib3.PoolManager(**options)
    try:
        address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        user, _, password = map(unquote, (address.auth or "").partition(":"))
        bare = address._replace(auth=None)
        if (address.scheme or "").startswith("socks"):
            scheme = "socks5h" if address.scheme == "socks5" else address.scheme  # Go lets the proxy look names up
            return SOCKSProxyManager(bare._replace(scheme=scheme).url, user or None, password or None, **options)
        headers = urllib3.make_headers(proxy_basic_auth=address.auth and f"{user}:{password}")
        return urllib3.ProxyManager(bare.url, proxy_headers=headers, **options)
    except ValueError:  # its text may quote a password
        raise CollectError("The proxy's address must be an http, https or socks5 URL.") from None
