"""A cluster's settings for policies, Kueue and Karpenter, and the version and gates that a user may set."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError

import allocator
from dra_portal.common.errors import refusals_as_invalid

KUEUE_CONFIGURATION = "kueueConfiguration"


def checked(kubernetes: str | None, feature_gates: dict[str, bool] | None) -> dict[str, Any]:
    """Keyword arguments for the engine. It is the judge of what is valid, and is asked before a job is made."""
    given = [("kubernetes", "kubernetes", kubernetes), ("featureGates", "feature_gates", feature_gates)]
    overrides: dict[str, Any] = {keyword: value for _, keyword, value in given if value}
    refused = {}
    for path, keyword, _ in given:
        if keyword in overrides:
            try:
                allocator.load_cluster([], **{keyword: overrides[keyword]})
            except allocator.InputError as error:
                refused[path] = [problem["message"] for problem in error.errors]
    if refused:
        raise ValidationError(refused)
    return overrides


def merged_settings(current: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """An unknown name stays even with None, so that it is refused."""
    merged = {**current, **values}
    return {name: value for name, value in merged.items() if value is not None or name not in allocator.SETTINGS}


def checked_settings(current: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` as they are to be kept, if they are valid on top of `current`. Raises ValidationError by path."""
    with refusals_as_invalid(by_setting):
        allocator.check_settings(merged_settings(current, values))
    whole = values.get(KUEUE_CONFIGURATION)
    return {**values, KUEUE_CONFIGURATION: _configuration_alone(whole)} if whole else dict(values)


def _configuration_alone(whole: Any) -> Any:
    """A release manifest has megabytes of other objects, and Secrets among them."""

    def holds_one(document: Any) -> bool:
        return "config.kueue.x-k8s.io/" in str(document)

    if isinstance(whole, list):
        return list(filter(holds_one, whole)) or whole
    if isinstance(whole, dict) and isinstance(whole.get("items"), list):
        return _configuration_alone(whole["items"])
    if not isinstance(whole, str):
        return whole
    documents = allocator.split_documents(allocator.blank_secrets(whole))
    return "---\n".join(list(filter(holds_one, documents)) or documents)


def by_setting(problem: allocator.Problem) -> allocator.Problem:
    """A problem with settings or a requester, under its whole path, such as `settings.dra`."""
    subject, path = problem.object, problem.path
    places = [f"line {problem.line}"] if problem.line else []
    if subject == KUEUE_CONFIGURATION:
        path = ".".join(filter(None, ["settings", subject, path]))
    elif subject:
        places, path = [subject, *filter(None, [path]), *places], "settings.catalogue"
    return allocator.Problem(
        "", path or "settings", None, ": ".join(filter(None, [", ".join(places), problem.message]))
    )
