"""SchedulingPolicies: reading them, and checking pods against them."""

from allocator.policy.decision import Decision
from allocator.policy.evaluator import Evaluator
from allocator.policy.identity import Identity, read_requester
from allocator.policy.model import Policy
from allocator.policy.reading.resource import faults
from allocator.policy.sets import Policies, PolicySet, compile_policies, merge_policies, narrow_policy
from allocator.policy.settings import SETTINGS, Settings, read_settings

__all__ = [
    "SETTINGS", "Decision", "Evaluator", "Identity", "Policies", "Policy", "PolicySet", "Settings", "compile_policies",
    "faults", "merge_policies", "narrow_policy", "read_requester", "read_settings",
]  # fmt: skip
