"""SchedulingPolicies as ValidatingAdmissionPolicies, which an API server enforces by itself."""
