"""Questions about SchedulingPolicies: what they say, what they make of a pod, and what they would do to a cluster."""

from allocator.explain.policies.listing import read_policies, review_policies

__all__ = ["read_policies", "review_policies"]
