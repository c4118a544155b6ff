"""Finding things by name, and following one workload over a cluster's snapshots."""
