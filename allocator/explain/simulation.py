"""Answering a what-if."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from allocator.devices.budget import Control, OutOfBudget
from allocator.explain.fixes.proposal import Key
from allocator.explain.fixes.trials import WhatIfQuestion
from allocator.explain.headroom import headroom as count_headroom
from allocator.explain.report import Report
from allocator.explain.workload import explain as explain_placing
from allocator.explain.workload import workload_dict
from allocator.kube import Caveat, InputError, Source
from allocator.pipeline.changes import read_changes
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.displaced import Displaced
from allocator.pipeline.editing import apply_changes
from allocator.pipeline.whatif import WhatIf
from allocator.pipeline.work import Work
from allocator.values.prose import plural

_MOST_DISPLACED = 200
_MOST_DISPLACED_EXPLAINED = 20


def run_whatif(
    base: Cluster,
    workload: Source,
    *,
    node: str | None,
    explain: bool,
    changes: object,
    headroom: bool,
    control: Control,
    notes: list[Caveat],
) -> Report:
    try:
        wanted = read_changes(changes)
        edited = apply_changes(base, wanted)
        whatif = WhatIf(edited, workload, node)
    except InputError as error:
        return Report(base, caveats=base.caveats, errors=error.problems)
    cluster, manifests, work = whatif.cluster, whatif.manifests, Work(control)
    if manifests.errors:
        return Report(cluster, caveats=whatif.caveats, errors=manifests.errors)
    sections = _displaced([*whatif.evictions(work)], whatif, work, explain) if wanted else {}
    # Every verdict comes first, so that explaining one workload cannot use up the time of the next.
    placings = list(whatif.placings(work))
    workloads = []
    fitting: list[Key] = []
    for done, placing in enumerate(placings):
        control.report(done, len(placings), f"Explaining {placing.subject.name}")
        key = placing.subject.key
        question = WhatIfQuestion(
            work, base, manifests.objects.raw, changes=wanted, edited=edited, node=node, subject=key, fitting=fitting
        )
        workloads.append(
            workload_dict(placing, cluster, explain_placing(placing, question) if explain else None, question)
        )
        if headroom:
            workloads[-1]["headroom"] = None
            with suppress(OutOfBudget):
                workloads[-1]["headroom"] = (
                    count_headroom(placing) if placing.placements and not placing.stuck else None
                )
        fitting += [] if placing.stuck else [key]
    if stranded := sections and sections["displacedCounts"]["notPlaced"]:
        message = f"{plural(stranded, 'running pod')} could not be placed again. The verdict leaves that out."
        notes = [*notes, Caveat("PodsDisplaced", message)]
    return Report(cluster, workloads, [*whatif.caveats, *notes], **sections)


def _displaced(evictions: Iterable[Displaced], whatif: WhatIf, work: Work, explain: bool) -> dict[str, Any]:
    """Those that cannot be placed again come first. Pods that keep running and would fit again are only counted."""
    names = whatif.cluster.table.names
    stuck: list[dict[str, Any]] = []
    moved: list[dict[str, Any]] = []
    checked = evicted = 0
    for pod, was_evicted, placing in (each for source in (evictions, whatif.restarts(work)) for each in source):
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
