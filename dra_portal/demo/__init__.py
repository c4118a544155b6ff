"""A generated cluster to look at before uploading a real one."""
