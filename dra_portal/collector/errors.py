class CollectError(Exception):
    """A failure to collect. Its text is for the user, and holds no credential."""


class NothingRead(CollectError):
    """The server gave no object of any kind."""
