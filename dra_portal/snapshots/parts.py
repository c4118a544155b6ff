"""Storing a snapshot's parts, so that the database grows with what changes and not with the number of snapshots.

The newest part of a name is stored whole. Once the next snapshot is imported, it is stored as its difference from that
one's part, its reference. So the latest snapshot is the quickest to read, and nothing depends on the oldest.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import transaction
from django.db.models import QuerySet

from dra_portal.common.fields import pack_text, unpack_text
from dra_portal.jobs.models import State
from dra_portal.snapshots.models import Cluster, Part, Snapshot

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_DEPTH = 31
"""Reading a part decodes every one in its chain, so after this many differences one stays whole."""
_WINDOW_LOG = 31
_READS = 3


def write(snapshot: Snapshot, name: str, data: bytes) -> None:
    """`data` is from `pack`. It replaces what an earlier attempt of the import has stored."""
    snapshot.parts.update_or_create(name=name, defaults={"data": data})


def read(snapshot_id: int, name: str) -> bytes:
    part = Part.objects.filter(snapshot=snapshot_id, name=name)
    for _ in range(_READS - 1):
        with suppress(Part.DoesNotExist, zstd.ZstdError):  # its chain may have changed meanwhile
            return _text(part.get())
    return _text(part.get())


def compact_previous(snapshot: Snapshot) -> None:
    """Stores the parts of the snapshot that was imported before this one as differences from this one's."""
    whole = Part.objects.filter(reference=None, snapshot__job__state=State.SUCCEEDED, snapshot__tenant=snapshot.tenant)
    earlier = whole.filter(snapshot__cluster=snapshot.cluster_id, snapshot__lt=snapshot.pk).order_by("-snapshot_id")
    for own in snapshot.parts.select_related("snapshot").defer("data"):
        previous = earlier.filter(name=own.name).select_related("snapshot").first()
        if previous is None or previous.depth >= MAX_DEPTH:
            continue
        difference = _difference(_text(previous), read(snapshot.pk, own.name))
        if len(difference) > len(previous.data) / 2:
            continue
        with _locked(Cluster.objects.filter(pk=snapshot.cluster_id)):
            if _as_it_was(own).exists() and _as_it_was(previous).update(data=difference, reference=own):
                Part.objects.filter(pk=own.pk, depth__lte=previous.depth).update(depth=previous.depth + 1)


def rewrite(part: Part, text: bytes) -> None:
    """Gives a part other contents. Those that depend on it keep theirs."""
    with _locked(Cluster.objects.filter(pk=part.snapshot.cluster_id)):
        dependents = [(each, _text(each)) for each in part.dependents.all()]
        _store(part, text, Part.objects.filter(dependents=part).first())
        for each, own_text in dependents:
            _store(each, own_text, Part.objects.get(pk=part.pk))


def release(doomed: QuerySet[Snapshot]) -> None:
    """Stores again the parts that depend on those of these snapshots. Delete them in the same transaction."""
    ids = set(doomed.values_list("pk", flat=True))
    with _locked(Cluster.objects.filter(pk__in=doomed.values("cluster"))):
        for part in Part.objects.filter(reference__snapshot__in=doomed).exclude(snapshot__in=doomed):
            reference = part.reference
            while reference and reference.snapshot_id in ids:
                reference = reference.reference
            _store(part, _text(part), reference)


@contextmanager
def _locked(clusters: QuerySet[Cluster]) -> Iterator[None]:
    """A transaction in which nobody else changes these clusters' chains."""
    with transaction.atomic():
        list(clusters.select_for_update(no_key=True).values_list("pk"))
        yield


def _as_it_was(part: Part) -> QuerySet[Part]:
    """Its row, unless it has been deleted or redacted since it was read."""
    return Part.objects.filter(pk=part.pk, snapshot__redactions=part.snapshot.redactions)


def _store(part: Part, text: bytes, reference: Part | None) -> None:
    data = _difference(text, _text(reference)) if reference else pack_text(text)
    Part.objects.filter(pk=part.pk).update(data=data, reference=reference)


def _text(part: Part) -> bytes:
    if part.reference is None:
        return unpack_text(part.data)
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _WINDOW_LOG}
    return zstd.decompress(part.data, zstd_dict=_as_prefix(_text(part.reference)), options=options)


def _difference(text: bytes, reference: bytes) -> bytes:
    options: dict[int, int] = {
        zstd.CompressionParameter.window_log: min(max((len(text) + len(reference)).bit_length(), 10), _WINDOW_LOG),
        zstd.CompressionParameter.enable_long_distance_matching: True,
        zstd.CompressionParameter.checksum_flag: True,
    }
    return zstd.compress(text, options=options, zstd_dict=_as_prefix(reference))


def _as_prefix(text: bytes) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(text.ljust(8), is_raw=True).as_prefix  # zstd takes none that is shorter
