"""The audit log's routes, for the test of every route against every role."""

from dra_portal.accounts.models import AuditEntry
from tests.portal.roles import admins


def routes(cast):
    entry = AuditEntry.objects.first().pk
    return [("GET", path, admins(200)) for path in ("/audit/", "/api/v1/audit/", f"/api/v1/audit/{entry}/")]
