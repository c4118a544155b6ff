"""Answering a what-if."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from allocator.devices.budget import Control, OutOfBudget
from allocator.explain.fixes.proposal import Key
from allocator.explain.fixes.trials import WhatIfQuestion
from allocator.explain.headroom import headroom as count_headroom
from allocator.explain.new_nodes import device_failures
from allocator.explain.report import Report
from allocator.explain.story import deciding, with_stages
from allocator.explain.workload import explain as explain_placing
from allocator.explain.workload import explain_journey, workload_dict
from allocator.kube import Caveat, InputError, Source
from allocator.pipeline.changes import read_changes
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.displaced import Displaced
from allocator.pipeline.editing import apply_changes
from allocator.pipeline.road import Journey
from allocator.pipeline.settings import Terms
from allocator.pipeline.whatif import WhatIf
from allocator.pipeline.work import Work
from allocator.values.prose import plural

_FEW_WORKLOADS = 5
_MOST_DISPLACED = 200
_MOST_DISPLACED_EXPLAINED = 20


def run_whatif(
    base: Cluster,
    workload: Source,
    terms: Terms,
    *,
    node: str | None,
    explain: bool,
    changes: object,
    headroom: bool,
    control: Control,
) -> Report:
    work = Work(control)
    try:
        wanted = read_changes(changes)
        edited = apply_changes(base, wanted)
        whatif = WhatIf(work, edited, workload, node, terms)
        if whatif.manifests.errors:
            return Report(whatif.cluster, caveats=whatif.caveats, errors=whatif.manifests.errors)
        road = whatif.road
    except InputError as error:
        return Report(base, caveats=base.caveats, errors=error.problems)
    sections = _displaced([*whatif.evictions()], whatif, explain) if wanted else {}
    # Every verdict comes first, so that explaining one workload cannot use up the time of the next.
    journeys, launch = road.provide(list(whatif.journeys()), device_failures)
    written, workloads = whatif.manifests.written, []
    fitting: list[Key] = []
    reruns: dict[str, list[Journey]] = {}
    for done, journey in enumerate(journeys):
        key, placing = journey.admission.subject.key, journey.placing
        control.report(done, len(journeys), f"Explaining {placing.subject.name}")
        question = WhatIfQuestion(
            work,
            base,
            terms,
            written,
            changes=wanted,
            edited=edited,
            node=node,
            subject=key,
            fitting=fitting,
            under_settings=reruns,
        )
        # A workload that gets a new node needs no fix, and each re-run places all the workloads before it again.
        mend = journey.verdict != "provisionable" or len(journeys) <= _FEW_WORKLOADS
        explanation = explain_journey(journey, whatif.cluster, whatif.terms, question, mend) if explain else None
        answer = workload_dict(placing, whatif.cluster, explanation, question)
        if headroom:
            answer["headroom"] = None
            with suppress(OutOfBudget):
                answer["headroom"] = count_headroom(placing) if placing.placements and journey.fits else None
        workloads.append(with_stages(answer, journey))
        fitting += [key] * journey.fits
    if stranded := sections and sections["displacedCounts"]["notPlaced"]:
        message = f"{plural(stranded, 'running pod')} could not be placed again. The verdict leaves that out."
        whatif.caveats.append(Caveat("PodsDisplaced", message))
    sections |= deciding(workloads) | {"provisioning": launch}
    return Report(whatif.cluster, workloads, whatif.caveats, **sections)


def _displaced(evictions: Iterable[Displaced], whatif: WhatIf, explain: bool) -> dict[str, Any]:
    """Those that cannot be placed again come first. Pods that keep running and would fit again are only counted."""
    names = whatif.cluster.table.names
    stuck: list[dict[str, Any]] = []
    moved: list[dict[str, Any]] = []
    checked = evicted = 0
    for pod, was_evicted, placing in (each for source in (evictions, whatif.restarts()) for each in source):
        checked, evicted = checked + 1, evicted + was_evicted
        if not (placing.stuck or was_evicted):
            continue
        explained = explain and placing.stuck and len(stuck) < _MOST_DISPLACED_EXPLAINED
        whole = workload_dict(placing, whatif.cluster, explain_placing(placing, None) if explained else None)
        (stuck if placing.stuck else moved).append(
            {key: whole[key] for key in ("kind", "namespace", "name", "verdict", "summary", "cause")}
            | {
                "owners": [f"{owner.kind} {pod.namespace}/{owner.name}" for owner in pod.metadata.owner_references],
                "evicted": was_evicted,
                "from": pod.spec.node_name,
                "to": names[placing.placements[0].node] if placing.placements else None,
            }
        )
    counts = {"checked": checked, "evicted": evicted, "notPlaced": len(stuck)}
    return {"displaced": (stuck + moved)[:_MOST_DISPLACED], "displacedCounts": counts}
