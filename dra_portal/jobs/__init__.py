"""Background work: the job row, its lease, and the worker process."""
