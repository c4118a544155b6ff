from typing import Any

from django.db import models

from dra_portal.common.fields import PackedField
from dra_portal.jobs.models import Job
from dra_portal.snapshots.models import Snapshot, UsesConfig


class Run(UsesConfig):
    """One what-if: what was asked, of which snapshot, and the answer."""

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="runs")
    job = models.OneToOneField(Job, models.PROTECT)
    manifests = models.TextField(blank=True, help_text="As typed, with Secrets blanked. For its author and admins.")
    overrides = PackedField(default=dict, help_text="`kubernetes` and `feature_gates`, where the author set them.")
    options = PackedField(default=dict, help_text="Keyword arguments of `allocator.simulate`.")
    origin = PackedField(null=True, help_text="The fix that this run tries, and the answer that offered it.")
    report = PackedField(null=True)
    verdict = models.CharField(max_length=20, blank=True)
    title = models.CharField(max_length=300, blank=True, help_text="What the report is about, for lists.")

    class Meta:
        ordering = ("-id",)

    @property
    def own_settings(self) -> dict[str, Any]:
        """They go over the cluster's."""
        return dict(self.options.get("settings") or {})

    @property
    def retries_stuck_workload(self) -> bool:
        """Such a run has no manifests: its workload is in the snapshot."""
        return bool(self.origin) and self.origin["run"] is None
