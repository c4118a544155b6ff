"""The policies' routes, for the test of every route against every role."""

from dra_portal.policies import impact
from tests.portal import policy_samples as policies
from tests.portal import samples
from tests.portal.roles import IN, admins, editors, its_author, members


def routes(cast):
    snapshot = cast.snapshot()
    own = policies.changed(cast, policies.teams(cast, "routes-own"), 70)
    c, p, wide = cast.cluster.pk, own.pk, policies.admins(cast, "routes-wide").pk
    i = impact.preview_deletion(cast.editor, snapshot, own).pk
    pod = samples.text(samples.claim(), samples.pod("probe"))
    new = {"manifests": policies.text("routes-new"), "team": cast.team.name, "pod": pod}
    edit = new | {"manifests": policies.text("routes-own", 80), "base": 2}
    body, change = {"cluster": "prod", "yaml": new["manifests"]}, {"cluster": "prod", "yaml": edit["manifests"]}
    return [*_pages(c, p, wide, i, new, edit), *_api(p, wide, i, body, change, pod)]


def _pages(c, p, wide, i, new, edit):
    of_cluster = f"/clusters/{c}/policies"
    defaults = {"noMatchAction": "deny", "onUnknown": "skip"}
    return [
        *(("GET", f"{of_cluster}/{name}", members(200)) for name in ("", "deleted/", "export/", "impact/")),
        *(("GET", f"{of_cluster}/{name}/", editors(200, outsider=404)) for name in ("new", "import", "starters")),
        ("POST", f"{of_cluster}/settings/", admins(302, outsider=404), defaults),
        ("POST", f"{of_cluster}/audit/", editors(302, outsider=404)),
        ("POST", f"{of_cluster}/fields/", editors(200, outsider=404), new),
        ("POST", f"{of_cluster}/import/", its_author(302), {"text": edit["manifests"], "team": edit["team"]}),
        ("POST", f"{of_cluster}/new/", its_author(302), new),
        *(("POST", f"{of_cluster}/new/{name}/", its_author(200), new) for name in ("check", "try")),
        *(("GET", f"/policies/{p}/{name}", members(200)) for name in ("", "revisions/1/")),
        ("GET", f"/policies/{p}/edit/", its_author(200)),
        ("POST", f"/policies/{p}/edit/", its_author(302), edit),
        ("POST", f"/policies/{p}/edit/", its_author(302), edit | {"preview": ""}),
        *(("POST", f"/policies/{p}/edit/{name}/", its_author(200), edit) for name in ("check", "try")),
        *(("POST", f"/policies/{p}/{name}/", its_author(302)) for name in ("delete", "delete/preview")),
        ("POST", f"/policies/{p}/revisions/1/rollback/", its_author(302)),
        ("GET", f"/policies/{wide}/edit/", admins(200, outsider=404)),
        ("POST", f"/policies/{wide}/delete/", admins(302, outsider=404)),
        *(("GET", f"/policies/impact/{i}/{name}", members(200)) for name in ("", "progress/")),
        ("POST", f"/policies/impact/{i}/cancel/", its_author(302)),
    ]


def _api(p, wide, i, body, change, pod):
    api, owners = "/api/v1/policies", (IN, 403, 403, 403)
    return [
        *(("GET", f"{api}/{name}", (IN, 200, 200, 200, 200, 200)) for name in ("", "impact/")),
        *(("GET", f"{api}/{name}/?cluster=prod", (IN, 400, 200, 200, 200, 200)) for name in ("order", "export")),
        *(("GET", f"{api}/{p}/{name}", members(200)) for name in ("", "revisions/", "revisions/1/")),
        ("POST", f"{api}/", editors(201, outsider=403), body),
        *((method, f"{api}/{p}/", its_author(200), change) for method in ("PUT", "PATCH")),
        ("DELETE", f"{api}/{p}/", its_author(204)),
        ("DELETE", f"{api}/{wide}/", admins(204, outsider=404)),
        ("POST", f"{api}/{p}/rollback/", its_author(200), {"revision": 1}),
        *(("POST", f"{api}/{name}/", (*owners, 200, 200), change) for name in ("import", "diff", "check")),
        ("POST", f"{api}/try/", editors(200, outsider=400), {"cluster": "prod", "pod": pod}),
        ("POST", f"{api}/try/", (IN, 400, 403, 403, 200, 200), change | {"pod": pod}),
        ("POST", f"{api}/impact/", editors(202, outsider=400), {"cluster": "prod"}),
        ("POST", f"{api}/impact/", (IN, 400, 403, 403, 202, 202), change),
        ("GET", f"{api}/impact/{i}/", members(200)),
        ("POST", f"{api}/impact/{i}/cancel/", its_author(200)),
    ]
