"""Clusters and their immutable snapshots."""
