"""Scheduled collection, and how long snapshots are kept."""
