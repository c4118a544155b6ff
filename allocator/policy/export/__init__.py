"""SchedulingPolicies as ValidatingAdmissionPolicies, which an API server enforces by itself."""

from allocator.policy.export.plan import Export

__all__ = ["Export"]
