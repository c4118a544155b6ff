"""The routes of enforcement, for the test of every route against every role."""

from django.utils import timezone

from dra_portal.enforcement.models import Decision
from tests.portal.roles import admins, members, signed_in


def routes(cast):
    page, api = f"/clusters/{cast.cluster.pk}/enforcement/", f"/api/v1/clusters/{cast.cluster.pk}/"
    details = {"filled": [], "warnings": [], "audit": []}
    logged = Decision.objects.create(
        cluster=cast.cluster, at=timezone.now(), mode="validate", decision="allow", warned=False, details=details
    )
    return [
        ("POST", "/admission/not-a-secret/validate", (404,) * 6),
        *(("GET", page + name, members(200)) for name in ("", "decisions/", "export/", "export/download/")),
        # The tests' portal has no https address, so an admin gets no further than that.
        ("POST", page, admins(409, outsider=404)),
        ("POST", f"{api}webhook/", admins(409, outsider=404), {}),
        ("POST", f"{page}revoke/", admins(302, outsider=404)),
        ("POST", f"{page}setting/", admins(302, outsider=404), {"onUnknown": "deny"}),
        *(
            ("GET", api + name, members(200))
            for name in ("webhook/", "admission-policies/", "admission-policies/download/")
        ),
        ("PATCH", f"{api}webhook/", admins(200, outsider=404), {"onUnknown": "deny"}),
        ("DELETE", f"{api}webhook/", admins(204, outsider=404)),
        ("GET", "/api/v1/decisions/", signed_in(200)),
        ("GET", f"/api/v1/decisions/{logged.pk}/", members(200)),
    ]
