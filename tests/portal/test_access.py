"""Every route against every role, and the API against narrow tokens."""

import json
import re
from importlib import import_module
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve
from django.utils import timezone

from dra_portal.accounts.models import Token
from dra_portal.accounts.tokens import create_token
from dra_portal.jobs.models import Job
from dra_portal.snapshots.models import Cluster
from tests.portal import samples
from tests.portal.cast import Api
from tests.portal.roles import IN, PUBLIC, ROLES, admins, editors, its_author, its_owner, members, signed_in


def routes(cast):
    earlier, snapshot = cast.snapshot().pk, cast.snapshot()
    s, r, c, u = snapshot.pk, cast.run(snapshot).pk, cast.cluster.pk, cast.viewer.pk
    waiting_s, waiting_r = cast.queued_snapshot().pk, cast.queued_run(snapshot).pk
    t = create_token(cast.editor, "theirs")[0].pk
    what_if = {"snapshot": s, "manifests": samples.text(samples.claim())}
    lists = ("findings", "inventory", "devices", "nodes", "nodes/node-0", "pools", "classes", "claims")
    return [
        *(("GET", path, PUBLIC) for path in ("/healthz", "/readyz", "/metrics", "/sign-in/")),
        *(("GET", path, PUBLIC) for path in ("/api/v1/schema/", "/api/v1/docs/")),
        *(("GET", path, signed_in(200)) for path in ("/", "/runs/", "/tokens/", "/password/")),
        ("GET", "/metrics/clusters", signed_in(200)),
        ("POST", "/sign-out/", signed_in(302)),
        ("GET", "/upload/", editors(200, outsider=200)),
        ("GET", f"/clusters/{c}/", members(200)),
        ("GET", f"/clusters/{c}/settings/", admins(200, outsider=404)),
        ("POST", f"/clusters/{c}/settings/", admins(302, outsider=404), {"name": "renamed"}),
        ("POST", f"/clusters/{c}/delete/", admins(302, outsider=404)),
        ("GET", f"/snapshots/{s}/", members(200)),
        *(("GET", f"/snapshots/{s}/{name}/", members(200)) for name in (*lists, "stuck", "changes", "progress")),
        ("GET", f"/snapshots/{s}/explanation/?namespace=ml&name=stuck", members(200)),
        ("GET", f"/snapshots/{s}/what-if/", editors(200, outsider=404)),
        ("POST", f"/snapshots/{s}/what-if/", editors(200, outsider=404)),
        ("POST", f"/snapshots/{waiting_s}/cancel/", its_author(302)),
        ("POST", f"/snapshots/{s}/delete/", admins(302, outsider=404)),
        ("GET", "/runs/new-change/?op=drainNode", signed_in(200)),
        *(("GET", f"/runs/{r}/{name}", members(200)) for name in ("", "export/", "progress/")),
        ("POST", f"/runs/{waiting_r}/cancel/", its_author(302)),
        ("POST", f"/tokens/{t}/revoke/", its_owner(302)),
        *(("GET", path, admins(200)) for path in ("/users/", "/users/new/", f"/users/{u}/")),
        ("POST", f"/users/{u}/", admins(302), {"username": "viewer", "role": "admin"}),
        ("POST", f"/users/{u}/reset-password/", admins(200)),
        *(("GET", f"/api/v1/{name}", signed_in(200)) for name in ("", "clusters/", "snapshots/", "runs/", "tokens/")),
        ("POST", "/api/v1/clusters/", editors(201, outsider=201), {"name": "new"}),
        ("POST", "/api/v1/clusters/", admins(201), {"name": "new", "members": ["viewer"]}),
        ("GET", f"/api/v1/clusters/{c}/", members(200)),
        ("PATCH", f"/api/v1/clusters/{c}/", admins(200, outsider=404), {"members": ["outsider"]}),
        ("DELETE", f"/api/v1/clusters/{c}/", admins(204, outsider=404)),
        ("POST", "/api/v1/snapshots/?cluster=prod", editors(202, outsider=403), samples.claim()),
        ("GET", f"/api/v1/snapshots/{s}/", members(200)),
        *(("GET", f"/api/v1/snapshots/latest/{rest}?cluster=prod", members(200)) for rest in ("", "findings/")),
        ("POST", "/api/v1/snapshots/latest/pin/?cluster=prod", editors(200, outsider=404)),
        *(
            ("GET", f"/api/v1/snapshots/{s}/{name}/", members(200))
            for name in (*lists, "pending", "why", "diagnosis", "pods/ml/running")
        ),
        *(("GET", f"/api/v1/snapshots/{s}/{name}/", members(200)) for name in ("overview", "map")),
        ("GET", f"/api/v1/snapshots/{s}/changes/?with={earlier}", members(200)),
        ("POST", f"/api/v1/snapshots/{waiting_s}/cancel/", its_author(200)),
        ("DELETE", f"/api/v1/snapshots/{s}/", admins(204, outsider=404)),
        ("POST", "/api/v1/runs/", editors(202, outsider=400), what_if),
        ("POST", "/api/v1/runs/?cluster=prod", editors(202, outsider=400), samples.claim()),
        ("GET", f"/api/v1/runs/{r}/", members(200)),
        ("POST", f"/api/v1/runs/{waiting_r}/cancel/", its_author(200)),
        ("POST", "/api/v1/tokens/", signed_in(201), {}),
        ("GET", f"/api/v1/tokens/{t}/", its_owner(200)),
        ("DELETE", f"/api/v1/tokens/{t}/", its_owner(204)),
        ("GET", "/api/v1/users/", admins(200)),
        ("POST", "/api/v1/users/", admins(201), {"username": "new"}),
        ("PATCH", f"/api/v1/users/{u}/", admins(200), {"role": "admin"}),
    ]


