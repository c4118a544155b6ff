"""Answering a cluster's API server."""

import logging
from typing import Any

import allocator
from dra_portal.enforcement import cache, decisions, reviewed
from dra_portal.enforcement.models import OnUnknown, Webhook

DEADLINE_SECONDS = 1.0

logger = logging.getLogger(__name__)


def answer(webhook: Webhook, review: Any, mode: str) -> dict[str, Any]:
    """The AdmissionReview to send back. Raises `allocator.InputError` unless `review` is a v1 review with a uid."""
    keys, snapshot = allocator.review_keys(review, mode), None
    try:
        ready = cache.of(webhook.cluster).ready(webhook)
        snapshot, result = ready.snapshot, _judge(webhook.cluster_id, ready, review, mode, keys)
    except Exception:
        logger.exception("The webhook of cluster %d could not judge a request.", webhook.cluster_id)
        deny = webhook.on_unknown == OnUnknown.DENY
        result = allocator.unchecked_review(review, mode, "Failed", "the portal failed; see its log", deny=deny)
    if result["record"]:
        decisions.record(webhook.cluster_id, snapshot, result["record"])
    return dict(result["response"])


def _judge(cluster: int, ready: cache.Ready, review: Any, mode: str, keys: list[str]) -> dict[str, Any]:
    seen = reviewed.recall(cluster, keys, ready.times)
    result = ready.admission.review(review, mode, seconds=DEADLINE_SECONDS, seen=seen)
    if result["remember"]:
        reviewed.keep(cluster, result["remember"])
        # A pod and its template may be reviewed at the same time. Each looks again, so one of them sees the other.
        if (again := reviewed.recall(cluster, keys, ready.times)) != seen:
            return ready.admission.review(review, mode, seconds=DEADLINE_SECONDS, seen=again)
    return result
