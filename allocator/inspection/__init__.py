"""What a cluster has: inventory, topology, queues and differences."""
