"""The settings of the stage, which mirror the options of Karpenter's controller."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from allocator.kube import InputError, Problem
from allocator.provisioning.catalogue import Catalogue, catalogue_of
from allocator.values.prose import did_you_mean

_CHOICES = {
    "minValuesPolicy": ("Strict", "BestEffort"),
    "preferencePolicy": ("Respect", "Ignore"),
    "dra": ("refuse", "simulate"),
}
SETTINGS = ("minValuesPolicy", "preferencePolicy", "maxInstanceTypes", "dra", "catalogue")


@dataclass(frozen=True)
class Settings:
    """Karpenter's settings. With no `catalogue`, one is learned from the snapshot's nodes."""

    min_values_policy: str = "Strict"
    preference_policy: str = "Respect"
    max_instance_types: int = 600
    dra: str = "refuse"
    catalogue: Catalogue | None = None

    @property
    def strict(self) -> bool:
        return self.min_values_policy == "Strict"

    def to_dict(self) -> dict[str, Any]:
        """All but the catalogue."""
        values = self.min_values_policy, self.preference_policy, self.max_instance_types, self.dra
        return dict(zip(SETTINGS, values, strict=False))


def read_settings(mapping: Mapping[str, Any] | None) -> Settings:
    """Other names are passed over, and null means the default. Raises InputError with every fault."""
    given = Settings().to_dict() | {name: value for name, value in (mapping or {}).items() if value is not None}
    faults = {
        name: f"must be {' or '.join(choices)}{did_you_mean(str(given[name]), choices)}"
        for name, choices in _CHOICES.items()
        if given[name] not in choices
    }
    if type(given["maxInstanceTypes"]) is not int or given["maxInstanceTypes"] < 1:
        faults["maxInstanceTypes"] = "must be a whole number, at least 1"
    written, catalogue = given.get("catalogue", ""), None
    problems: tuple[Problem, ...] = ()
    if not isinstance(written, str | bytes | list | tuple):
        faults["catalogue"] = "must be a list of instance types, or its JSON or YAML text"
    elif written:
        try:
            catalogue = catalogue_of(written)
        except InputError as error:
            problems = tuple(each if each.object else _of_catalogue(each) for each in error.problems)
    if faults or problems:
        raise InputError((Problem("", f"settings.{name}", None, message) for name, message in faults.items()), problems)
    return Settings(
        given["minValuesPolicy"], given["preferencePolicy"], given["maxInstanceTypes"], given["dra"], catalogue
    )


def _of_catalogue(problem: Problem) -> Problem:
    return Problem("", "settings.catalogue", problem.line, problem.message)
