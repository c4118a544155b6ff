from dra_portal.celery import app
from dra_portal.jobs.execution import execute
from dra_portal.snapshots import importing, services


@app.task(name=services.IMPORT)
def import_snapshot(job_id: int) -> None:
    execute(job_id, importing.import_snapshot)
