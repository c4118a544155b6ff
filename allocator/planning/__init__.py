"""Plans for a whole cluster: defragmentation, capacity, drains and upgrades."""
