"""A cluster's redacted objects, with a record of how they were collected."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import msgspec

import allocator
from dra_portal.collector import kinds
from dra_portal.collector.errors import CollectError, NothingRead
from dra_portal.collector.kinds import Kind
from dra_portal.collector.server import Raw, Refused, Server, Unsupported, Version

RECORD = "dra-portal-collection"
_KUEUE_CONFIG = f"ConfigMap/{kinds.KUEUE_CONFIG}"
_GZIP = 16 + zlib.MAX_WBITS
_encode = msgspec.json.Encoder(order="sorted").encode


class Page(NamedTuple):
    """Some redacted objects as compressed JSON, so that a large cluster takes little memory, and a digest of each."""

    data: bytes
    digests: list[bytes]

    @classmethod
    def of(cls, objects: list[Raw]) -> Page:
        return cls(zlib.compress(b",".join(map(_encode, objects)), 1), list(map(digest, objects)))

    def objects(self) -> list[Raw]:
        return msgspec.json.decode(b"[" + zlib.decompress(self.data) + b"]", type=list[Raw])


@dataclass
class Dump:
    version: Version
    pages: list[Page] = field(default_factory=list)
    read: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    forbidden: list[str] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    """Kinds that are there but could not be read, with the reason."""
    collected_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def count(self) -> int:
        return sum(len(page.digests) for page in self.pages)

    @property
    def fingerprint(self) -> str:
        """That of its objects and its record."""
        return joined([digest(self._record()), *(each for page in self.pages for each in page.digests)])

    def _record(self) -> Raw:
        """The engine takes the version and the gaps from it."""
        data = {
            "serverVersion": self.version.effective,
            "binaryVersion": self.version.binary,
            "minCompatibilityVersion": self.version.min_compatibility,
            "collectedAt": f"{self.collected_at:%Y-%m-%dT%H:%M:%SZ}",
            "read": " ".join(self.read),
            "absent": " ".join(self.absent),
            "forbidden": " ".join(self.forbidden),
            "unread": " ".join(self.unread),
        }
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": RECORD}, "data": data}

    def objects(self) -> Iterator[Raw]:
        return (each for page in self.pages for each in page.objects())

    def loaded(self) -> allocator.Cluster:
        return allocator.load_cluster(b"".join(self.json_chunks()))

    def json_chunks(self) -> Iterator[bytes]:
        """A List with sorted keys, as kubectl writes them, a page at a time."""
        yield b'{"apiVersion":"v1","items":[' + _encode(self._record())
        yield from (b"," + zlib.decompress(page.data) for page in self.pages if page.digests)
        yield b'],"kind":"List"}\n'

    def gzip_chunks(self, level: int = 6) -> Iterator[bytes]:
        compressor = zlib.compressobj(level, wbits=_GZIP)
        yield from map(compressor.compress, self.json_chunks())
        yield compressor.flush()

    def gaps(self) -> list[str]:
        """What the cluster may have and the dump does not."""
        named = ", ".join(self.forbidden)
        forbidden = [f"Forbidden: {named}. The account needs more rights to read these."] if named else []
        return forbidden + [f"Not read: {kind}. {reason}" for kind, reason in self.unread.items()]


def collect(
    server: Server,
    kueue_namespace: str = kinds.KUEUE_NAMESPACE,
    annotations: Collection[str] = (),
    step: Callable[[str], None] = lambda _: None,
    wanted: Iterable[Kind] = kinds.KINDS,
) -> Dump:
    """`annotations` are as for `read_snapshot`. `step` is told of each page, and may raise to stop the collection."""
    dump = Dump(server.version())
    has_kueue = kinds.KUEUE in server.groups
    for kind in wanted:
        with _gap_noted(dump, kind.name, kind.is_add_on):
            if api_version := server.api_version(kind):
                dump.pages += server.pages(kind, api_version, partial(_kept, kind, annotations, step))
                dump.read.append(kind.name)
            else:
                dump.absent.append(kind.name)
    if has_kueue:
        with _gap_noted(dump, _KUEUE_CONFIG, add_on=True):
            dump.pages.append(_redacted([server.config_map(kueue_namespace, kinds.KUEUE_CONFIG)], annotations))
    if not dump.count:
        raise NothingRead(" ".join(["Nothing could be read.", *dump.gaps()]))
    return dump


@contextmanager
def _gap_noted(dump: Dump, name: str, add_on: bool) -> Iterator[None]:
    """An add-on's broken webhook should not cost the snapshot. Any other failure ends the collection."""
    try:
        yield
    except Unsupported as error:
        dump.unread[name] = str(error)
    except Refused as error:
        if error.status == 403:
            dump.forbidden.append(name)
        elif add_on and error.status == 404:
            dump.absent.append(name)
        elif add_on and error.status >= 500:
            dump.unread[name] = str(error)
        else:
            raise


def _kept(kind: Kind, annotations: Collection[str], step: Callable[[str], None], page: list[Raw]) -> Page:
    step(f"Reading {kind.resource}")
    wanted = [each for each in page if kind.name != kinds.EVENTS.name or each.get("reason") in kinds.EVENT_REASONS]
    for each in wanted:  # half of a real object, which redaction would first copy and then drop
        each["metadata"] = _without(each.get("metadata"), "managedFields")
    return _redacted(wanted, annotations)


def _redacted(objects: list[Raw], annotations: Collection[str]) -> Page:
    try:
        return Page.of(allocator.read_snapshot(objects, annotations).objects)
    except allocator.InputError as error:
        raise CollectError(f"The server's {objects[0]['kind']} objects cannot be read: {error}") from None


def is_record(raw: Any) -> bool:
    return bool(_at(raw, "kind") == "ConfigMap" and _at(raw, "metadata", "name") == RECORD)


def digest(raw: Raw) -> bytes:
    """Blind to resource versions, heartbeats, repeats of an event and the time of collection."""
    return hashlib.sha256(_encode(_steady(raw))).digest()


def joined(digests: Iterable[bytes]) -> str:
    """The fingerprint of the objects with these digests, in whatever order."""
    return hashlib.sha256(b"".join(sorted(set(digests)))).hexdigest()


def _steady(raw: dict[str, Any]) -> Any:
    if raw.get("kind") == "Event":  # one that has expired comes back under another name
        about = _without(raw.get("involvedObject") or raw.get("regarding"), "resourceVersion")
        return [about, raw.get("reason"), raw.get("message") or raw.get("note")]
    if is_record(raw):
        return _without(raw.get("data"), "collectedAt")
    steady = raw | {"metadata": _without(raw.get("metadata"), "resourceVersion")}
    if isinstance(conditions := _at(raw, "status", "conditions"), list):
        beatless = [_without(each, "lastHeartbeatTime", "lastProbeTime") for each in conditions]
        steady["status"] = raw["status"] | {"conditions": beatless}
    return steady


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _without(value: Any, *keys: str) -> Any:
    return {key: each for key, each in value.items() if key not in keys} if isinstance(value, dict) else value