class Walker:
    """Sends a request as anyone, and undoes it. It keeps one client, since each new one loads the middleware."""

    def __init__(self, cast):
        self.client = Client(raise_request_exception=False)
        users = {role: getattr(cast, role) for role in ROLES[1:]}
        self.sessions = {role: cast.browser(user).session.session_key for role, user in users.items()}
        self.tokens = {role: create_token(user, "walk")[1] for role, user in users.items()}
        Cluster.objects.create(name="elsewhere")
        narrow = {
            "read": {"scope": "read"},
            "upload": {"scope": "upload"},
            "what-if": {"scope": "what-if"},
            "tied": {"cluster": "elsewhere"},
        }
        self.tokens |= {name: create_token(cast.admin, "walk", **limits)[1] for name, limits in narrow.items()}
        Token.objects.update(last_used_at=timezone.now())  # spares each request a write

    def send(self, who, method, path, body=None):
        self.client.cookies.clear()
        with transaction.atomic():
            if path.startswith("/api/"):
                headers = {"Authorization": f"Bearer {self.tokens[who]}"} if who in self.tokens else {}
                data = b"" if body is None else body if isinstance(body, str | bytes) else json.dumps(body)
                response = self.client.generic(method, path, data, "application/json", headers=headers)
            else:
                if who in self.sessions:
                    self.client.cookies[settings.SESSION_COOKIE_NAME] = self.sessions[who]
                response = getattr(self.client, method.lower())(path, body)
            transaction.set_rollback(True)
        return response


def status(role, response):
    refused = response.status_code == 401 or response.get("Location", "").startswith("/sign-in/")
    return IN if refused and role == "anonymous" else response.status_code


def match(path):
    return resolve(path.partition("?")[0])


def every_route(patterns, prefix=""):
    for each in patterns:
        route = prefix + str(each.pattern).removeprefix("^")
        yield from every_route(each.url_patterns, route) if isinstance(each, URLResolver) else [route]


def faults_of_narrow_tokens(walker, by_role, method, path, *body):
    """The tokens are an admin's, so only their own limits can stop them."""
    read, upload, tied = (walker.send(who, method, path, *body) for who in ("read", "upload", "tied"))
    admin = by_role["admin"].status_code
    if read.status_code != (admin if method == "GET" else 403):
        yield f"a read token gets {read.status_code}"
    asks = method == "GET" or match(path).view_name in ("api:run-list", "api:policy-diff")
    if (got := walker.send("what-if", method, path, *body).status_code) != (admin if asks else 403):
        yield f"a what-if token gets {got}"
    # The snapshots in the table are the editor's, so they are not among its own uploads.
    open_to_uploads = {("POST", "api:snapshot-list"): admin, ("GET", "api:snapshot-detail"): 404}
    if upload.status_code != open_to_uploads.get((method, match(path).view_name), 403):
        yield f"an upload token gets {upload.status_code}"
    if tied.status_code not in (400, 403, 404) and not is_harmless(tied, by_role["outsider"], method):
        yield f"a token for another cluster gets {tied.status_code}: {tied.getvalue()[:200]}"


