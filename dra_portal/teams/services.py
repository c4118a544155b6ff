import re
from collections.abc import Iterable, Sequence

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Prefetch, ProtectedError, Q, QuerySet, RestrictedError

from dra_portal.accounts import audit
from dra_portal.accounts.models import User
from dra_portal.common.errors import Conflict
from dra_portal.snapshots import access
from dra_portal.snapshots.models import Cluster
from dra_portal.teams.models import Namespace, Team

MAX_GROUP_LENGTH = 300
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def visible_teams(user: User) -> QuerySet[Team]:
    """All for an admin, else the user's own. Their `clusters` and `namespaces` hold only what the user can see."""
    teams = Team.objects.all() if user.is_admin else Team.objects.filter(members=user)
    if user.only_cluster_id:
        teams = teams.filter(pk__in=in_cluster(user.only_cluster_id))
    clusters = access.reachable_clusters(user)
    namespaces = Namespace.objects.filter(cluster__in=clusters).select_related("cluster").order_by("cluster", "name")
    return teams.prefetch_related(
        "members", "group_members", Prefetch("clusters", clusters), Prefetch("namespaces", namespaces)
    )


def in_cluster(cluster_id: int) -> QuerySet[Team]:
    """The teams that see the whole of it, or own a namespace there."""
    return Team.objects.filter(Q(clusters=cluster_id) | Q(namespaces__cluster=cluster_id))


def save_team(
    user: User,
    team: Team,
    *,
    name: str | None = None,
    members: Iterable[User] | None = None,
    clusters: Iterable[Cluster] | None = None,
    namespaces: Sequence[tuple[Cluster, str]] | None = None,
    groups: Sequence[str] | None = None,
) -> Team:
    """Creates or changes a team, and returns it afresh. What is None stays. `members` are those added by hand."""
    user.require_portal_admin()
    try:
        with transaction.atomic():
            team = Team.objects.select_for_update().get(pk=team.pk) if team.pk else Team()
            before = _facts(team) if team.pk else {}
            team.name = team.name if name is None else name
            team.groups = team.groups if groups is None else _checked_groups(groups)
            team.full_clean()
            team.save()
            _set_members(team, team.members_by_hand if members is None else members)
            if namespaces is not None:
                _set_namespaces(team, namespaces)
            if clusters is not None:
                team.clusters.set(clusters)
            if detail := audit.changes(before, _facts(team)):
                audit.record(user, "team.changed" if before else "team.created", team.name, detail=detail)
    except (IntegrityError, Team.DoesNotExist):
        raise Conflict("Someone changed the teams at the same moment. Nothing is saved; try again.") from None
    return visible_teams(user).get(pk=team.pk)


def _checked_groups(groups: Sequence[str]) -> list[str]:
    if not all(0 < len(group) <= MAX_GROUP_LENGTH and group.isprintable() for group in groups):
        raise ValidationError({"groups": f"A group is one line of text, of {MAX_GROUP_LENGTH} characters at most."})
    return sorted(set(groups))


def _set_members(team: Team, members: Iterable[User]) -> None:
    """Those whom a group brought in stay while the team has that group."""
    by_hand = set(members)
    by_group = {each for each in team.members.all() if team.admits(each)} - by_hand
    team.members.set(by_hand | by_group)
    team.group_members.set(by_group)


def _set_namespaces(team: Team, namespaces: Sequence[tuple[Cluster, str]]) -> None:
    others = Namespace.objects.exclude(team=team).values_list("cluster", "name", "team__name")
    owners = {(cluster, name): owner for cluster, name, owner in others}
    problems = []
    for cluster, name in namespaces:
        if not _NAMESPACE.fullmatch(name):
            problems.append(
                f"“{name}” is not a namespace's name: up to 63 lower-case letters, digits and hyphens, "
                "with no hyphen at either end."
            )
        elif owner := owners.get((cluster.pk, name)):
            problems.append(f"The namespace {name} of {cluster.name} belongs to the team {owner}.")
    if problems:
        raise ValidationError({"namespaces": problems})
    team.namespaces.all().delete()
    Namespace.objects.bulk_create(Namespace(team=team, cluster=cluster, name=name) for cluster, name in set(namespaces))


def _facts(team: Team) -> dict[str, str | set[str]]:
    return {
        "name": team.name,
        "members": {each.username for each in team.members_by_hand},
        "members through groups": {each.username for each in team.group_members.all()},
        "clusters": {each.name for each in team.clusters.all()},
        "namespaces": {str(each) for each in team.namespaces.select_related("cluster")},
        "groups": set(team.groups),
    }


@transaction.atomic
def delete_team(user: User, team: Team) -> None:
    user.require_portal_admin()
    audit.record(user, "team.deleted", team.name, detail=audit.changes({}, _facts(team)))
    try:
        team.delete()
    except (ProtectedError, RestrictedError) as error:
        owned = sorted(f"the {each._meta.verbose_name} {getattr(each, 'name', each.pk)}" for each in error.args[1])
        listed = ", ".join(owned[:5]) + (f" and {len(owned) - 5} more" if owned[5:] else "")
        raise Conflict(f"The team {team.name} still owns {listed}. Delete what it owns first.") from None
