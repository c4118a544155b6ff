import hashlib
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, ClassVar, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import ASCIIUsernameValidator
from django.core.exceptions import PermissionDenied
from django.db import models
from django.utils import timezone


class Role(models.TextChoices):
    VIEWER = "viewer"
    EDITOR = "editor"
    ADMIN = "admin"


class Scope(models.TextChoices):
    FULL = "full"
    READ = "read", "Read-only"
    UPLOAD = "upload", "Upload only"
    WHAT_IF = "what-if", "Read and run what-ifs"


class User(AbstractBaseUser):
    """A person or a service account, with a role."""

    username = models.CharField(max_length=150, unique=True, validators=[ASCIIUsernameValidator()])
    role = models.CharField(max_length=10, choices=Role.choices, default=Role.VIEWER)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(auto_now_add=True)
    # Who they are to the identity provider, and their groups at the last sign-in. Empty for a local user.
    issuer = models.CharField(max_length=500, blank=True)
    subject = models.CharField(max_length=255, blank=True)
    provider_groups = models.JSONField(default=list, blank=True)
    # While a group raises `role`, the one to go back to.
    role_by_hand = models.CharField(max_length=10, blank=True)
    deactivations = models.PositiveIntegerField(default=0, help_text="Each one signs the user out everywhere.")

    token: "Token | None" = None  # the one that the current request came with
    lost_groups = False  # at this sign-in, the provider sent no claim for groups, unlike at the last
    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()
    USERNAME_FIELD = "username"

    class Meta:
        ordering = ("username",)
        constraints = (
            models.UniqueConstraint(
                fields=("issuer", "subject"), condition=~models.Q(issuer=""), name="one_user_of_an_identity"
            ),
        )

    def is_in_any(self, groups: Iterable[str]) -> bool:
        """Of the identity provider's groups. Keycloak sends paths, so its `/platform` counts as `platform` too."""
        own = {spelling for group in self.provider_groups for spelling in (group, group.removeprefix("/"))}
        return not own.isdisjoint(groups)

    def get_session_auth_hash(self) -> str:
        """Django ends a session when this changes."""
        return super().get_session_auth_hash() + (f".{self.deactivations}" if self.deactivations else "")

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

    @property
    def can_edit(self) -> bool:
        return self.role in (Role.EDITOR, Role.ADMIN)

    @property
    def only_cluster_id(self) -> int | None:
        return self.token.cluster_id if self.token else None

    def visible_clusters(self) -> models.QuerySet[Any]:
        """The rule behind `snapshots.access.clusters`, which is what apps above this one call."""
        clusters = self.clusters.model._default_manager.all()
        if self.only_cluster_id:
            clusters = clusters.filter(pk=self.only_cluster_id)
        if self.is_admin:
            return clusters
        # Subqueries, since joins would repeat a cluster for each way in.
        return clusters.filter(
            models.Q(pk__in=self.clusters.values("pk")) | models.Q(pk__in=self.teams.values("clusters"))
        )

    @cached_property
    def tenancies(self) -> dict[int, str]:
        """For each cluster of which they see only their teams' namespaces, those, sorted and with commas between."""
        owned = self.teams.exclude(namespaces=None).values_list("namespaces__cluster", "namespaces__name")
        rows = [] if self.is_admin else sorted(owned)
        whole = set(self.visible_clusters().values_list("pk", flat=True)) if rows else set()
        return {
            cluster: ",".join(name for _, name in names)
            for cluster, names in groupby(rows, itemgetter(0))
            if cluster not in whole and self.only_cluster_id in (None, cluster)
        }

    def reachable_clusters(self) -> models.QuerySet[Any]:
        """Those that they see whole, and those in which they are a tenant."""
        whole = models.Q(pk__in=self.visible_clusters().values("pk"))
        return self.clusters.model._default_manager.filter(whole | models.Q(pk__in=self.tenancies))

    def require_editor(self) -> None:
        if not self.can_edit:
            raise PermissionDenied("Viewers can only read. Ask an admin for the editor role.")

    def require_admin(self) -> None:
        if not self.is_admin:
            raise PermissionDenied("Only an admin can do this.")

    def require_portal_admin(self) -> None:
        """For what belongs to no one cluster."""
        self.require_admin()
        if self.only_cluster_id:
            raise PermissionDenied("This token is for one cluster, and this concerns the whole portal.")


class Token(models.Model):
    """An API token. The secret is 256 random bits, so a plain hash protects it and can be looked up."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    prefix = models.CharField(max_length=12)
    digest = models.CharField(max_length=64, unique=True)
    scope = models.CharField(max_length=10, choices=Scope.choices, default=Scope.FULL)
    cluster = models.ForeignKey("snapshots.Cluster", models.CASCADE, null=True, related_name="tokens")
    made_by = models.ForeignKey("self", models.CASCADE, null=True, related_name="made", help_text="The token, if any.")
    expires_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ("-id",)

    @property
    def read_only(self) -> bool:
        return self.scope == Scope.READ

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    @staticmethod
    def digest_of(secret: bytes) -> str:
        return hashlib.sha256(secret).hexdigest()


class AuditEntry(models.Model):
    """One change. It names things rather than refers to them, so that it outlives them."""

    at = models.DateTimeField(auto_now_add=True)
    actor = models.CharField(max_length=150, blank=True)
    token = models.CharField(max_length=100, blank=True)  # the name of the one that the actor used
    action = models.CharField(max_length=50)
    subject = models.CharField(max_length=300)
    cluster = models.CharField(max_length=100, blank=True)
    detail = models.TextField(blank=True)

    class Meta:
        ordering = ("-id",)
