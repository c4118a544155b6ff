"""The settings of all stages."""

from __future__ import annotations

from allocator.policy import read_settings


def check_settings(settings: object) -> None:
    """Raises InputError, with the path of each setting that has a value it cannot have."""
    read_settings(settings)
