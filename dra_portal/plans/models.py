from django.db import models

from dra_portal.common.fields import PackedField
from dra_portal.jobs.models import Job
from dra_portal.snapshots.models import Snapshot, UsesConfig


class Kind(models.TextChoices):
    DEFRAGMENTATION = "defragmentation"
    CAPACITY = "capacity"
    DRAINS = "drains"
    UPGRADE = "upgrade"


class Plan(UsesConfig):
    """One plan: what was asked, of which snapshot, and the result."""

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="plans")
    job = models.OneToOneField(Job, models.PROTECT)
    kind = models.CharField(max_length=20, choices=Kind.choices)
    manifests = models.TextField(blank=True, help_text="As typed, with Secrets blanked. For its author and admins.")
    options = PackedField(default=dict, help_text="Keyword arguments of the kind's `allocator.plan_` function.")
    result = PackedField(null=True)
    summary = models.TextField(blank=True, help_text="That of the result, for lists.")

    class Meta:
        ordering = ("-id",)
