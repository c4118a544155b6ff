"""Enforcing policies in a live cluster: the admission webhook and the export."""
