"""A topology as SVG."""

from allocator.explain.insight.drawing.picture import draw_topology

__all__ = ["draw_topology"]
