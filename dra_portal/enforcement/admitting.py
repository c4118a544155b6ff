"""Answering a cluster's API server."""

import logging
from datetime import timedelta
from typing import Any

from django.utils import timezone

import allocator
from dra_portal.enforcement import decisions, standby
from dra_portal.enforcement.models import OnUnknown, Outcome, Step, Webhook

DEADLINE_SECONDS = 1.0
# The longest that an API server lets a webhook take, and so about the longest between a pod's two reviews.
_BETWEEN_STEPS = timedelta(seconds=30)

logger = logging.getLogger(__name__)


def answer(webhook: Webhook, review: Any, mode: str) -> dict[str, Any]:
    """The AdmissionReview to send back. Raises `allocator.InputError` unless `review` is a v1 review with a uid."""
    snapshot = None
    result = allocator.unchecked_review(review, mode, "Loading", "the portal is still loading the cluster's snapshot")
    if result["record"] is None:
        return dict(result["response"])
    held = standby.of(webhook.cluster)
    try:
        if ready := held.ready(webhook):
            snapshot, result = ready.snapshot, ready.admission.review(review, mode, seconds=DEADLINE_SECONDS)
        if result["record"]["lacksDefaults"] and _left_unfilled(webhook, held):
            why = "it lacks defaults that the portal was not ready to fill in"
            result = allocator.unchecked_review(review, mode, "Unfilled", why)
    except Exception:
        logger.exception("The webhook of cluster %d could not judge a pod.", webhook.cluster_id)
        deny = webhook.on_unknown == OnUnknown.DENY
        result = allocator.unchecked_review(review, mode, "Failed", "the portal failed; see its log", deny=deny)
    if (mode, result["record"]["reason"]) == (Step.MUTATE, "Loading"):
        held.unfilled_at = timezone.now()
    decisions.record(webhook.cluster_id, snapshot, result["record"])
    return dict(result["response"])


def _left_unfilled(webhook: Webhook, held: standby.Standby) -> bool:
    """Whether this process or another has just passed a pod on for want of a snapshot. That is not the pod's fault."""
    since = timezone.now() - _BETWEEN_STEPS
    if held.unfilled_at and held.unfilled_at > since:
        return True
    recent = decisions.of_cluster(webhook.cluster).filter(at__gt=since)
    return recent.filter(mode=Step.MUTATE, decision=Outcome.UNCHECKED, reason="Loading").exists()
