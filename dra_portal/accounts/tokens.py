"""Making, using and revoking API tokens."""

import secrets
from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from dra_portal.accounts import audit
from dra_portal.accounts.models import Scope, Token, User

MAX_DAYS = 3650


def visible_tokens(user: User) -> QuerySet[Token]:
    tokens = Token.objects.select_related("user", "cluster")
    if user.only_cluster_id:
        tokens = tokens.filter(cluster=user.only_cluster_id)
    return tokens if user.is_admin else tokens.filter(user=user)


@transaction.atomic
def create_token(
    user: User,
    name: str,
    read_only: bool | None = None,
    *,
    scope: str | None = None,
    cluster: str | None = None,
    days: int | None = None,
    by_operator: bool = False,
) -> tuple[Token, str]:
    """The token and its secret. One made with a token keeps that one's cluster, and ends with it at the latest."""
    secret = f"dra_{secrets.token_urlsafe(32)}"
    token = user.tokens.create(
        name=name,
        scope=_scope(user, scope, read_only),
        cluster_id=_cluster_id(user, cluster),
        expires_at=_expiry(user, days),
        made_by=user.token,
        prefix=secret[:10],
        digest=Token.digest_of(secret.encode()),
    )
    _record(None if by_operator else user, "token.created", token)
    return token, secret


def _scope(user: User, scope: str | None, read_only: bool | None) -> str:
    scope = scope or (Scope.READ if read_only else Scope.FULL)
    if read_only and scope != Scope.READ:
        raise ValidationError({"scope": f"A read-only token cannot have the scope {scope}."})
    if scope == Scope.UPLOAD and not user.can_edit:
        raise ValidationError({"scope": "Viewers cannot upload, and neither can their tokens."})
    if scope == Scope.WHAT_IF and not user.can_edit:
        raise ValidationError({"scope": "Viewers cannot run what-ifs, and neither can their tokens."})
    if user.token and user.token.scope not in (Scope.FULL, scope):
        raise ValidationError({"scope": "A token cannot create a token with more rights than it has."})
    return scope


def _cluster_id(user: User, name: str | None) -> int | None:
    if not name:
        return user.only_cluster_id
    cluster = user.reachable_clusters().filter(name=name).first()
    if cluster is None:
        raise ValidationError({"cluster": f"There is no cluster {name}, or {user.username} has no access to it."})
    return int(cluster.pk)


def _expiry(user: User, days: int | None) -> datetime | None:
    latest = user.token.expires_at if user.token else None
    if days is None:
        return latest
    if not 1 <= days <= MAX_DAYS:
        raise ValidationError({"days": f"Give a number of days from 1 to {MAX_DAYS}."})
    wanted = timezone.now() + timedelta(days=days)
    if latest and wanted > latest:
        message = f"The new token cannot expire after this one. Leave this out, and both expire on {when(latest)}."
        raise ValidationError({"days": message})
    return wanted


@transaction.atomic
def revoke_token(user: User, token: Token) -> None:
    """With the tokens that it made, and those that they made."""
    revoked = [token]
    for each in revoked:
        _record(user, "token.revoked", each)
        revoked += each.made.select_related("user", "cluster")
    for each in reversed(revoked):
        each.delete()


def _record(actor: User | None, action: str, token: Token) -> None:
    expiry = f"expires {when(token.expires_at)}" if token.expires_at else "does not expire"
    detail = f"Token {token.pk} of {token.user.username}, scope {token.scope}, {expiry}"
    audit.record(actor, action, token.name, token.cluster.name if token.cluster else "", detail)


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def use_token(secret: bytes) -> Token | None:
    """The token of an active user that has this secret, even if it has expired."""
    tokens = Token.objects.select_related("user", "cluster")
    token = tokens.filter(digest=Token.digest_of(secret), user__is_active=True).first()
    now = timezone.now()
    if token and not token.expired and (token.last_used_at is None or now - token.last_used_at > timedelta(minutes=5)):
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    return token
