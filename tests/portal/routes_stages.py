"""The routes of settings, catalogues and queues, for the test of every route against every role."""

import json

from dra_portal.demo.stages import catalogue
from tests.portal.roles import admins, editors, members


def routes(cast):
    c, s, types = cast.cluster.pk, cast.snapshot().pk, catalogue()[:1]
    page, api = f"/clusters/{c}/", f"/api/v1/clusters/{c}/"
    return [
        *(("GET", page + name, members(200)) for name in ("stages/", "catalogue/", "catalogue/file/")),
        ("POST", f"{page}stages/", admins(302, outsider=404), {"dra": "simulate"}),
        ("POST", f"{page}catalogue/", admins(302, outsider=404), {"text": json.dumps(types)}),
        *(("POST", f"{page}catalogue/{name}/", admins(302, outsider=404)) for name in ("remove", "forget")),
        ("GET", f"/snapshots/{s}/queues/", members(200)),
        ("POST", f"/snapshots/{s}/diagnose/", editors(302, outsider=404)),
        *(("GET", api + name, members(200)) for name in ("settings/", "catalogue/", "catalogue/file/")),
        ("PATCH", f"{api}settings/", admins(200, outsider=404), {"settings": {"dra": "simulate"}}),
        ("PUT", f"{api}catalogue/", admins(200, outsider=404), types),
        *(("DELETE", api + name, admins(204, outsider=404)) for name in ("catalogue/", "catalogue/learned/")),
        *(("GET", f"/api/v1/snapshots/{s}/{name}/", members(200)) for name in ("queues", "terms")),
        # Only the latest snapshot can be diagnosed again, and other routes add theirs after this one.
        ("POST", f"/api/v1/snapshots/{s}/diagnose/", editors(409, outsider=404)),
        ("GET", f"/api/v1/snapshots/{cast.snapshot().pk}/terms/", members(200)),
    ]
