from django.db import models

from dra_portal.accounts.models import User
from dra_portal.snapshots.models import Cluster


class Team(models.Model):
    """A group of users that owns namespaces and their policies."""

    name = models.SlugField(max_length=63, unique=True)
    members = models.ManyToManyField(User, related_name="teams", blank=True)
    clusters = models.ManyToManyField(Cluster, related_name="teams", blank=True, help_text="Those its members see.")
    groups = models.JSONField(default=list, blank=True)  # of the identity provider
    # Those of `members` who are there only through `groups`.
    group_members = models.ManyToManyField(User, related_name="group_teams", blank=True)

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    @property
    def members_by_hand(self) -> list[User]:
        through_groups = set(self.group_members.all())
        return [each for each in self.members.all() if each not in through_groups]

    def admits(self, user: User) -> bool:
        return user.is_in_any(self.groups)

    def namespaces_in(self, cluster: Cluster) -> list[str]:
        return [each.name for each in self.namespaces.all() if each.cluster_id == cluster.pk]


class Namespace(models.Model):
    """A namespace that a team owns. Its policies reach no other."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="namespaces")
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="owned_namespaces")
    name = models.CharField(max_length=63)

    class Meta:
        ordering = ("name",)
        constraints = (models.UniqueConstraint(fields=("cluster", "name"), name="one_owner_of_a_namespace"),)

    def __str__(self) -> str:
        return f"{self.cluster.name}/{self.name}"
