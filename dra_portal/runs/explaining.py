"""One workload's explanation, whether it is in a snapshot or in a run, and its answer on any one node."""

import time
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError

import allocator
from dra_portal.accounts.models import User
from dra_portal.common.errors import Conflict, refusals_as_invalid
from dra_portal.runs import services
from dra_portal.runs.models import Run
from dra_portal.snapshots import cache, stuck, tenants, terms
from dra_portal.snapshots import services as snapshots
from dra_portal.snapshots.models import Snapshot

NODE_SECONDS = 3.0


@dataclass(frozen=True)
class Explained:
    """Workload `index` of a report. A report of errors, or of changes alone, has none."""

    snapshot: Snapshot
    report: dict[str, Any]
    index: int = 0
    run: Run | None = None

    @property
    def workload(self) -> dict[str, Any] | None:
        return self.report["workloads"][self.index] if self.report["workloads"] else None

    @property
    def stages(self) -> list[dict[str, str]]:
        return allocator.stages(self.report, self.workload) if self.workload or self.report["errors"] else []

    @property
    def stages_with_a_part(self) -> list[dict[str, str]]:
        """Reading and validating have one only where they fail."""
        idle = [("read", "passed"), ("validate", "passed")]
        return [
            each for each in self.stages if each["state"] != "skipped" and (each["stage"], each["state"]) not in idle
        ]

    @property
    def reaches_nodes(self) -> bool:
        return self.workload is not None and stuck.reaches_nodes(self.workload)

    @property
    def terms(self) -> dict[str, Any]:
        return terms.described(self.run, self.run.own_settings) if self.run else terms.described(self.snapshot)

    @property
    def nearest_node(self) -> str | None:
        """The node that a workload is placed on. For a stuck one, the node that its cause names, else the nearest."""
        workload = self.workload
        if workload is None or workload.get("running") is False:
            return None
        placed = [each["node"] for each in workload["placements"][:1]]
        named = workload["cause"] and workload["cause"]["facts"].get("node")
        nearest = [named] if named else [each["nearest"] for each in workload["nodeGroups"][:1]]
        return next(iter(nearest + placed if workload["schedulerMessage"] else placed + nearest), None)

    def on_node(self, node: str) -> dict[str, Any]:
        """Raises Conflict where a short deadline is not enough to arrive at the report's own answer again."""
        workload, run = self.workload, self.run
        if workload is None:
            raise ValidationError({"node": "There is no workload to ask about."})
        if run and run.options.get("separately") and self.index:
            raise Conflict("This what-if judged each workload on its own. Run this one alone to see it on a node.")
        reference = f"{workload['namespace']}/{workload['name']}"
        question: dict[str, Any] = {"pod" if workload["kind"] == "Pod" else "claim": reference}
        under = terms.arguments(run, run.own_settings) if run else terms.arguments(self.snapshot)
        with cache.engine(self.snapshot, **(run.overrides if run else {})) as cluster, refusals_as_invalid():
            if run and run.retries_stuck_workload:
                cluster = allocator.with_fix(cluster, *services.stuck_workload_and_fix(run), settings=under["settings"])
            elif run:
                question = {"workload": run.manifests.encode(), "index": self.index}
                question |= {"within": run.options.get("node"), "replace": run.options.get("replace", False)}
                question |= {name: run.options.get(name) for name in ("changes", "requester", "namespace")}
            allocator.check_settings(under["settings"])  # a large catalogue is read once, and not against the clock
            deadline = time.monotonic() + NODE_SECONDS
            answer = allocator.node_answer(
                cluster, node, control=allocator.Control(seconds=NODE_SECONDS), **question, **under
            )
        expected = (workload["verdict"], stuck.verdict_on_nodes(workload), "running", "unknown")
        if time.monotonic() > deadline or answer["workload"]["verdict"] not in expected:
            raise Conflict("This takes too long to calculate here. Run a what-if that is limited to this node.")
        return tenants.readable(self.snapshot, answer)


def of_snapshot(snapshot: Snapshot, kind: str, namespace: str, name: str) -> Explained:
    workload = snapshots.explanation(snapshot, kind, namespace, name)
    return Explained(snapshot, snapshots.report_of(snapshot, workload))


def of_run(user: User, run: Run, index: int | str | None = None) -> Explained:
    """Without an index: the workload that the run's fix is for, or else the first with the worst verdict."""
    report = services.report_for(user, run)
    if report is None:
        raise Conflict(f"Run {run.pk} has no answer: its state is {run.job.state}.")
    verdicts = [each["verdict"] for each in report["workloads"]]
    if index is None and run.origin and not run.retries_stuck_workload and run.origin["workload"] < len(verdicts):
        index = run.origin["workload"]
    if index is None:
        index = verdicts.index(min(verdicts, key=allocator.VERDICTS.index)) if verdicts else 0
    elif str(index) not in map(str, range(len(verdicts))):
        raise ValidationError({"workload": f"The run has {len(verdicts)} workloads, counted from 0."})
    return Explained(run.snapshot, report, int(index), run)


def before(user: User, run: Run) -> Explained | None:
    """The answer that offered the fix which a run tries."""
    if not run.origin:
        return None
    if run.retries_stuck_workload:
        return of_snapshot(run.snapshot, **run.origin["workload"])
    return of_run(user, services.visible_runs(user).get(pk=run.origin["run"]), run.origin["workload"])
