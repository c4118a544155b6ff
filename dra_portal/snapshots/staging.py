"""Uploads wait in the database for a worker. They may hold secrets, so deleting them has to leave no trace."""

from django.db import transaction

from dra_portal.common import storage
from dra_portal.jobs.models import State
from dra_portal.snapshots.models import Part, Upload


def discard(job_id: int) -> None:
    deleted, _ = Upload.objects.filter(snapshot__job=job_id).delete()
    if deleted:
        transaction.on_commit(storage.empty_write_ahead_log)


def clean_up(job_id: int, state: State, **_: object) -> None:
    discard(job_id)
    if state != State.SUCCEEDED:
        Part.objects.filter(snapshot__job=job_id).delete()
