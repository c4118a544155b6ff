"""Questions about SchedulingPolicies: what they say, what they make of a pod, and what they would do to a cluster."""

from allocator.explain.policies.impact import policy_impact
from allocator.explain.policies.listing import read_policies, review_policies
from allocator.explain.policies.trying import render_policy, try_pod

__all__ = ["policy_impact", "read_policies", "render_policy", "review_policies", "try_pod"]
