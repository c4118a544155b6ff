from datetime import timedelta
from functools import cached_property

from django.conf import settings
from django.db import models
from django.utils import timezone

from dra_portal.common.fields import PackedField
from dra_portal.jobs.models import UNFINISHED, Job
from dra_portal.snapshots.models import Cluster, Snapshot

GRACE_SECONDS = 300
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


class Collection(models.Model):
    """One reading of a live cluster."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="collections")
    job = models.OneToOneField(Job, models.PROTECT)
    snapshot = models.ForeignKey(Snapshot, models.SET_NULL, null=True, related_name="collections")
    unchanged = models.BooleanField(default=False, help_text="The snapshot is one that was there already.")
    absent = PackedField(default=list, help_text="Kinds that the cluster does not serve.")
    gaps = PackedField(default=list, help_text="Sentences about kinds that were forbidden or could not be read.")

    class Meta:
        ordering = ("-id",)


class Schedule(models.Model):
    """The mark of a cluster that the operator's file names. How to reach it is only ever read from that file."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="schedule")
    seconds = models.PositiveIntegerField()
    due_at = models.DateTimeField()
    stopped_by = models.TextField(blank=True, help_text="What is wrong with the file.")

    @cached_property
    def under_way(self) -> Collection | None:
        return self.cluster.collections.filter(job__state__in=UNFINISHED).select_related("job").first()

    @property
    def last(self) -> Collection | None:
        return self.cluster.collections.exclude(job__state__in=UNFINISHED).select_related("job").first()

    @property
    def overdue(self) -> bool:
        grace = timedelta(seconds=GRACE_SECONDS + settings.BEAT_SECONDS)
        return not self.under_way and self.due_at + grace < timezone.now()

    @property
    def period(self) -> str:
        unit, size = next(each for each in _UNITS if self.seconds % each[1] == 0)
        return unit if self.seconds == size else f"{self.seconds // size} {unit}s"
