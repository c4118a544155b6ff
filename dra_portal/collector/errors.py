class CollectError(Exception):
    """A failure to collect. Its text is for the user, and holds no credential."""
