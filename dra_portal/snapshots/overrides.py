"""The version and feature gates that a user may set on an import or a what-if."""

from typing import Any

from django.core.exceptions import ValidationError

import allocator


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
