class CollectError(Exception):
    """Its text is for the user, and holds no credential."""
