from django.db import models

from dra_portal.common.fields import PackedField
from dra_portal.jobs.models import Job
from dra_portal.snapshots.models import Cluster, Snapshot
from dra_portal.teams.models import Team

MAX_NAME = 253
MAX_NOTE = 300
MAX_SOURCE = 200
MAX_REVISION = 2**31 - 1


class Policy(models.Model):
    """What a policy is now. Its last revision says the same. A deleted one stays, for its history."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="policies")
    name = models.CharField(max_length=MAX_NAME)
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="policies")
    text = models.TextField(help_text="As typed.")
    document = PackedField(help_text="The text in canonical form, not narrowed.")
    revision = models.PositiveIntegerField(default=0)
    updated_at = models.DateTimeField(auto_now=True)
    updated_by = models.CharField(max_length=150, blank=True)
    deleted = models.BooleanField(default=False)
    source = models.CharField(max_length=MAX_SOURCE, blank=True, help_text="Where in git it was last applied from.")
    applied_revision = models.PositiveIntegerField(default=0, help_text="The revision that equalled git's then.")
    # Deleting moves the team here, so that only policies in force stop a team from being deleted.
    former_team = models.ForeignKey(Team, models.SET_NULL, null=True, related_name="+")

    class Meta:
        ordering = ("name", "id")
        constraints = (
            models.UniqueConstraint(
                fields=("cluster", "name"), condition=models.Q(deleted=False), name="one_policy_of_a_name"
            ),
        )

    def __str__(self) -> str:
        return self.name

    @property
    def has_drifted(self) -> bool:
        """Whether it came from git, and has been changed or deleted here since."""
        return bool(self.source) and self.revision != self.applied_revision

    @property
    def owner(self) -> Team | None:
        return self.former_team if self.deleted else self.team


class Change(models.TextChoices):
    CREATED = "created"
    CHANGED = "changed"
    ROLLED_BACK = "rolledBack", "Rolled back"
    DELETED = "deleted"
    RESTORED = "restored"


class Revision(models.Model):
    """One save. It is never changed, and it names its author and team so that it outlives them."""

    policy = models.ForeignKey(Policy, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    change = models.CharField(max_length=10, choices=Change.choices)
    name = models.CharField(max_length=MAX_NAME)
    team = models.ForeignKey(Team, models.SET_NULL, null=True, related_name="+")
    team_name = models.CharField(max_length=63, blank=True)
    text = models.TextField()
    note = models.CharField(max_length=MAX_NOTE, blank=True)
    author = models.CharField(max_length=150)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ("-number",)
        constraints = (models.UniqueConstraint(fields=("policy", "number"), name="one_revision_of_a_number"),)

    @property
    def is_deletion(self) -> bool:
        return self.change == Change.DELETED


class Question(models.TextChoices):
    AUDIT = "audit"
    DRAFT = "draft"
    DELETION = "deletion"
    SET = "set"


class Impact(models.Model):
    """A set of policies run against every pod of a snapshot: the saved set, or that set with one change."""

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="impacts")
    job = models.OneToOneField(Job, models.PROTECT)
    question = models.CharField(max_length=10, choices=Question.choices)
    policy = models.ForeignKey(Policy, models.CASCADE, null=True, related_name="impacts")
    base = models.PositiveIntegerField(null=True, help_text="The policy's revision that the change starts from.")
    name = models.CharField(max_length=MAX_NAME, blank=True)
    team_name = models.CharField(max_length=63, blank=True)
    text = models.TextField(blank=True, help_text="The draft, as typed.")
    note = models.CharField(max_length=MAX_NOTE, blank=True)
    inputs = PackedField(help_text="`policies`, `before` and `settings` for the engine, and the saved `revisions`.")
    summary = PackedField(null=True, help_text="The result's counts, for lists.")
    result = PackedField(null=True)

    class Meta:
        ordering = ("-id",)

    @property
    def is_audit(self) -> bool:
        return self.question == Question.AUDIT

    @property
    def title(self) -> str:
        if self.question == Question.SET:
            return "Impact of applying a set of policies"
        verb = "deleting" if self.question == Question.DELETION else "saving"
        return f"Audit of snapshot {self.snapshot_id}" if self.is_audit else f"Impact of {verb} {self.name}"


class Stale(Exception):
    """Someone else saved first. `policy` is as they left it; `text` is what was to be saved, None for a deletion."""

    def __init__(self, policy: Policy, base: int, text: str | None) -> None:
        what = f"{policy.updated_by} {'deleted' if policy.deleted else 'saved'} {policy.name}"
        super().__init__(f"{what} meanwhile, as revision {policy.revision}. Your change is not made.")
        self.policy = policy
        self.base = base
        self.text = text
