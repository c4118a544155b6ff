def check_settings(settings: object) -> None:
    """Raises InputError."""
