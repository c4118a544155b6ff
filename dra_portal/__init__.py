"""The web portal, REST API and command line around the `allocator` engine."""
