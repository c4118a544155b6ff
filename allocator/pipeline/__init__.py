"""Runs the stages in order: the cluster as changed, then each workload through the node filters and the devices."""
