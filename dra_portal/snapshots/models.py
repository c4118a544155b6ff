from datetime import datetime
from typing import ClassVar

from django.db import models
from django.db.models import Q
from django.utils import timezone

from dra_portal.accounts.models import User
from dra_portal.common.fields import PackedField
from dra_portal.jobs.models import Job, State

IMPORT = "import"
"""The kind of a snapshot's job."""
_REFUSED = ("KindForbidden", "KindUnread")
ANNOTATION_KEY = r"^([a-z0-9.-]+/)?[A-Za-z0-9._-]+$"
MOST_KEPT_ANNOTATIONS = 200
ContentsKey = tuple[int, datetime, int]
"""For caches. The time tells apart snapshots that share an id because a backup was restored."""


def this_second() -> datetime:
    """A dump gives its time in whole seconds, so the times that it is compared with must be as coarse."""
    return timezone.now().replace(microsecond=0)


class Cluster(models.Model):
    """A Kubernetes cluster, to which snapshots, policies and settings belong."""

    name = models.CharField(max_length=100, unique=True)
    description = models.CharField(max_length=300, blank=True)
    members = models.ManyToManyField(User, related_name="clusters", blank=True)
    settings = PackedField(default=dict, blank=True, editable=False, help_text="The engine's `settings`.")
    kept_annotations = PackedField(default=list, blank=True, help_text="Further keys whose values redaction keeps.")
    provisional = models.BooleanField(default=False, help_text="An upload made it, and no import has succeeded yet.")
    created_at = models.DateTimeField(auto_now_add=True)

    tenant = ""
    """Where `access.as_seen_by` has given it to a tenant, that one's namespaces, as `Snapshot.tenant` has them."""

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


class UsesConfig(models.Model):
    """A result, with the settings, catalogue and policies that it was computed with.

    Null means that there were none.
    """

    settings_used = models.ForeignKey(Document, models.RESTRICT, null=True, related_name="+")
    catalogue_used = models.ForeignKey(Document, models.RESTRICT, null=True, related_name="+")
    policies_used = models.ForeignKey(Document, models.RESTRICT, null=True, related_name="+")

    class Meta:
        abstract = True


class WholeSnapshots(models.Manager["Snapshot"]):
    def get_queryset(self) -> models.QuerySet["Snapshot"]:
        return super().get_queryset().filter(tenant="")


class Snapshot(UsesConfig):
    """One dump of a cluster. Once its job has ended, only `dra-portal redact` changes its contents.

    One with a `tenant` is a copy of its `original` in which the other namespaces have pseudonyms. Only
    `with_copies` finds those.
    """

    objects: ClassVar[WholeSnapshots] = WholeSnapshots()
    with_copies: ClassVar[models.Manager["Snapshot"]] = models.Manager()

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="snapshots")
    job = models.OneToOneField(Job, models.PROTECT)
    created_at = models.DateTimeField(auto_now_add=True)
    overrides = PackedField(default=dict, help_text="`kubernetes` and `feature_gates`, where the uploader set them.")
    summary = PackedField(null=True, help_text="Version, gates, counts and caveats; written by the import.")
    pinned = models.BooleanField(default=False, help_text="Retention keeps it.")
    identity = models.CharField(max_length=64, blank=True, help_text="A digest, if the collector made the dump.")
    last_seen_at = models.DateTimeField(null=True, help_text="When a later collection last found it unchanged.")
    redactions = models.PositiveIntegerField(default=0, help_text="How often `dra-portal redact` has changed it.")
    collected_at = models.DateTimeField(null=True, help_text="From the dump, if it says; never after its upload.")
    observed_at = models.DateTimeField(
        default=this_second, help_text="When the cluster was last known to be like this: seen, collected or uploaded."
    )
    original = models.ForeignKey("self", models.CASCADE, null=True, related_name="+")
    tenant = models.TextField(blank=True, help_text="The namespaces that it is for, sorted, with commas between.")

    class Meta:
        ordering = ("-observed_at", "-id")
        indexes = (models.Index(fields=("cluster", "-observed_at", "-id"), name="latest_snapshots"),)

    @property
    def position(self) -> tuple[datetime, int]:
        """Sorts a cluster's snapshots from the earliest to the latest."""
        return self.observed_at, self.whole_id

    @property
    def whole_id(self) -> int:
        return self.original_id or self.pk

    @property
    def namespaces(self) -> list[str]:
        """Its tenant's. Empty for a whole snapshot."""
        return self.tenant.split(",") if self.tenant else []

    @property
    def contents_key(self) -> ContentsKey:
        return self.pk, self.created_at, self.redactions

    @property
    def taken_at(self) -> datetime:
        """A dump with no collection time counts from its upload."""
        return self.collected_at or self.created_at

    @property
    def is_listed(self) -> bool:
        """Whether its inventory and the names of its pending workloads are stored, as they are before its diagnosis."""
        return self.job.succeeded or (not self.job.finished and "counts" in (self.summary or {}))

    def later(self) -> Q:
        """A condition for the snapshots that come after this one."""
        return Q(observed_at__gt=self.observed_at) | Q(observed_at=self.observed_at, pk__gt=self.pk)

    def superseded_by(self) -> int | None:
        """The id of the cluster's latest snapshot, if that is a later one."""
        after = (self.original or self).later()
        later = Snapshot.objects.filter(after, cluster=self.cluster_id, job__state=State.SUCCEEDED)
        return later.values_list("pk", flat=True).first()

    @property
    def gaps(self) -> list[str]:
        """What the snapshot lacks, in sentences."""
        summary = self.summary or {}
        caveats = summary.get("caveats", ())
        refused = [each["message"] for each in caveats if each["code"] in _REFUSED]
        if not summary.get("counts", {}).get("devices") or any("ResourceClaim" in each for each in refused):
            return refused
        return refused + [each["message"] for each in caveats if each["code"] == "NoClaims"]

    @property
    def free_is_known(self) -> bool:
        """If not, the counts of free devices are upper limits."""
        return not (self.summary or {}).get("freeUncertainty", self.gaps)

    @property
    def stuck_is_known(self) -> bool:
        """If not, there may be stuck workloads that the snapshot does not show."""
        summary = self.summary or {}
        return not summary.get("cause", any(each["code"] in _REFUSED for each in summary.get("caveats", ())))


class Upload(models.Model):
    """A file as it was sent, not yet redacted. It lasts no longer than the import's job."""

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="uploads")
    name = models.CharField(max_length=255)
    data = models.BinaryField()


class Part(models.Model):
    """A JSON document of a snapshot: its redacted objects, or one of its listings. `parts.py` reads and writes it."""

    OBJECTS = "objects"
    NEIGHBOURS = "neighbours"

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="parts")
    name = models.CharField(max_length=30)
    data = models.BinaryField(help_text="zlib; or, with a reference, zstd with that part's text as its prefix.")
    reference = models.ForeignKey("self", models.RESTRICT, null=True, related_name="dependents")
    depth = models.PositiveSmallIntegerField(default=0, help_text="The longest chain of parts that depend on it.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=("snapshot", "name"), name="one_part_of_a_name"),)
