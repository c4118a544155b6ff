"""Reads a cluster dump leniently: only what cannot be decoded is skipped."""

import dataclasses
import gc
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from allocator.kube import provenance
from allocator.kube.core import Pod
from allocator.kube.decoding import Undecodable, decode
from allocator.kube.kinds import KINDS, describe, generated_name, header_fault, is_kept_untyped, is_known
from allocator.kube.meta import KubeObject
from allocator.kube.objects import Collector, Objects
from allocator.kube.paths import Path, Raw, dig, text_at
from allocator.kube.problems import InputError, Problem
from allocator.kube.quotas import ResourceQuota
from allocator.kube.reading.entries import Entry, Spellings, UnlocatedProblem, UnusedFile, locate, plain, read_entries
from allocator.kube.reading.scalars import Verbatim
from allocator.kube.reading.sources import Source
from allocator.kube.reading.text import Unreadable
from allocator.kube.redaction import is_secret, redact
from allocator.kube.resource import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from allocator.values.prose import listed

_NOTHING = (
    "the input holds no Kubernetes objects that describe a cluster{}; make a dump with `kubectl get ... -A -o json`"
)
# Manifests hold classes, templates, namespaces and queues too, so those alone do not make a dump.
_CLUSTER_KINDS = ("Node", "ResourceSlice", "Pod", "ResourceClaim", "Workload", "NodePool")


@dataclass(frozen=True)
class RedactedSnapshot:
    """A dump fit for storing: its objects whole but for secrets, and the problems of those that loading will skip.

    Equal parts of the objects may be one Python object, so copy one before changing it.
    """

    objects: list[dict[str, Any]]
    skipped: list[dict[str, Any]]


def load_objects(source: Source) -> Objects:
    """A dump's typed objects. Raises InputError if a file that matters cannot be read, or none describes a cluster."""
    return _collected(source, _Scan(), lambda _: None)


def load_redacted_objects(source: Source, annotations: Collection[str], store: Callable[[Raw], None]) -> Objects:
    """The typed objects of what `read_snapshot` gives, in one pass. `store` is called with each redacted object."""
    return _collected(source, _Scan(annotations), store)


def read_snapshot(source: Source, annotations: Collection[str] = ()) -> RedactedSnapshot:
    """A dump's objects, redacted, with the values of these further `annotations`. Raises as `load_objects` does."""
    scan = _Scan(annotations)
    with collector_paused():
        objects = [raw for raw, _ in scan.objects(source)]
    return RedactedSnapshot(objects, [problem.to_dict() for problem in scan.skipped()])


def _collected(source: Source, scan: "_Scan", store: Callable[[Raw], None]) -> Objects:
    collector = Collector()
    records: list[Raw] = []
    with collector_paused():
        for raw, typed in scan.objects(source):
            store(raw)
            if typed is not None:
                collector.add(typed, redact(raw, None) if _can_be_patched(typed) else None)
            elif is_kept_untyped(raw):
                collector.add_other(redact(raw, None))
            elif provenance.is_record(raw):
                records.append(raw)
        objects = collector.objects(scan.skipped())
    record = provenance.read_record(records)
    return dataclasses.replace(objects, caveats=(*record.caveats, *objects.caveats), record=record)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Loading makes millions of objects and no cycles, so collecting garbage meanwhile only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    except Unreadable as error:
        raise InputError(error.message) from None
    finally:
        if was_enabled:
            gc.enable()


def _describes_cluster(raw: Raw, typed: KubeObject | None) -> bool:
    return provenance.is_record(raw) or (raw["kind"] in _CLUSTER_KINDS and (typed is not None or is_kept_untyped(raw)))


def _can_be_patched(typed: KubeObject) -> bool:
    if isinstance(typed, Pod):
        return not typed.spec.node_name
    if isinstance(typed, ResourceClaim):
        return typed.status.allocation is None
    return isinstance(typed, DeviceClass | ResourceClaimTemplate | ResourceQuota)


