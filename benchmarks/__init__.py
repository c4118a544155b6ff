"""The project's benchmark. Run it with `make bench`."""
