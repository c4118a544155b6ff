"""A workload's answer node by node."""

from allocator.explain.insight.answers.every_node import node_causes
from allocator.explain.insight.answers.one_node import node_answer

__all__ = ["node_answer", "node_causes"]
