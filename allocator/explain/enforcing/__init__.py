"""Enforcing SchedulingPolicies in a live cluster: by a webhook, or by exported admission policies."""

from allocator.explain.enforcing.admission import Admission, admission_review, unchecked_review
from allocator.explain.enforcing.manifests import export_policies, webhook_configuration
from allocator.explain.enforcing.seen import Seen, review_keys

__all__ = [
    "Admission",
    "Seen",
    "admission_review",
    "export_policies",
    "review_keys",
    "unchecked_review",
    "webhook_configuration",
]
