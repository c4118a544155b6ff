"""A node's hardware as a tree."""

from allocator.explain.insight.hardware.tree import topology, topology_in

__all__ = ["topology", "topology_in"]
