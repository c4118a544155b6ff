"""The routes of plans, for the test of every route against every role."""

from dra_portal.plans import services
from dra_portal.plans.models import Plan
from tests.portal.roles import editors, its_author, members, signed_in


def routes(cast):
    snapshot = cast.snapshot()
    done, waiting = (services.start_plan(cast.editor, snapshot, "drains").pk for _ in range(2))
    Plan.objects.filter(pk=done).update(
        result={"plan": "drains", "kubernetes": "1.36", "fleet": [], "summary": "None."}
    )
    return [
        ("GET", f"/snapshots/{snapshot.pk}/plans/", members(200)),
        ("POST", f"/snapshots/{snapshot.pk}/plans/", editors(200, outsider=404), {"kind": "capacity"}),
        *(("GET", f"/plans/{done}/{name}", members(200)) for name in ("", "export/", "progress/")),
        ("POST", f"/plans/{waiting}/cancel/", its_author(302)),
        ("GET", "/api/v1/plans/", signed_in(200)),
        ("POST", "/api/v1/plans/", editors(202, outsider=400), {"kind": "drains", "cluster": "prod"}),
        ("GET", f"/api/v1/plans/{done}/", members(200)),
        ("POST", f"/api/v1/plans/{waiting}/cancel/", its_author(200)),
    ]
