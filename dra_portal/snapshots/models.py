from django.db import models
from django.utils import timezone

from dra_portal.accounts.models import User
from dra_portal.common.fields import PackedField
from dra_portal.jobs.models import Job, State


class Cluster(models.Model):
    name = models.CharField(max_length=100, unique=True)
    description = models.CharField(max_length=300, blank=True)
    members = models.ManyToManyField(User, related_name="clusters", blank=True)
    settings = PackedField(default=dict, blank=True, editable=False, help_text="The engine's `settings`.")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name


class Document(models.Model):
    """A cluster's settings, catalogue or policies at some time, as compressed JSON. It never changes."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="documents")
    digest = models.CharField(max_length=64)
    data = models.BinaryField()
    used_at = models.DateTimeField(default=timezone.now, help_text="Roughly when it was last handed out.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=("digest", "cluster"), name="one_document_of_a_digest"),)


class UnderTerms(models.Model):
    """What holds an answer of the engine's. `terms` writes and reads these; null is that there were none."""

    settings_used = models.ForeignKey(Document, models.RESTRICT, null=True, related_name="+")
    catalogue_used = models.ForeignKey(Document, models.RESTRICT, null=True, related_name="+")
    policies_used = models.ForeignKey(Document, models.RESTRICT, null=True, related_name="+")

    class Meta:
        abstract = True


class Snapshot(UnderTerms):
    """One dump of a cluster. Its contents never change once its job has ended."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="snapshots")
    job = models.OneToOneField(Job, models.PROTECT)
    created_at = models.DateTimeField(auto_now_add=True)
    overrides = PackedField(default=dict, help_text="`kubernetes` and `feature_gates`, where the uploader set them.")
    summary = PackedField(null=True, help_text="Version, gates, counts and caveats; written by the import.")
    pinned = models.BooleanField(default=False, help_text="Retention keeps it.")
    identity = models.CharField(max_length=64, blank=True, help_text="A digest, if the collector made the dump.")
    last_seen_at = models.DateTimeField(null=True, help_text="When a later collection last found it unchanged.")

    class Meta:
        ordering = ("-id",)

    def superseded_by(self) -> int | None:
        """The id of the cluster's newest snapshot, if that is a later one."""
        later = Snapshot.objects.filter(cluster=self.cluster_id, pk__gt=self.pk, job__state=State.SUCCEEDED)
        return later.values_list("pk", flat=True).first()


class Upload(models.Model):
    """A file as it was sent, not yet redacted. It lasts no longer than the import's job."""

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="uploads")
    name = models.CharField(max_length=255)
    data = models.BinaryField()


class Part(models.Model):
    """A compressed JSON document of a snapshot: its redacted objects, or one of its listings."""

    OBJECTS = "objects"

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="parts")
    name = models.CharField(max_length=30)
    data = models.BinaryField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("snapshot", "name"), name="one_part_of_a_name"),)
