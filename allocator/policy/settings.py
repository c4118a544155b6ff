"""The installation's settings for policies."""

from collections.abc import Mapping
from dataclasses import dataclass

from allocator.kube import InputError, Problem
from allocator.values.prose import did_you_mean

SETTINGS = {"noMatchAction": ("allow", "deny"), "onUnknown": ("deny", "skip")}


@dataclass(frozen=True)
class Settings:
    no_match_action: str = "allow"
    on_unknown: str = "deny"


def read_settings(settings: object) -> Settings:
    """Names that are not in SETTINGS belong to other stages, and are passed over. Raises InputError."""
    if settings is None:
        return Settings()
    if not isinstance(settings, Mapping):
        raise InputError(Problem("", "settings", None, "must be a map of names to values"))
    problems = [
        Problem("", f"settings.{name}", None, f"must be {' or '.join(choices)}{did_you_mean(str(value), choices)}")
        for name, choices in SETTINGS.items()
        if (value := settings.get(name)) is not None and value not in choices
    ]
    if problems:
        raise InputError(problems)
    return Settings(*(settings.get(name) or choices[0] for name, choices in SETTINGS.items()))
