"""Reads the options of a call: the policies, the requester, and each stage's settings."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from allocator.kube import InputError, Problem, scoring
from allocator.kube.validation.names import dns_label
from allocator.pipeline.stage import Options
from allocator.pipeline.stages import STAGES
from allocator.policy import Policies, compile_policies, read_requester
from allocator.values.prose import did_you_mean

SETTINGS = (*(name for stage in STAGES for name in stage.settings), scoring.SETTING)


def read_options(
    policies: Policies = None,
    settings: object = None,
    requester: object = None,
    namespace: object = None,
    replace: object = False,
) -> Options:
    """Raises InputError with all that is wrong with any of them."""
    if settings is not None and not isinstance(settings, Mapping):
        raise InputError(Problem("", "settings", None, "must be a map of names to values"))
    given = settings or {}
    problems = [_unknown(str(name)) for name in given if name not in SETTINGS]

    def read(reader: Callable[[Any], Any], value: object) -> Any:
        try:
            return reader(value)
        except InputError as error:
            problems.extend(error.problems)
            return None

    compiled, identity = read(compile_policies, policies), read(read_requester, requester)
    typed = [read(stage.read_settings, given) for stage in STAGES]
    typed.append(read(scoring.read_strategy, given.get(scoring.SETTING)))
    if namespace is not None and (fault := dns_label(namespace) if isinstance(namespace, str) else "must be text"):
        problems.append(Problem("", "namespace", None, fault))
    if not isinstance(replace, bool):
        problems.append(Problem("", "replace", None, "must be true or false"))
    if problems:
        raise InputError(problems)
    by_type = {type(each): each for each in typed}
    return Options(given, compiled, identity, by_type, str(namespace) if namespace else None, bool(replace))


def with_settings(options: Options, settings: Mapping[str, object]) -> Options:
    if not settings:
        return options
    return read_options(
        options.policies, {**options.given, **settings}, options.requester, options.namespace, options.replace
    )


def _unknown(name: str) -> Problem:
    hint = did_you_mean(name, SETTINGS) or f"; there are {', '.join(SETTINGS)}"
    return Problem("", f"settings.{name[:100]}", None, f"there is no such setting{hint}")


def check_settings(settings: object, requester: object = None) -> None:
    """Raises InputError, with the path of each setting that is unknown or has a value it cannot have."""
    read_options(None, settings, requester)
