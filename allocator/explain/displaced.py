"""The part of a report about running pods that the changes disturb: the outcome for each, and the reason."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from allocator.explain.story import no_launch
from allocator.explain.uncertain import uncertain_cause
from allocator.explain.wording.phrases import lower, sentences
from allocator.explain.workload import explain as explain_placing
from allocator.explain.workload import workload_dict
from allocator.kube import Caveat, Uncertainty
from allocator.pipeline.certainty import missing_kinds, refusal_uncertainty, uncertainties_of
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.displaced import Displaced
from allocator.pipeline.launching import Launch
from allocator.pipeline.placing import Placing
from allocator.pipeline.whatif import WhatIf
from allocator.values.prose import plural

Row = dict[str, Any]
OUTCOMES = {
    "lost": "unschedulable",
    "blocked": "unschedulable",
    "stranded": "unschedulable",
    "unknown": "unknown",
    "stopped": "schedulable",
    "provisioned": "provisionable",
    "moved": "schedulable",
}
"""Worst first, each with the best verdict that a report with such a pod can have."""
_MOST_ROWS = 200
_MOST_EXPLAINED = 20


@dataclass(frozen=True)
class DisplacedPods:
    """`checked` also counts the pods that keep running and would fit again, which have no row."""

    rows: list[Row]
    checked: int
    caveats: list[Caveat]

    @property
    def verdicts(self) -> set[str]:
        return {OUTCOMES[row["outcome"]] for row in self.rows}

    def to_dict(self) -> Row:
        outcomes = Counter(row["outcome"] for row in self.rows)
        counts = {
            "checked": self.checked,
            "evicted": sum(row["evicted"] for row in self.rows),
            "notPlaced": outcomes["stranded"] + outcomes["lost"],
            "outcomes": {outcome: outcomes[outcome] for outcome in OUTCOMES},
        }
        return {"displaced": self.rows[:_MOST_ROWS], "displacedCounts": counts}


def displaced_pods(whatif: WhatIf, launch: Launch, explain: bool) -> DisplacedPods:
    """`launch` is Karpenter's answer for the evicted pods and the workloads together."""
    rows, checked, explained = [], 0, 0
    for each in _every_pod(whatif):
        checked += 1
        stuck = bool(each.placing and each.placing.stuck)
        explained += stuck
        row = _row(each, whatif.cluster, launch, explain and stuck and explained <= _MOST_EXPLAINED)
        if each.evicted or row["outcome"] != "moved":
            rows.append(row)
    rows.sort(key=lambda row: list(OUTCOMES).index(row["outcome"]))
    caveats = list(whatif.evictions.caveats)
    if harmed := sum(OUTCOMES[row["outcome"]] == "unschedulable" for row in rows):
        caveats.append(Caveat("PodsDisplaced", f"The changes leave {plural(harmed, 'pod')} stranded, lost or blocked."))
    return DisplacedPods(rows, checked, caveats)


def unseen_pods(cluster: Cluster) -> Uncertainty | None:
    """The uncertainty of a list of displaced pods, if the collector did not get what is needed to find them."""
    return missing_kinds(cluster, ("Pod", "ResourceClaim"))


def _every_pod(whatif: WhatIf) -> Iterator[Displaced]:
    yield from whatif.evictions.displaced
    yield from whatif.restarts()


def _row(displaced: Displaced, cluster: Cluster, launch: Launch, explain: bool) -> Row:
    pod, placing = displaced.pod, displaced.placing
    row: Row = {
        "kind": "Pod",
        "namespace": pod.namespace,
        "name": pod.name,
        "owners": [f"{owner.kind} {pod.namespace}/{owner.name}" for owner in pod.metadata.owner_references],
        "evicted": displaced.evicted,
        "from": pod.spec.node_name,
        "to": cluster.table.names[placing.placements[0].node] if placing and placing.placements else None,
    }
    if placing is None:
        assert displaced.ending
        ending = displaced.ending
        return row | {"outcome": ending, "verdict": OUTCOMES[ending], "summary": displaced.reason, "cause": None}
    if not (displaced.evicted or placing.stuck) and row["to"] == row["from"]:
        return row | {"outcome": "moved"}
    return row | _placed_again(placing, cluster, launch if displaced.evicted else None, explain)


def _placed_again(placing: Placing, cluster: Cluster, launch: Launch | None, explain: bool) -> Row:
    answer = workload_dict(placing, cluster, explain_placing(placing, None) if explain else None)
    verdict, summary = answer["verdict"], answer["summary"]
    if placing.stuck and not placing.nodes:
        summary = "No node remains that it could go to."
    if launch and verdict == "unschedulable":
        provisioning = launch.of(placing.subject.key)
        verdict = {"provisioned": "provisionable", "unknown": "unknown"}.get(provisioning["outcome"], verdict)
        summary = provisioning["summary"] if verdict == "provisionable" else sentences(summary, no_launch(provisioning))
    outcome = {"schedulable": "moved", "provisionable": "provisioned", "unknown": "unknown"}.get(verdict, "stranded")
    if outcome in ("moved", "provisioned"):
        # The new pod is part of the what-if, where binding conditions are taken to be met.
        reasons = [each for each in uncertainties_of(placing) if each.code != "BindingConditions"]
    else:
        reasons = list(filter(None, [refusal_uncertainty(placing, cluster)]))
    if not reasons:
        return {"outcome": outcome, "verdict": verdict, "summary": summary, "cause": answer["cause"]}
    cause = uncertain_cause(reasons, verdict)
    summary = f"{cause['message']} Apart from that, {lower(summary)}"
    return {"outcome": "unknown", "verdict": "unknown", "summary": summary, "cause": cause}
