"""The routes of teams and single sign-on, for the test of every route against every role."""

from dra_portal.teams.models import Team
from tests.portal.roles import IN, admins, its_owner, signed_in


def routes(cast):
    t, spare = cast.team.pk, Team.objects.create(name="spare")

    def change(ok):
        return (IN, 404, 404, 404, 403, ok)

    return [
        *(("GET", path, (404,) * 6) for path in ("/sso/", "/sso/callback/")),  # until it is configured
        *(("GET", path, signed_in(200)) for path in ("/teams/", "/api/v1/teams/")),
        ("GET", "/teams/new/", admins(200)),
        ("POST", "/teams/new/", admins(302), {"name": "new"}),
        ("GET", f"/teams/{t}/", change(200)),
        ("POST", f"/teams/{t}/", change(302), {"name": "renamed"}),
        ("POST", f"/teams/{t}/delete/", change(302)),
        ("POST", "/api/v1/teams/", admins(201), {"name": "new"}),
        ("GET", f"/api/v1/teams/{t}/", its_owner(200)),
        ("PUT", f"/api/v1/teams/{t}/", change(200), {"name": "renamed"}),
        ("PATCH", f"/api/v1/teams/{t}/", change(200), {"members": ["outsider"]}),
        ("DELETE", f"/api/v1/teams/{spare.pk}/", (IN, 404, 404, 404, 404, 204)),
    ]
