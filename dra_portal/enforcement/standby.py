"""What a web process keeps ready for a cluster's webhook: its newest snapshot, loaded, and its policies, compiled.

A thread for each cluster does the loading, so a request waits for a moment at most. It takes no turn on the cached
cluster as pages do, since an `allocator.Admission` may be shared.
"""

import logging
import threading
import time
from datetime import datetime
from functools import cache as once
from typing import NamedTuple

from django.db import connection

import allocator
from dra_portal.enforcement.models import Webhook
from dra_portal.policies import active, impact
from dra_portal.snapshots import cache
from dra_portal.snapshots.models import Cluster, Snapshot

LOAD_WAIT_SECONDS = 1.0
POLL_SECONDS = 15.0

logger = logging.getLogger(__name__)


class Loaded(NamedTuple):
    key: cache.Key | None
    cluster: allocator.Cluster


class Ready(NamedTuple):
    snapshot: int | None
    admission: allocator.Admission


class Standby:
    """`unfilled_at` is when this process last let a pod go without its defaults."""

    def __init__(self, cluster: Cluster) -> None:
        self.unfilled_at: datetime | None = None
        self._cluster = cluster
        self._changed, self._compiling, self._wake = threading.Condition(), threading.Lock(), threading.Event()
        self._loader: threading.Thread | None = None
        self._loaded: Loaded | None = None
        self._awaited: tuple[cache.Key, float] | None = None
        self._policies: tuple[object, allocator.PolicySet] | None = None
        self._ready: tuple[object, Ready] | None = None

    def ready(self, webhook: Webhook) -> Ready | None:
        """While the newest snapshot loads, the one before stands in. None if this process has no other."""
        newest = impact.snapshots_of(webhook.cluster).values_list("pk", "created_at").first()
        loaded = self._await(newest) if newest else _nothing()
        return loaded and self._prepare(webhook, loaded)

    def _await(self, key: cache.Key) -> Loaded | None:
        def has_it() -> bool:
            return self._loaded is not None and self._loaded.key == key

        with self._changed:
            if not (self._loader and self._loader.is_alive()):
                self._loader = threading.Thread(target=self._keep_loaded, name="webhook-loader", daemon=True)
                self._loader.start()
            if not has_it():
                # The wait is shared, so that a long load cannot tie up the web threads.
                if not self._awaited or self._awaited[0] != key:
                    self._awaited = key, time.monotonic() + LOAD_WAIT_SECONDS
                    self._wake.set()
                self._changed.wait_for(has_it, self._awaited[1] - time.monotonic())
            return self._loaded

    def _prepare(self, webhook: Webhook, loaded: Loaded) -> Ready:
        cluster = webhook.cluster
        version, settings = _version(cluster), cluster.settings | {"onUnknown": webhook.on_unknown}
        with self._compiling:
            if not self._policies or self._policies[0] != version:
                self._policies = version, allocator.compile_policies(active.in_force(cluster).policies)
            terms = version, settings, loaded.key
            if not self._ready or self._ready[0] != terms:
                admission = allocator.Admission(loaded.cluster, self._policies[1], settings)
                self._ready = terms, Ready(loaded.key[0] if loaded.key else None, admission)
            return self._ready[1]

    def _keep_loaded(self) -> None:
        """It also looks unasked, or a quiet cluster's next pod would meet an old snapshot. A request restarts it."""
        try:
            while Webhook.objects.filter(cluster=self._cluster, digest__isnull=False).exists():
                self._wake.clear()
                self._load(impact.snapshots_of(self._cluster).first())
                connection.close()
                self._wake.wait(POLL_SECONDS)
            with self._changed, self._compiling:
                self._loaded = self._awaited = self._policies = self._ready = None
        except Exception:
            logger.exception("The webhook could not load the newest snapshot of cluster %d.", self._cluster.pk)
            self._wake.wait(POLL_SECONDS)
        finally:
            connection.close()

    def _load(self, snapshot: Snapshot | None) -> None:
        key = (snapshot.pk, snapshot.created_at) if snapshot else None
        if key != (self._loaded and self._loaded.key):
            loaded = Loaded(key, cache.cluster(snapshot)) if snapshot else None
            with self._changed:
                self._loaded = loaded
                self._changed.notify_all()


_standbys: dict[tuple[int, datetime], Standby] = {}


def of(cluster: Cluster) -> Standby:
    key = cluster.pk, cluster.created_at
    return _standbys.get(key) or _standbys.setdefault(key, Standby(cluster))


@once
def _nothing() -> Loaded:
    return Loaded(None, allocator.load_cluster([]))


def _version(cluster: Cluster) -> object:
    """Changes whenever `active.in_force` would, and costs far less."""
    policies = list(cluster.policies.filter(deleted=False).values_list("pk", "revision", "updated_at", "team__name"))
    return policies, active.namespaces_by_team(cluster) if any(row[3] for row in policies) else {}
