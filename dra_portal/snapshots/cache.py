"""Each process keeps the clusters and listings that it used last. Snapshots never change, so nothing goes stale."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import msgspec
from django.conf import settings

import allocator
from dra_portal.common import computing
from dra_portal.common.errors import Conflict
from dra_portal.snapshots import parts
from dra_portal.snapshots.listings import AFTER_THE_DIAGNOSIS, Listing
from dra_portal.snapshots.models import ContentsKey, Part, Snapshot
from dra_portal.snapshots.tables import Table

_turns: "WeakValueDictionary[int, threading.RLock]" = WeakValueDictionary()
_turns_guard = threading.Lock()


def cluster(snapshot: Snapshot, **overrides: Any) -> allocator.Cluster:
    """The loaded cluster, under the snapshot's version and gates, or under others.

    Whoever may upload need not be allowed to write policies, so those in the dump are left out.
    """
    key, encode = snapshot.contents_key, msgspec.json.encode
    return _cluster(key, encode(snapshot.overrides), encode(overrides) if overrides else None)


@contextmanager
def engine(snapshot: Snapshot, **overrides: Any) -> Iterator[allocator.Cluster]:
    """The cluster, for one web thread at a time, since they share its memos. Take several oldest first."""
    require_listed(snapshot)
    with _turns_guard:
        turn = _turns.setdefault(snapshot.pk, threading.RLock())
    with computing.turn(turn):
        yield cluster(snapshot, **overrides)


def table(snapshot: Snapshot, listing: Listing) -> Table:
    if listing in AFTER_THE_DIAGNOSIS:
        require_imported(snapshot)
    require_listed(snapshot)
    return _table(snapshot.contents_key, listing)


def require_listed(snapshot: Snapshot) -> None:
    if not snapshot.is_listed:
        require_imported(snapshot)


def require_imported(snapshot: Snapshot) -> None:
    if not snapshot.job.succeeded:
        raise Conflict(f"Snapshot {snapshot.pk} cannot answer this: the state of its import is {snapshot.job.state}.")


@lru_cache(settings.CACHED_CLUSTERS)
def _cluster(key: ContentsKey, own: bytes, others: bytes | None) -> allocator.Cluster:
    if others:
        return _cluster(key, own, None).configured(**msgspec.json.decode(others))
    text, overrides = parts.read(key[0], Part.OBJECTS), msgspec.json.decode(own)
    try:
        return allocator.load_cluster(text, own_policies=False, **overrides)
    except allocator.InputError:
        # Release 0.1.0 stored files that describe no cluster. Given as objects, they are not refused.
        return allocator.load_cluster(msgspec.json.decode(text)["items"], own_policies=False, **overrides)


@lru_cache(settings.CACHED_CLUSTERS * 11)
def _table(key: ContentsKey, listing: Listing) -> Table:
    return Table(listing, parts.read(key[0], listing.name))
