"""Collecting snapshots on a schedule, and letting old ones go."""
