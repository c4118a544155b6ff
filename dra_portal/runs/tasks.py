from typing import Any

from django.template.defaultfilters import pluralize

import allocator
from dra_portal.diagnoses.services import present_arguments
from dra_portal.jobs.execution import Lease, job_kind
from dra_portal.runs import services
from dra_portal.runs.models import Run
from dra_portal.snapshots import cache, tenants, terms
from dra_portal.snapshots.models import Snapshot
from dra_portal.stages.metrics import count_node_claims


@job_kind(services.SIMULATE)
def answer(lease: Lease) -> None:
    run = Run.objects.select_related("snapshot").get(job=lease.job_id)
    lease.step("Loading the cluster")
    report = _report(lease, run, run.snapshot, terms.arguments(run, run.own_settings))
    if run.snapshot.original:
        report = _for_the_tenant(lease, run, run.snapshot.original, report)
    # A report in which nothing was judged says "schedulable", which in a list would read as a pass.
    judged = (
        report["workloads"] or report["verdict"] != "schedulable" or report.get("displacedCounts", {}).get("checked")
    )
    verdict = report["verdict"] if judged else ""
    with lease.finishing():
        count_node_claims(report)
        Run.objects.filter(pk=run.pk).update(
            report=report, verdict=verdict, title=_title(report, run.options) + (", with a fix" if run.origin else "")
        )


def _report(lease: Lease, run: Run, snapshot: Snapshot, under: dict[str, Any], **more: Any) -> dict[str, Any]:
    cluster, options = cache.cluster(snapshot, **run.overrides), run.options | under
    lease.step("Placing the workload")
    options["control"] = lease.control_for_the_rest()
    if run.retries_stuck_workload:
        return allocator.try_fix(cluster, *services.stuck_workload_and_fix(run), **options).to_dict()
    workload: allocator.Source = run.manifests.encode() if run.manifests.strip() else []
    return allocator.simulate(cluster, workload, **options, **more).to_dict()


def _for_the_tenant(lease: Lease, run: Run, original: Snapshot, report: dict[str, Any]) -> dict[str, Any]:
    """A pseudonym can change an answer, as for an affinity to a neighbour's pods, so the verdicts are checked."""
    own = run.snapshot.namespaces
    report.pop("backlog", None)  # it is about every namespace
    if others := sorted({each["namespace"] for each in report["workloads"]} - set(own)):
        raise allocator.InputError(f"The namespace {others[0]} is not yours. Yours are {', '.join(own)}.")
    if report["workloads"]:
        under = present_arguments(original.cluster)
        under["settings"] = {
            name: value for name, value in (under["settings"] | run.own_settings).items() if value is not None
        }
        workloads = tenants.checked(
            report["workloads"], _report(lease, run, original, under, explain=False)["workloads"]
        )
        verdicts = [report["verdict"], *(each["verdict"] for each in workloads)]
        if [each["verdict"] for each in report["workloads"]] != verdicts[1:]:
            report = report | {"verdict": min(verdicts[1:], key=allocator.VERDICTS.index)}
        report = report | {"workloads": workloads}
    return tenants.readable(run.snapshot, report)


def _title(report: dict[str, Any], options: dict[str, Any]) -> str:
    names = [f"{each['kind']} {each['namespace']}/{each['name']}" for each in report["workloads"]]
    title = names[0] if names else "Refused input" if report["errors"] else "Changes to the cluster"
    title = title[:120] + (f" and {len(names) - 1} more" if names[1:] else "")
    if nodes := _nodes_named(options):
        title += f" ({', '.join(nodes)[:80]})"
    title = "".join(filter(str.isprintable, title))
    stranded = report.get("displacedCounts", {}).get("notPlaced")
    return f"{title}; {stranded} running pod{pluralize(stranded)} could not be placed again" if stranded else title


def _nodes_named(options: dict[str, Any]) -> list[str]:
    """By the what-if itself and by its changes, so that a search for a node finds it."""
    asked = [each for each in (options, *(options.get("changes") or ())) if isinstance(each, dict)]
    named = [each.get("node") or each.get("like") for each in asked]
    return list(dict.fromkeys(each for each in named if each and isinstance(each, str)))
