"""Device allocation: what each node sees, what is held, and the search for a pod's devices."""
