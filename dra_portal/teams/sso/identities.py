"""From what the provider says of someone to their user, role and teams."""

import itertools
import re
from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import transaction

from dra_portal.accounts import audit
from dra_portal.accounts.models import Role, User
from dra_portal.accounts.services import FIRST_USER
from dra_portal.teams.models import Team


class SignInError(Exception):
    """A failed sign-in. Its message is for the person who is signing in."""

    def __init__(self, message: str, status: int = 403, username: str = "") -> None:
        super().__init__(message)
        self.status, self.username = status, username


def groups_claim(claims: dict[str, Any]) -> Any:
    """By its whole name, which may be a URL, or else by a path such as `realm_access.roles`."""
    if settings.OIDC_GROUPS_CLAIM in claims:
        return claims[settings.OIDC_GROUPS_CLAIM]
    value: Any = claims
    for step in settings.OIDC_GROUPS_CLAIM.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _groups(claims: dict[str, Any]) -> list[str]:
    value = groups_claim(claims)
    elsewhere = claims.get("_claim_names")
    if value is None and (
        claims.get("hasgroups") or (isinstance(elsewhere, dict) and settings.OIDC_GROUPS_CLAIM in elsewhere)
    ):
        raise SignInError(
            "You are in too many groups for the provider to list them, so the portal cannot determine your role. "
            "Its admin can have it send only the groups that are assigned to this application."
        )
    value = value or []
    groups = value if isinstance(value, list) else [value]
    if not all(isinstance(group, str) for group in groups):
        raise SignInError(f"The provider's claim {settings.OIDC_GROUPS_CLAIM} is not a list of names.", 502)
    return sorted({group for group in groups if group.isprintable()})


@transaction.atomic
def sign_in(issuer: str, claims: dict[str, Any]) -> User:
    """Finds the user by issuer and subject alone: a name or an address is whatever its owner typed."""
    subject = claims["sub"]
    if not (0 < len(subject) <= 255 and subject.isprintable()):
        raise SignInError("The provider's claim sub is not 1 to 255 printable characters.", 502)
    _check_domain(issuer, claims)
    teams = list(Team.objects.select_for_update())  # so that an admin who saves one sees all of this or none
    user, created = User.objects.select_for_update().get_or_create(
        issuer=issuer, subject=subject, defaults={"username": _free_name(claims), "password": make_password(None)}
    )
    if not user.is_active:
        raise SignInError("Your account here is deactivated. Ask an admin of the portal.", username=user.username)
    before = {} if created else _facts(user)
    had_groups, user.provider_groups = bool(user.provider_groups), _groups(claims)
    user.lost_groups = had_groups and groups_claim(claims) is None
    _set_role(user)
    _set_teams(user, teams)
    user.save()
    if detail := audit.changes(before, _facts(user)):
        action = "user.created" if created else "user.changed"
        audit.record(None, action, user.username, detail=f"By the identity provider. {detail}")
    return user


def _check_domain(issuer: str, claims: dict[str, Any]) -> None:
    """Anyone can open a Google account under any address, so there only `hd` says which organisation it is in."""
    if issuer.endswith("accounts.google.com"):
        domain = claims.get("hd")
    else:
        domain = claims.get("email_verified") in (True, "true") and str(claims.get("email")).rpartition("@")[2]
    if settings.OIDC_DOMAINS and str(domain).lower() not in settings.OIDC_DOMAINS:
        raise SignInError("Only people with a verified address in one of this portal's domains can sign in.")


def _free_name(claims: dict[str, Any]) -> str:
    wanted = str(claims.get("preferred_username") or claims.get("email") or claims["sub"])
    stem = re.sub(r"[^\w.@+-]+", "-", wanted, flags=re.ASCII).strip("-")[:140] or "user"
    taken = {
        name.lower() for name in User.objects.filter(username__istartswith=stem).values_list("username", flat=True)
    }
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name.lower() not in taken and name.lower() != FIRST_USER)


def _set_role(user: User) -> None:
    by_hand = user.role_by_hand or user.role
    givers = {Role.EDITOR.value: settings.OIDC_EDITOR_GROUPS, Role.ADMIN.value: settings.OIDC_ADMIN_GROUPS}
    by_group = [role for role, groups in givers.items() if user.is_in_any(groups)]
    user.role = max([by_hand, *by_group], key=Role.values.index)
    user.role_by_hand = "" if user.role == by_hand else by_hand


def _set_teams(user: User, teams: list[Team]) -> None:
    by_hand = set(user.teams.all()) - set(user.group_teams.all())
    by_group = {team for team in teams if team.admits(user)} - by_hand
    user.teams.set(by_hand | by_group)
    user.group_teams.set(by_group)


def _facts(user: User) -> dict[str, str | set[str]]:
    return {"role": user.role, "teams": set(user.teams.values_list("name", flat=True))}
