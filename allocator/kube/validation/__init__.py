"""The API server's rules for new objects, applied to objects whose fields have the right types."""