def is_harmless(tied, outsider, method):
    """It names nothing of prod, and is what someone with no access gets, or a list of its own cluster's things."""
    if tied.status_code >= 300 or re.search(rb"\bprod\b", tied.getvalue()):
        return False
    if method == "GET" and (rows := listed(tied)) is not None:
        return all("elsewhere" in row.values() or row in (listed(outsider) or []) for row in rows)
    return outsider.status_code == tied.status_code


def listed(response):
    body = response.json() if response["Content-Type"] == "application/json" else None
    return body.get("results") if isinstance(body, dict) else None


def whole_table(cast):
    """A job that one module leaves queued is held back, or the next would run it along with its own."""
    others = [import_module(f"tests.portal.{path.stem}") for path in sorted(Path(__file__).parent.glob("routes_*.py"))]
    table, held = [], []
    for rows in [*(module.routes for module in others), routes]:
        table += rows(cast)
        held += Job.objects.filter(state="queued").values_list("pk", flat=True)
        Job.objects.filter(pk__in=held).update(state="running")
    Job.objects.filter(pk__in=held).update(state="queued")
    return table


def test_every_route_gives_each_role_and_each_narrow_token_what_it_should(cast, monkeypatch, settings):
    monkeypatch.setattr("dra_portal.jobs.services.MAX_WAIT_SECONDS", 0)  # no worker would end the wait
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    table = whole_table(cast)
    unknown = set(every_route(get_resolver().url_patterns)) - {match(path).route for _, path, *_ in table}
    faults = [f"{route} has no row" for route in sorted(unknown)]
    walker = Walker(cast)
    for method, path, expected, *body in table:
        by_role = {role: walker.send(role, method, path, *body) for role in ROLES}
        got = tuple(status(role, response) for role, response in by_role.items())
        found = [] if got == expected else [f"{got} instead of {expected}"]
        if path.startswith("/api/") and expected[0] == IN:
            found += faults_of_narrow_tokens(walker, by_role, method, path, *body)
        faults += [f"{method} {path}: {fault}" for fault in found]
    assert not faults, "\n".join(faults)


def test_lists_hold_nothing_of_other_clusters(cast):
    cast.run(cast.snapshot())
    for name in ("clusters", "snapshots", "runs"):
        assert Api(cast.viewer).get(f"{name}/").json()["count"] == 1
        assert Api(cast.outsider).get(f"{name}/").json()["count"] == 0
    for path in ("/", "/runs/", "/upload/"):
        assert b"prod" not in cast.browser(cast.outsider).get(path).content


def test_an_editor_has_access_to_a_cluster_that_their_upload_creates(cast):
    snapshot = Api(cast.outsider).done("snapshots/?cluster=lab", samples.dump(samples.cluster()))
    assert (snapshot["state"], snapshot["cluster"]) == ("succeeded", "lab")
    assert cast.api.get(f"snapshots/{snapshot['id']}/").status_code == 404


def test_only_the_author_and_admins_read_the_text_of_a_what_if(cast):
    tainted = samples.cluster(1)
    tainted[1]["spec"] = {"taints": [{"key": "reserved", "effect": "NoSchedule"}]}
    run = cast.run(cast.snapshot(tainted), samples.text(samples.claim("new"), samples.pod("new")))
    for user in (cast.editor, cast.admin, cast.colleague, cast.viewer):
        browser = cast.browser(user)
        seen = [browser.get(path).text for path in (f"/runs/{run.pk}/", f"/api/v1/runs/{run.pk}/")]
        assert [samples.SECRET in text for text in seen] == [user in (cast.editor, cast.admin)] * 2
    export = cast.browser(cast.viewer).get(f"/runs/{run.pk}/export/").text
    assert "reserved" in export and samples.SECRET not in export


def test_a_browser_session_reads_the_api_but_cannot_write_to_it(cast):
    browser = cast.browser(cast.admin)
    assert browser.get("/api/v1/clusters/").status_code == 200
    assert browser.post("/api/v1/clusters/", {"name": "x"}, "application/json").status_code == 401


def test_polling_after_being_signed_out_reloads_the_page(cast):
    response = Client().get("/snapshots/1/progress/", headers={"HX-Request": "true"})
    assert response["HX-Refresh"] == "true"
