import secrets
from collections.abc import Iterable
from typing import Any

from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from rest_framework.request import Request

from dra_portal.accounts import audit, sign_in
from dra_portal.accounts.models import Role, User
from dra_portal.accounts.tokens import create_token as create_token
from dra_portal.common.errors import Conflict

FIRST_USER = "admin"


def signed_in(request: HttpRequest | Request) -> User:
    assert isinstance(request.user, User)  # anonymous requests are turned away before any view
    return request.user


def ensure_first_user() -> None:
    if not User.objects.exists():
        User.objects.create(username=FIRST_USER, role=Role.ADMIN, password=make_password(None))


def managed_users(actor: User) -> QuerySet[User]:
    actor.require_portal_admin()
    return User.objects.prefetch_related("clusters", "teams")


@transaction.atomic
def save_user(actor: User, user: User, *, clusters: Iterable[Any] | None = None, **fields: Any) -> User:
    """Creates or changes a user. A new one has no password until `reset_password` gives one."""
    actor.require_portal_admin()
    before = _facts(user) if user.pk else {}
    if fields.get("role", user.role) != user.role:
        user.role_by_hand = ""
    if user.is_active and fields.get("is_active") is False:
        user.deactivations += 1
    for name, value in fields.items():
        setattr(user, name, value)
    if user == actor and not (user.is_admin and user.is_active):
        raise ValidationError({"role": "You cannot take away your own admin access. Ask another admin."})
    if not user.password:
        user.set_unusable_password()
    user.full_clean()
    user.save()
    if clusters is not None:
        user.clusters.set(clusters)
    if detail := audit.changes(before, _facts(user)):
        audit.record(actor, "user.changed" if before else "user.created", user.username, detail=detail)
    return user


def _facts(user: User) -> dict[str, str | set[str]]:
    return {
        "name": user.username,
        "role": user.role,
        "active": "yes" if user.is_active else "no",
        "clusters": set(user.clusters.values_list("name", flat=True)),
    }


@transaction.atomic
def reset_password(user: User, actor: User | None = None) -> str:
    """Also lifts the locks on their name. No actor is whoever runs the portal's commands."""
    if user.issuer:
        raise Conflict(f"{user.username} signs in through the identity provider, and can have no password here.")
    password = secrets.token_urlsafe(15)
    user.set_password(password)
    user.save(update_fields=["password"])
    sign_in.lift_locks(user)
    audit.record(actor, "password.reset", user.username)
    return password
