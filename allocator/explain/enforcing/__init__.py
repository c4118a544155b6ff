"""Enforcing SchedulingPolicies in a live cluster: by a webhook, or by exported admission policies."""

from allocator.explain.enforcing.admission import Admission, admission_review, unchecked_review
from allocator.explain.enforcing.manifests import export_policies, webhook_configuration

__all__ = ["Admission", "admission_review", "export_policies", "unchecked_review", "webhook_configuration"]
