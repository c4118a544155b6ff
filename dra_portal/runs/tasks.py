from typing import Any

from django.template.defaultfilters import pluralize

import allocator
from dra_portal.jobs.execution import Lease, job_kind
from dra_portal.runs import services
from dra_portal.runs.models import Run
from dra_portal.snapshots import cache, terms
from dra_portal.stages.metrics import count_node_claims


@job_kind(services.SIMULATE)
def answer(lease: Lease) -> None:
    run = Run.objects.select_related("snapshot").get(job=lease.job_id)
    lease.step("Loading the cluster")
    cluster = cache.cluster(run.snapshot, **run.overrides)
    options = run.options | terms.arguments(run, run.own_settings)
    lease.step("Placing the workload")
    if run.retries_stuck_workload:
        report = allocator.try_fix(
            cluster, *services.stuck_workload_and_fix(run), control=lease.control_for_the_rest(), **options
        ).to_dict()
    else:
        workload: allocator.Source = run.manifests.encode() if run.manifests.strip() else []
        report = allocator.simulate(cluster, workload, control=lease.control_for_the_rest(), **options).to_dict()
    # A report in which nothing was judged says "schedulable", which in a list would read as a pass.
    judged = (
        report["workloads"] or report["verdict"] != "schedulable" or report.get("displacedCounts", {}).get("checked")
    )
    verdict = report["verdict"] if judged else ""
    with lease.finishing():
        count_node_claims(report)
        Run.objects.filter(pk=run.pk).update(
            report=report, verdict=verdict, title=_title(report) + (", with a fix" if run.origin else "")
        )


def _title(report: dict[str, Any]) -> str:
    names = [f"{each['kind']} {each['namespace']}/{each['name']}" for each in report["workloads"]]
    title = names[0] if names else "Refused input" if report["errors"] else "Changes to the cluster"
    title = "".join(filter(str.isprintable, title))[:180] + (f" and {len(names) - 1} more" if names[1:] else "")
    stranded = report.get("displacedCounts", {}).get("notPlaced")
    return f"{title}; {stranded} running pod{pluralize(stranded)} could not be placed again" if stranded else title
