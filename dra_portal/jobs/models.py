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
    """The record of one piece of background work. A broker message only says "look at this row"."""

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
