"""SchedulingPolicies: editing, revisions, impact and audits."""
