from django.db import models
from django.dispatch import Signal

from dra_portal.accounts.models import User
from dra_portal.common.fields import PackedField

# Sent with `job_id` and `state` inside the transaction that ends a job, however it ends.
job_ended = Signal()


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (State.QUEUED, State.RUNNING)


class Job(models.Model):
    """The record of one piece of background work. A broker message only says that its queue has one more."""

    kind = models.CharField(max_length=30, help_text="The name of the Celery task that does the work.")
    state = models.CharField(max_length=10, choices=State.choices, default=State.QUEUED, db_index=True)
    created_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    attempt = models.PositiveSmallIntegerField(default=0, help_text="Counts claims, and names the lease's holder.")
    due_at = models.DateTimeField(help_text="When a running job's lease ends, or a queued job is sent again.")
    progress = PackedField(default=dict)
    errors = PackedField(default=list)

    @property
    def finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def succeeded(self) -> bool:
        return self.state == State.SUCCEEDED


class Share(models.Model):
    """A part of a running job's work, which any worker process may do. It lasts as long as the job's attempt."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="shares")
    attempt = models.PositiveSmallIntegerField()
    number = models.PositiveIntegerField()
    wanted = models.BooleanField(default=False, help_text="Someone is waiting for its result, so it is done next.")
    taken = models.BooleanField(default=False)
    result = PackedField(null=True)


class JobTotal(models.Model):
    """The jobs of one kind that have ever succeeded. Jobs are deleted, and a Prometheus counter must not go down."""

    kind = models.CharField(max_length=30, unique=True)
    count = models.BigIntegerField(default=0)
    seconds = models.FloatField(default=0)


class Heartbeat(models.Model):
    """A process that serves a queue, or the scheduler, for as long as it keeps saying so."""

    role = models.CharField(max_length=10, help_text="The name of a queue, or `beat`.")
    host = models.CharField(max_length=255)
    process = models.CharField(max_length=32, help_text="Random, since containers reuse process ids.")
    expires_at = models.DateTimeField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("process", "role"), name="one_heartbeat_for_a_role"),)


class IdempotencyKey(models.Model):
    """The job that a user's POST with an `Idempotency-Key` made. Key and request are kept as SHA-256 digests."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    key = models.CharField(max_length=64)
    request = models.CharField(max_length=64)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("user", "key"), name="one_job_for_a_key"),)