class _Scan:
    """One pass over a source. Objects that loading keeps are copied.

    Given the `annotations` to keep, it redacts each object before it decodes it.
    """

    def __init__(self, annotations: Collection[str] | None = None) -> None:
        self._annotations = annotations
        self._findings: list[UnlocatedProblem | Problem] = []
        self._spellings = Spellings()
        self._unnamed = 0

    def objects(self, source: Source) -> Iterator[tuple[Raw, KubeObject | None]]:
        """Each object but Secrets, with its typed form if it has one."""
        unreadable: list[Problem] = []
        unimportant: list[Problem] = []
        kinds: dict[str, None] = {}
        describes_cluster = False
        for entry in read_entries(source, Verbatim.KEYS):
            if isinstance(entry, Problem):
                (unimportant if isinstance(entry, UnusedFile) else unreadable).append(entry)
                continue
            if self._annotations is not None and text_at(entry.value, "kind") and not is_secret(entry.value):
                own = entry.value if entry.place.reader else plain(entry.value)
                entry = Entry(redact(own, self._annotations), entry.place)
            raw, typed = entry.value, self._decode(entry)
            if text_at(raw, "kind") and not is_secret(raw):
                kinds[raw["kind"][:100]] = None
                # A caller that passes objects, and not files, has chosen them.
                describes_cluster = describes_cluster or not entry.place.reader or _describes_cluster(raw, typed)
                kept = _can_be_patched(typed) if typed else is_kept_untyped(raw)
                yield plain(raw) if kept else raw, typed
            elif isinstance(raw, dict) and not is_secret(raw):
                # Without a kind there is no telling what is secret in it, so only its name is kept.
                yield {"metadata": {key: text_at(raw, "metadata", key) for key in ("name", "namespace")}}, None
        if unreadable:
            raise InputError(unreadable)
        if not describes_cluster and source not in ([], ()):
            held = f"; it has only {listed(kinds, 5)} objects, and no Node, ResourceSlice or Pod" if kinds else ""
            raise InputError(unimportant or self.skipped()[:5] or _NOTHING.format(held))
        self._findings += unimportant

    def skipped(self) -> tuple[Problem, ...]:
        return locate(self._findings)

    def _decode(self, entry: Entry) -> KubeObject | None:
        raw = entry.value
        kind = KINDS.get(text_at(raw, "kind"))
        if kind and not kind.model:
            return None
        if not kind or raw.get("apiVersion") not in kind.versions:
            if fault := header_fault(raw, stored=True):
                return self._skip(entry, *fault)
            if not is_known(raw):
                return None
        assert kind and kind.model
        try:
            typed = decode(raw, kind.model)
        except Undecodable as error:
            if self._respell(entry, error.unquoted):
                return self._decode(entry)
            return self._skip(entry, error.path, error.message)
        if isinstance(typed, ResourceSlice) and not (typed.spec.driver and typed.spec.pool.name):
            return self._skip(entry, ("spec",), "`driver` and `pool.name` are required")
        if typed.metadata.name:
            return typed
        self._unnamed += 1
        name = generated_name(typed.metadata.generate_name or "unnamed-", self._unnamed)
        return replace(typed, metadata=replace(typed.metadata, name=name))

    def _respell(self, entry: Entry, paths: list[Path]) -> bool:
        """Put the text as written in place of these numbers and booleans. False if none was unquoted YAML."""
        texts = {
            path: text
            for path in paths
            if isinstance(dig(entry.value, *path), int | float)
            and (text := self._spellings.at(entry.place.inside(*path))) is not None
        }
        if texts:  # The object is the reader's, not the caller's, but may share its parts with others.
            entry.value.update(plain(entry.value))
        for path, text in texts.items():
            dig(entry.value, *path[:-1])[path[-1]] = text
        if texts and self._annotations is not None:  # as text, a value may be one that is not kept
            entry.value.update(redact(entry.value, self._annotations))
        return bool(texts)

    def _skip(self, entry: Entry, path: Path, message: str) -> KubeObject | None:
        self._findings.append(UnlocatedProblem(describe(entry.value), path, message, entry.place.inside(*path)))
        return None
