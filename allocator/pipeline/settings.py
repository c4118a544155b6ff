"""What a question is asked under: the policies, the requester, and the settings of each stage."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from allocator import kueue, policy, provisioning
from allocator.kube import InputError, Problem
from allocator.kube.problems import did_you_mean
from allocator.policy.identity import Identity

SETTINGS = (*policy.SETTINGS, *kueue.SETTINGS, *provisioning.SETTINGS)
_Read = TypeVar("_Read")


@dataclass(frozen=True)
class Terms:
    """`given` are the settings as they were written."""

    given: Mapping[str, Any] = field(default_factory=dict)
    policies: policy.PolicySet = field(default_factory=lambda: policy.compile_policies(None))
    requester: Identity | None = None
    for_policy: policy.Settings = field(default_factory=policy.Settings)
    for_kueue: kueue.Settings = field(default_factory=kueue.Settings)
    for_provisioning: provisioning.Settings = field(default_factory=provisioning.Settings)

    @property
    def well_known(self) -> Collection[str]:
        """The node labels that the catalogue defines."""
        catalogue = self.for_provisioning.catalogue
        return catalogue.declared.keys() if catalogue else ()

    def overridden(self, settings: Mapping[str, Any]) -> Terms:
        return read_terms(self.policies, {**self.given, **settings}, self.requester) if settings else self


def read_terms(policies: policy.Policies = None, settings: object = None, requester: object = None) -> Terms:
    """Raises InputError with all that is wrong with any of them."""
    if settings is not None and not isinstance(settings, Mapping):
        raise InputError(Problem("", "settings", None, "must be a map of names to values"))
    given, plain = settings or {}, Terms()
    problems = [_unknown(str(name)) for name in given if name not in SETTINGS]

    def read(reader: Callable[[Any], _Read], value: object, default: _Read) -> _Read:
        try:
            return default if value is None else reader(value)
        except InputError as error:
            problems.extend(error.problems)
            return default

    terms = Terms(
        given,
        read(policy.compile_policies, policies, plain.policies),
        read(policy.read_requester, requester, None),
        read(policy.read_settings, settings, plain.for_policy),
        read(kueue.read_settings, settings, plain.for_kueue),
        read(provisioning.read_settings, settings, plain.for_provisioning),
    )
    if problems:
        raise InputError(problems)
    return terms


def _unknown(name: str) -> Problem:
    hint = did_you_mean(name, SETTINGS) or f"; there are {', '.join(SETTINGS)}"
    return Problem("", f"settings.{name[:100]}", None, f"there is no such setting{hint}")


def check_settings(settings: object) -> None:
    """Raises InputError, with the path of each setting that is unknown or has a value it cannot have."""
    read_terms(settings=settings)
