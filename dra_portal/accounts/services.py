import secrets
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from rest_framework.request import Request

from dra_portal.accounts.models import Role, Token, User

FIRST_USER = "admin"


def signed_in(request: HttpRequest | Request) -> User:
    assert isinstance(request.user, User)  # anonymous requests are turned away before any view
    return request.user


def ensure_first_user() -> None:
    if not User.objects.exists():
        User.objects.create(username=FIRST_USER, role=Role.ADMIN, password=make_password(None))


def managed_users(actor: User) -> QuerySet[User]:
    actor.require_admin()
    return User.objects.prefetch_related("clusters")


@transaction.atomic
def save_user(actor: User, user: User, *, clusters: Iterable[Any] | None = None, **fields: Any) -> User:
    """Creates or changes a user. A new one has no password until `reset_password` gives one."""
    actor.require_admin()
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
    return user


def reset_password(user: User) -> str:
    password = secrets.token_urlsafe(15)
    user.set_password(password)
    user.save(update_fields=["password"])
    return password


def visible_tokens(user: User) -> QuerySet[Token]:
    tokens = Token.objects.select_related("user")
    return tokens if user.is_admin else tokens.filter(user=user)


def create_token(user: User, name: str, read_only: bool = False) -> tuple[Token, str]:
    secret = f"dra_{secrets.token_urlsafe(32)}"
    digest = Token.digest_of(secret.encode())
    return user.tokens.create(name=name, read_only=read_only, prefix=secret[:10], digest=digest), secret


def use_token(secret: bytes) -> Token | None:
    token = Token.objects.select_related("user").filter(digest=Token.digest_of(secret), user__is_active=True).first()
    now = timezone.now()
    if token and (token.last_used_at is None or now - token.last_used_at > timedelta(minutes=5)):
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    return token
