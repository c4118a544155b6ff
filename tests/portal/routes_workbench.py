"""The workbench's routes, for the test of every route against every role."""

from tests.portal import samples
from tests.portal.roles import editors, its_author, members


def routes(cast):
    snapshot = cast.snapshot()
    s, r = snapshot.pk, cast.run(snapshot, samples.text(samples.claim(count=3))).pk
    stuck, text = {"namespace": "ml", "name": "stuck", "index": 0}, {"manifests": samples.text(samples.claim())}
    form = {"name": "probe", "requests": [{"class": "gpu"}]}
    pages = ("cel/?expression=true", "what-if/examples/", "what-if/builder/")
    reads = ("explanation/?namespace=ml&name=stuck&node=node-0", "selector/", "vocabulary/", "examples/")
    return [
        *(("GET", f"/snapshots/{s}/{name}", members(200)) for name in pages),
        ("POST", f"/snapshots/{s}/what-if/check/", editors(200, outsider=404), text),
        ("POST", f"/snapshots/{s}/try-fix/", editors(302, outsider=404), stuck),
        ("POST", f"/snapshots/{s}/try-fix/", its_author(302), {"run": r, "index": 0}),
        *(("GET", f"/api/v1/snapshots/{s}/{name}", members(200)) for name in reads),
        ("GET", f"/api/v1/runs/{r}/explanation/?node=node-0", members(200)),
        ("POST", f"/api/v1/snapshots/{s}/build-claim/", members(200), form),
        ("POST", f"/api/v1/snapshots/{s}/check/", editors(200, outsider=404), text),
        ("POST", "/api/v1/runs/", editors(202, outsider=400), {"snapshot": s, "fix": stuck}),
    ]
