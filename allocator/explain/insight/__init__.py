"""What a dashboard shows: hardware as a tree, answers laid over it, help with writing claims, and changes over time."""

from allocator.explain.insight.answers import node_answer, node_causes
from allocator.explain.insight.authoring import build_claim, try_selector, vocabulary
from allocator.explain.insight.differences import diff
from allocator.explain.insight.drawing import draw_topology
from allocator.explain.insight.fleet import fleet_map, list_classes, list_pools
from allocator.explain.insight.hardware import topology

__all__ = [
    "build_claim", "diff", "draw_topology", "fleet_map", "list_classes", "list_pools", "node_answer", "node_causes",
    "topology", "try_selector", "vocabulary",
]  # fmt: skip
