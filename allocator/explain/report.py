"""The answer to a what-if or a diagnosis."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from allocator.kube import Caveat, Problem
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.road import VERDICTS


class Report:
    def __init__(
        self,
        cluster: Cluster,
        workloads: Sequence[dict[str, Any]] = (),
        caveats: Iterable[Caveat] = (),
        errors: Sequence[Problem] = (),
        **sections: object,
    ) -> None:
        verdicts = ["invalid"] if errors else [each["verdict"] for each in workloads]
        self.verdict: str = min(verdicts, key=VERDICTS.index, default="schedulable")
        own = (Caveat(**caveat) for each in workloads for caveat in each["caveats"])
        self._content = {
            "verdict": self.verdict,
            "kubernetes": cluster.kubernetes,
            "featureGates": cluster.feature_gates,
            "errors": [each.to_dict() for each in errors],
            "caveats": [each.to_dict() for each in dict.fromkeys((*caveats, *own))],
            "workloads": workloads,
            **sections,
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, which the caller is free to change."""
        plain: dict[str, Any] = _plain(self._content)
        return plain


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if type(item) is str else _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is str else _plain(item) for item in value]
    return value
