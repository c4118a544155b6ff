"""How much one request may send or ask for, how often clusters are collected, and how long results are kept."""

import os

from dra_portal import environment

MAX_UPLOAD_BYTES = environment.positive_number("DRA_PORTAL_MAX_UPLOAD_MB", 512) * 2**20
MAX_MANIFEST_BYTES = 2 * 2**20
MAX_ANONYMOUS_BYTES = 16 * 2**20  # an admission review holds up to two objects of 3 MiB
REQUESTS_PER_MINUTE = environment.positive_number("DRA_PORTAL_REQUESTS_PER_MINUTE", 60_000)
SEARCH_SECONDS = environment.positive_number("DRA_PORTAL_SEARCH_SECONDS", 30)

# Uploads are not redacted yet, so they stay in memory rather than in named temporary files.
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler"]
FILE_UPLOAD_MAX_MEMORY_SIZE = MAX_UPLOAD_BYTES
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * MAX_MANIFEST_BYTES  # so that a form can hand back text that is too long
DATA_UPLOAD_MAX_NUMBER_FILES = 1000

LIMIT_MIDDLEWARE = ["dra_portal.common.rate.limit_rate", "dra_portal.common.validation.ScreeningMiddleware"]
THROTTLE_CLASSES = ["dra_portal.common.rate.TokenThrottle"]


def _limit(name: str) -> int | None:
    return environment.positive_number(name, 1) if os.environ.get(name) else None


CLUSTERS_FILE = os.environ.get("DRA_PORTAL_CLUSTERS_FILE", "")
BEAT_SECONDS = environment.positive_number("DRA_PORTAL_BEAT_SECONDS", 10)
RETENTION_SECONDS = 600

KEEP_SNAPSHOTS = _limit("DRA_PORTAL_KEEP_SNAPSHOTS")
KEEP_SNAPSHOT_DAYS = _limit("DRA_PORTAL_KEEP_SNAPSHOT_DAYS")
KEEP_RUNS = _limit("DRA_PORTAL_KEEP_RUNS")
KEEP_RUN_DAYS = _limit("DRA_PORTAL_KEEP_RUN_DAYS")
