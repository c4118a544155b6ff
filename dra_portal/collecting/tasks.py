from dra_portal.celery import app
from dra_portal.collecting import beat, reading, retention, services
from dra_portal.jobs.execution import job_kind

job_kind(services.COLLECT)(reading.run_collection)


@app.task(name=beat.RETAIN)
def retain() -> None:
    retention.apply()
