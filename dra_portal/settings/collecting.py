"""Scheduled collection, and how long snapshots and runs are kept."""

import os

from dra_portal import environment


def _limit(name: str) -> int | None:
    return environment.positive_number(name, 1) if os.environ.get(name) else None


CLUSTERS_FILE = os.environ.get("DRA_PORTAL_CLUSTERS_FILE", "")
BEAT_SECONDS = environment.positive_number("DRA_PORTAL_BEAT_SECONDS", 10)
RETENTION_SECONDS = 600

KEEP_SNAPSHOTS = _limit("DRA_PORTAL_KEEP_SNAPSHOTS")
KEEP_SNAPSHOT_DAYS = _limit("DRA_PORTAL_KEEP_SNAPSHOT_DAYS")
KEEP_RUNS = _limit("DRA_PORTAL_KEEP_RUNS")
KEEP_RUN_DAYS = _limit("DRA_PORTAL_KEEP_RUN_DAYS")
