"""What the collector asks of an API server. Every request is a GET."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

from dra_portal.collector.errors import CollectError
from dra_portal.collector.kinds import Kind
from dra_portal.collector.transport import Transport

Raw = dict[str, Any]
T = TypeVar("T")
PAGE_SIZE = 500
MAX_RESTARTS = 3


class Refused(CollectError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Unsupported(CollectError):
    """The kind is served, but in no version that the engine reads."""


class Version(NamedTuple):
    """The API server's version.

    Each is empty if the server does not say. A server that emulates an older release has the gates of that one, the
    `effective`, and the defects of its `binary`.
    """

    effective: str = ""
    binary: str = ""
    min_compatibility: str = ""


class Server:
    def __init__(self, transport: Transport, page_size: int = PAGE_SIZE) -> None:
        self._transport = transport
        self._page_size = page_size
        self._resources: dict[str, set[str]] = {}

    def version(self) -> Version:
        try:
            said = self.get("/version")
        except Refused as error:
            if error.status in (403, 404):
                return Version()
            raise
        binary, emulated = str(said.get("gitVersion", ""))[:100], str(said.get("emulationMinor") or "")
        compatible = str(said.get("minCompatibilityMinor") or "")
        oldest = f"v1.{compatible}" if compatible.isdecimal() else ""
        if emulated.isdecimal() and emulated != str(said.get("minor", "")).rstrip("+"):
            return Version(f"v1.{emulated}", binary, oldest)
        return Version(binary, "", oldest)

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """The versions that are served of each API group."""
        listed = self._entries("/apis", self.get("/apis"), "groups")
        return {
            str(group.get("name")): [str(each.get("version")) for each in self._entries("/apis", group, "versions")]
            for group in listed
        }

    def api_version(self, kind: Kind) -> str | None:
        """The best one that serves the kind, or None if none does."""
        if not kind.group:
            return "v1"
        served = self.groups.get(kind.group, [])
        for version in dict.fromkeys([*(each for each in kind.versions if each in served), *served]):
            if self._serves(api_version := f"{kind.group}/{version}", kind):
                if version not in kind.versions:
                    raise Unsupported(f"It is served as {api_version}, which this release does not read.")
                return api_version
        return None

    def pages(self, kind: Kind, api_version: str, keep: Callable[[list[Raw]], T]) -> list[T]:
        """What `keep` makes of each page. A list whose token expires starts again, so that it is of one instant."""
        for _ in range(MAX_RESTARTS + 1):
            try:
                pages = (page for selector in kind.selectors for page in self._pages(kind, api_version, selector))
                return list(map(keep, pages))
            except Refused as error:
                if error.status != 410:
                    raise
        raise CollectError(
            f"The list of {kind.resource} expired before its last page, {MAX_RESTARTS + 1} times. Try larger pages."
        )

    def config_map(self, namespace: str, name: str) -> Raw:
        found = self.get(f"/api/v1/namespaces/{quote(namespace, safe='')}/configmaps/{name}")
        return found | {"apiVersion": "v1", "kind": "ConfigMap"}

    def get(self, path: str, **query: str | int) -> Raw:
        given = urlencode({name: value for name, value in query.items() if value})
        reply = self._transport.send("GET", f"{path}?{given}" if given else path)
        if reply.status == 200 and reply.body is not None:
            return reply.body
        message = f"{self._transport.host} answered GET {path} with {reply.describe()}."
        if reply.status == 401 or (reply.status == 403 and path == "/apis"):
            message += " Check that the credentials have not expired, and that their plugin, if any, runs."
        raise Refused(reply.status, message)

    def _serves(self, api_version: str, kind: Kind) -> bool:
        if api_version not in self._resources:
            path = f"/apis/{api_version}"
            listed = self._entries(path, self.get(path), "resources")
            self._resources[api_version] = {str(each.get("name")) for each in listed}
        return kind.plural in self._resources[api_version]

    def _pages(self, kind: Kind, api_version: str, selector: str) -> Iterator[list[Raw]]:
        path = f"/{'apis' if kind.group else 'api'}/{api_version}/{kind.plural}"
        header = {
            "apiVersion": api_version,
            "kind": kind.written_as or kind.name,
        }  # the items of a built-in list have none
        token, seen = "", set()
        while token not in seen:
            seen.add(token)
            page = self.get(path, limit=self._page_size, fieldSelector=selector, **{"continue": token})
            yield [header | item for item in self._entries(path, page, "items")]
            metadata = page.get("metadata")
            if not (token := str(metadata.get("continue") or "") if isinstance(metadata, dict) else ""):
                return
        raise CollectError(f"The list of {kind.resource} never ends: the server repeats its continue token.")

    def _entries(self, path: str, body: Raw, field: str) -> list[Raw]:
        """An answer of another shape, such as a proxy's, must not pass for an empty list."""
        found = body.get(field, False)
        if found is None or (isinstance(found, list) and all(isinstance(each, dict) for each in found)):
            return found or []
        raise CollectError(f"{self._transport.host} answered GET {path} with no list of `{field}`.")
