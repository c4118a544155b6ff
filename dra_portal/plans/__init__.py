"""Plans for a whole cluster, as jobs."""
