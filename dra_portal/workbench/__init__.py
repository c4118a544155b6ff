"""Trying things out: explanations drawn on a node, the claim builder and the CEL workbench."""
