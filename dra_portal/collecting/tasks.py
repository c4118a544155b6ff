from dra_portal.celery import app
from dra_portal.collecting import beat, reading, retention, services
from dra_portal.jobs.execution import execute


@app.task(name=services.COLLECT)
def collect(job_id: int) -> None:
    execute(job_id, reading.run_collection)


@app.task(name=beat.RETAIN)
def retain() -> None:
    retention.apply()
