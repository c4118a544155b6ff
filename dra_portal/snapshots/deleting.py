"""Deleting uploads, which may hold secrets and must leave no trace, and things with their jobs."""

from collections.abc import Iterable, Iterator

from django.db import models, transaction
from django.db.models import Q, QuerySet

from dra_portal.common import storage
from dra_portal.jobs import services as jobs
from dra_portal.jobs.models import UNFINISHED, Job, State
from dra_portal.snapshots import parts, terms
from dra_portal.snapshots.models import Cluster, Part, Snapshot, Upload

BATCH = 500


def discard(job_id: int) -> None:
    deleted, _ = Upload.objects.filter(snapshot__job=job_id).delete()
    if deleted:
        transaction.on_commit(storage.empty_write_ahead_log)


def clean_up(job_id: int, state: State, **_: object) -> None:
    discard(job_id)
    if state != State.SUCCEEDED:
        Part.objects.filter(snapshot__job=job_id).delete()


@transaction.atomic
def delete(doomed: QuerySet) -> None:
    """An unfinished job is cancelled. Its row stays for whoever is waiting on it, until retention next runs."""
    if doomed.model is Snapshot:
        pks = list(doomed.values_list("pk", flat=True))
        doomed = Snapshot.with_copies.filter(Q(pk__in=pks) | Q(original__in=pks))
    ids = list(_job_ids(doomed))
    finished = []
    for batch in batches(ids):
        unfinished = set(Job.objects.filter(pk__in=batch, state__in=UNFINISHED).values_list("pk", flat=True))
        finished += [each for each in batch if each not in unfinished]
        for each in unfinished:
            jobs.end(each, State.CANCELLED)
    if doomed.model is Snapshot:
        parts.release(doomed)
    doomed.delete()
    terms.drop_unused()
    for batch in batches(finished):
        Job.objects.filter(pk__in=batch).delete()


def batches(ids: Iterable[int]) -> Iterator[list[int]]:
    listed = list(ids)
    return (listed[start : start + BATCH] for start in range(0, len(listed), BATCH))


def _job_ids(doomed: QuerySet) -> Iterator[int]:
    """Those of the objects and of what goes with them, which may belong to apps that this one cannot import."""
    if doomed.model is Cluster:
        yield from _job_ids(Snapshot.with_copies.filter(cluster__in=doomed))
    else:
        yield from doomed.values_list("job", flat=True)
    for relation in doomed.model._meta.related_objects:
        model = relation.related_model
        has_job = any(field.name == "job" and field.one_to_one for field in model._meta.fields)
        if has_job and relation.on_delete is models.CASCADE and model is not Snapshot:
            yield from model._default_manager.filter(**{f"{relation.field.name}__in": doomed}).values_list(
                "job", flat=True
            )
