"""What a web process keeps ready for a cluster's webhook: its newest snapshot, loaded, and its policies, compiled.

A thread for each cluster does the loading, so a request waits for a moment at most. It takes no turn on the cached
cluster as pages do, since an `allocator.Admission` may be shared.
"""

import logging
import threading
import time
from datetime import datetime
from typing import NamedTuple

from django.db import connection

import allocator
from dra_portal.enforcement import reviewed
from dra_portal.enforcement.models import OnUnknown, Webhook
from dra_portal.enforcement.reviewed import SnapshotTimes
from dra_portal.policies import active, impact
from dra_portal.snapshots import cache
from dra_portal.snapshots.models import Cluster, ContentsKey, Snapshot

LOAD_WAIT_SECONDS = 0.5
POLL_SECONDS = 15.0

logger = logging.getLogger(__name__)


class Loaded(NamedTuple):
    key: ContentsKey
    times: SnapshotTimes
    cluster: allocator.Cluster


class Ready(NamedTuple):
    snapshot: int | None
    times: SnapshotTimes | None
    admission: allocator.Admission


class WebhookCache:
    """The clusters and policies that the webhook keeps ready in this process."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._changed, self._compiling, self._wake = threading.Condition(), threading.Lock(), threading.Event()
        self._loader: threading.Thread | None = None
        self._loaded: Loaded | None = None
        self._awaited: tuple[ContentsKey, float] | None = None
        self._policies: tuple[object, allocator.PolicySet] | None = None
        self._ready: tuple[object, allocator.Admission] | None = None

    def start(self) -> None:
        with self._changed:
            if not (self._loader and self._loader.is_alive()):
                self._loader = threading.Thread(target=self._keep_loaded, name="webhook-loader", daemon=True)
                self._loader.start()

    def ready(self, webhook: Webhook) -> Ready:
        """While the latest snapshot loads, the one before stands in; if this process has none, no snapshot does."""
        self.start()
        latest = impact.snapshots_of(webhook.cluster).first()
        loaded = self._await(latest.contents_key) if latest else None
        # Not even under `skip` may a pod get past a policy only because this process has just started.
        on_unknown = OnUnknown.DENY.value if latest and not loaded else webhook.on_unknown
        admission = self._prepare(webhook.cluster, loaded, on_unknown)
        if not (latest and loaded):
            return Ready(None, None, admission)
        return Ready(loaded.key[0], _times(latest) if latest.pk == loaded.key[0] else loaded.times, admission)

    def _await(self, key: ContentsKey) -> Loaded | None:
        def has_it() -> bool:
            return self._loaded is not None and self._loaded.key == key

        with self._changed:
            if not has_it():
                # The wait is shared, so that a long load cannot tie up the web threads.
                if not self._awaited or self._awaited[0] != key:
                    self._awaited = key, time.monotonic() + LOAD_WAIT_SECONDS
                    self._wake.set()
                self._changed.wait_for(has_it, self._awaited[1] - time.monotonic())
            return self._loaded

    def _prepare(self, cluster: Cluster, loaded: Loaded | None, on_unknown: str) -> allocator.Admission:
        version, settings = _version(cluster), cluster.settings | {"onUnknown": on_unknown}
        with self._compiling:
            if not self._policies or self._policies[0] != version:
                self._policies = version, allocator.compile_policies(active.in_force(cluster).policies)
            terms = version, settings, loaded and loaded.key, cluster.kept_annotations
            if not self._ready or self._ready[0] != terms:
                known = loaded.cluster if loaded else None
                self._ready = terms, allocator.Admission(known, self._policies[1], settings, cluster.kept_annotations)
            return self._ready[1]

    def _keep_loaded(self) -> None:
        """It also looks unasked, or a quiet cluster's next pod would meet an old snapshot. A request restarts it."""
        try:
            while Webhook.objects.filter(cluster=self._cluster, digest__isnull=False).exists():
                self._wake.clear()
                self._load(impact.snapshots_of(self._cluster).first())
                reviewed.forget_old(self._cluster.pk, self._loaded.times if self._loaded else None)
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
        key = snapshot.contents_key if snapshot else None
        if key != (self._loaded and self._loaded.key):
            loaded = Loaded(key, _times(snapshot), cache.cluster(snapshot)) if snapshot and key else None
            with self._changed:
                self._loaded = loaded
                self._changed.notify_all()


_caches: dict[tuple[int, datetime], WebhookCache] = {}


def of(cluster: Cluster) -> WebhookCache:
    key = cluster.pk, cluster.created_at
    return _caches.get(key) or _caches.setdefault(key, WebhookCache(cluster))


def start_all() -> None:
    """Starts loading for every active webhook, so that the first pod need not wait."""
    for webhook in Webhook.objects.filter(digest__isnull=False).select_related("cluster"):
        of(webhook.cluster).start()


def _times(snapshot: Snapshot) -> SnapshotTimes:
    return SnapshotTimes(snapshot.taken_at, snapshot.observed_at)


def _version(cluster: Cluster) -> object:
    """Changes whenever `active.in_force` would, and costs far less."""
    policies = list(cluster.policies.filter(deleted=False).values_list("pk", "revision", "updated_at", "team__name"))
    return policies, active.namespaces_by_team(cluster) if any(row[3] for row in policies) else {}
