"""The log of changes."""

from collections.abc import Mapping

from django.db.models import Q, QuerySet

from dra_portal.accounts.models import AuditEntry, User


def record(user: User | None, action: str, subject: str, cluster: str = "", detail: str = "") -> None:
    """Call it in the transaction that makes the change. `action` reads `policy.saved`; no user is the portal itself."""
    AuditEntry.objects.create(
        actor=user.username if user else "",
        token=user.token.name if user and user.token else "",
        action=action,
        subject=_storable(subject)[:300],
        cluster=cluster,
        detail=_storable(detail),
    )


def _storable(text: str) -> str:
    """PostgreSQL takes no NUL, and no database takes half a surrogate pair."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def changes(before: Mapping[str, str | set[str]], after: Mapping[str, str | set[str]]) -> str:
    """Reads `role: viewer → editor; clusters: +lab -prod`. Empty when nothing differs."""
    parts = []
    for name, new in after.items():
        old = before.get(name)
        if isinstance(new, set):
            had = set(old or ())
            words = [f"+{each}" for each in sorted(new - had)] + [f"-{each}" for each in sorted(had - new)]
            parts += [f"{name}: {' '.join(words)}"] if words else []
        elif new != (old or ""):
            parts.append(f"{name}: {old} → {new}" if old else f"{name}: {new}")
    return "; ".join(parts)


def entries(user: User) -> QuerySet[AuditEntry]:
    user.require_portal_admin()
    return AuditEntry.objects.all()


def search(found: QuerySet[AuditEntry], text: str) -> QuerySet[AuditEntry]:
    columns = ("actor", "token", "action", "subject", "cluster", "detail")
    return found.filter(Q(*[(f"{column}__icontains", text) for column in columns], _connector=Q.OR))
