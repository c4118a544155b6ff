"""The answer to a what-if or a diagnosis."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from allocator.explain.displaced import DisplacedPods
from allocator.explain.uncertain import uncertain_cause
from allocator.kube import Caveat, Problem, Uncertainty
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.road import VERDICTS
from allocator.values.prose import time_text


class Report:
    """The verdict is the worst among the errors, the workloads, the `displaced` pods and the `uncertainty`.

    That is about the question as a whole, as when the collector could not list the pods.
    """

    def __init__(
        self,
        cluster: Cluster,
        workloads: Sequence[dict[str, Any]] = (),
        caveats: Iterable[Caveat] = (),
        errors: Sequence[Problem] = (),
        *,
        uncertainty: Uncertainty | None = None,
        displaced: DisplacedPods | None = None,
        **sections: Any,
    ) -> None:
        verdicts = ["invalid"] if errors else [each["verdict"] for each in workloads]
        found = [each.to_dict() for each in caveats]
        if uncertainty:
            verdicts.append("unknown")
        if displaced:
            verdicts += displaced.verdicts
            found += (each.to_dict() for each in displaced.caveats)
            sections |= displaced.to_dict()
        found += (caveat for each in workloads for caveat in each["caveats"])
        self.verdict: str = min(verdicts, key=VERDICTS.index, default="schedulable")
        self._content = {
            "verdict": self.verdict,
            "cause": uncertain_cause([uncertainty]) if uncertainty else None,
            "collectedAt": time_text(cluster.collected_at) if cluster.collected_at else None,
            "kubernetes": cluster.kubernetes,
            "featureGates": cluster.feature_gates,
            "errors": [each.to_dict() for each in errors],
            "caveats": list({(each["code"], each["message"]): each for each in found}.values()),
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
