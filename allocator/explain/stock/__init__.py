"""What a cluster has: its devices, nodes and claims as rows, and totals that count nothing twice."""

from allocator.explain.stock.listings import list_claims, list_devices, list_nodes
from allocator.explain.stock.totals import inventory

__all__ = ["inventory", "list_claims", "list_devices", "list_nodes"]
