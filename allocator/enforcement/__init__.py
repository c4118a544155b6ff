"""SchedulingPolicies in use: their impact on a cluster, the admission webhook, and the export."""
