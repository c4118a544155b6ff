"""Help with writing claims and selectors against what a cluster really has."""

from allocator.explain.insight.authoring.census import vocabulary
from allocator.explain.insight.authoring.claims import build_claim
from allocator.explain.insight.authoring.workbench import try_selector

__all__ = ["build_claim", "try_selector", "vocabulary"]
