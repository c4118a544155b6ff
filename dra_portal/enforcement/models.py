from django.db import models

from dra_portal.common.fields import PackedField
from dra_portal.snapshots.models import Cluster

MAX_NAME = 253


class OnUnknown(models.TextChoices):
    DENY = "deny", "Deny the pod, with a message that says to retry"
    SKIP = "skip", "Skip the policy, with a warning"


class Webhook(models.Model):
    """A cluster's admission webhook. It outlives its secrets, so that its setting does."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="webhook")
    digest = models.CharField(max_length=64, null=True, unique=True, help_text="Of the secret, if there is one.")
    issued_at = models.DateTimeField(null=True)
    issued_by = models.CharField(max_length=150, blank=True)
    on_unknown = models.CharField(max_length=4, choices=OnUnknown.choices, default=OnUnknown.DENY)

    @property
    def active(self) -> bool:
        return self.digest is not None

    @property
    def edition(self) -> str:
        """Tells one secret from the next, and gives away nothing of it."""
        return self.issued_at.isoformat() if self.issued_at else ""


class ReviewedObject(models.Model):
    """An `allocator.Seen`: a namespace, claim, template or pod that the webhook has let through."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=400)
    at = models.DateTimeField()
    document = PackedField()

    class Meta:
        indexes = (
            models.Index(fields=("cluster", "key"), name="reviewed_by_key"),
            models.Index(fields=("cluster", "at"), name="reviewed_by_time"),
        )


class Step(models.TextChoices):
    MUTATE = "mutate"
    VALIDATE = "validate"


class Outcome(models.TextChoices):
    ALLOW = "allow"
    DENY = "deny"
    UNCHECKED = "unchecked"


class Decision(models.Model):
    """One answer of the webhook. It names its snapshot and policy, so that it outlives them."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    at = models.DateTimeField()
    snapshot = models.BigIntegerField(null=True, help_text="The id of the snapshot that it was judged on.")
    uid = models.CharField(max_length=MAX_NAME, help_text="The review's.")
    mode = models.CharField(max_length=8, choices=Step.choices)
    operation = models.CharField(max_length=6)
    namespace = models.CharField(max_length=MAX_NAME)
    name = models.CharField(max_length=MAX_NAME, help_text="The pod's name, or else its `generateName`.")
    user = models.CharField(max_length=MAX_NAME, help_text="The requester.")
    decision = models.CharField(max_length=9, choices=Outcome.choices)
    reason = models.CharField(max_length=30)
    policy = models.CharField(max_length=MAX_NAME, blank=True)
    policies = models.TextField(default="", help_text="All that decided, filled in, warned or recorded: one a line.")
    message = models.TextField()
    warned = models.BooleanField(help_text="Whether it has a warning or an audit record.")
    details = PackedField(help_text="`filled`, `warnings` and `audit`.")

    class Meta:
        ordering = ("-id",)
        indexes = (models.Index(fields=("cluster", "-id"), name="newest_decisions"),)

    @property
    def remarks(self) -> list[str]:
        """A warn policy gives both a warning and an audit record."""
        return list(dict.fromkeys([*self.details["warnings"], *self.details["audit"]]))
