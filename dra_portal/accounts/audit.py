"""The log of changes."""

from dra_portal.accounts.models import AuditEntry, User


def record(user: User | None, action: str, subject: str, cluster: str = "", detail: str = "") -> None:
    """Call it in the transaction that makes the change. `action` reads `policy.saved`; no user is the portal itself."""
    actor = user.username if user else ""
    AuditEntry.objects.create(actor=actor, action=action, subject=subject[:300], cluster=cluster, detail=detail)
