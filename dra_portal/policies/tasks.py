import allocator
from dra_portal.celery import app
from dra_portal.jobs.execution import Lease, execute
from dra_portal.policies import impact
from dra_portal.policies.models import Impact
from dra_portal.snapshots import cache


@app.task(name=impact.IMPACT)
def policy_impact(job_id: int) -> None:
    execute(job_id, measure)


def measure(lease: Lease) -> None:
    asked = Impact.objects.select_related("snapshot").get(job=lease.job_id)
    lease.step("Loading the cluster")
    cluster, objects = cache.cluster(asked.snapshot), impact.stored_objects(asked.snapshot_id)
    lease.step("Running the policies against every pod")
    options = {"before": asked.inputs["before"], "settings": asked.inputs["settings"], "control": lease.control()}
    result = allocator.policy_impact(cluster, objects, asked.inputs["policies"], **options)
    summary = {"text": result["summary"]} | {key: result[key] for key in ("pods", "counts", "matches", "mayMatch")}
    with lease.finishing():
        Impact.objects.filter(pk=asked.pk).update(result=result, summary=summary)
