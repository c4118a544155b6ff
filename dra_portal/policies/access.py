"""Who reads and who changes policies. Whoever sees a whole cluster reads all its policies; a tenant, their teams'."""

from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet

from dra_portal.accounts.models import User
from dra_portal.policies.models import Impact, Policy, Question
from dra_portal.snapshots import access
from dra_portal.teams.models import Team


def policies(user: User) -> QuerySet[Policy]:
    """With the deleted ones."""
    own = Q(team__in=user.teams.all()) | Q(former_team__in=user.teams.all())
    allowed = Q(cluster__in=access.clusters(user)) | (own & Q(cluster__in=user.tenancies))
    return Policy.objects.filter(allowed).select_related("cluster", "team", "former_team")


def impacts(user: User) -> QuerySet[Impact]:
    found = Impact.objects.filter(snapshot__in=access.snapshots(user).values("pk"))
    return found.select_related("snapshot__cluster", "job__created_by").defer("snapshot__summary")


def listed_impacts(user: User) -> QuerySet[Impact]:
    """Without the columns that can be large."""
    return impacts(user).defer("text", "inputs", "result")


def teams(user: User) -> QuerySet[Team]:
    """Those whose policies the user may change."""
    if user.is_admin:
        return Team.objects.all()
    return Team.objects.filter(members=user) if user.can_edit else Team.objects.none()


def may_write(user: User) -> bool:
    return user.is_admin or teams(user).exists()


def require_writer(user: User) -> None:
    user.require_editor()
    if not may_write(user):
        raise PermissionDenied("Editors change the policies of their teams, and you are in none. Ask an admin.")


def require_owner(user: User, team: Team | None) -> None:
    """No team stands for the cluster-wide policies."""
    require_writer(user)
    if user.is_admin:
        return
    if team is None:
        raise PermissionDenied("Only an admin can change a cluster-wide policy.")
    if not teams(user).contains(team):
        raise PermissionDenied(f"Only the editors of team {team.name}, or an admin, can change its policies.")


def may_change(user: User, policy: Policy) -> bool:
    return user.is_admin or (policy.owner is not None and teams(user).contains(policy.owner))


def may_apply(user: User, impact: Impact) -> bool:
    """Whether the user could make the change that a preview is of."""
    if impact.question == Question.SET:  # it is applied from git
        return False
    if impact.policy and not may_change(user, impact.policy):
        return False
    return user.is_admin or teams(user).filter(name=impact.team_name).exists()
