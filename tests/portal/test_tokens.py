"""Scopes, clusters and expiry."""

import io
import re
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.test import Client
from django.utils import timezone

from dra_portal.accounts.models import Token
from dra_portal.snapshots.models import Cluster
from tests.portal import samples
from tests.portal.cast import Api, work_off

DUMP = samples.dump(samples.cluster())
CONTENTS = ("verdict", "kubernetes", "featureGates", "counts", "caveats", "skipped", "skippedCount")


def get(secret, path):
    return Client().get(f"/api/v1/{path}", headers={"Authorization": f"Bearer {secret}"})


def days_left(token):
    return round((token.expires_at - timezone.now()) / timedelta(days=1))


def test_an_upload_token_reads_the_state_of_its_upload_and_none_of_its_contents(cast):
    theirs, api = cast.snapshot(), Api(cast.admin, scope="upload")
    seen = api.done("snapshots/?cluster=lab", DUMP)
    assert (seen["state"], seen["cluster"]) == ("succeeded", "lab")
    assert [seen[key] for key in CONTENTS] == [None] * len(CONTENTS)
    assert Api(cast.admin).get(f"snapshots/{seen['id']}/").json()["counts"]
    assert api.get(f"snapshots/{seen['id']}/nodes/").status_code == 403
    assert api.get(f"snapshots/{theirs.pk}/").status_code == 404


def test_waiting_for_an_upload_shows_no_more_of_it(cast, monkeypatch):
    monkeypatch.setattr("dra_portal.jobs.services.wait", lambda job, seconds: work_off() or True)
    response = Api(cast.admin, scope="upload").post("snapshots/?cluster=prod&wait=5", DUMP)
    assert (response.status_code, response.json()["state"], response.json()["counts"]) == (201, "succeeded", None)


def test_an_upload_token_learns_why_its_upload_failed(cast):
    seen = Api(cast.editor, scope="upload").done("snapshots/?cluster=prod", b"{not a dump")
    assert seen["state"] == "failed" and seen["errors"][0]["message"]


def test_a_token_for_one_cluster_uploads_to_no_other_and_creates_none(cast):
    api = Api(cast.admin, cluster="prod")

    def as_form(query, **fields):
        return api.client.post(f"/api/v1/snapshots/{query}", {"files": SimpleUploadedFile("d.json", DUMP), **fields})

    refusals = [
        api.post("snapshots/?cluster=lab", DUMP),
        api.post("snapshots/?cluster=prod&cluster=lab", DUMP),
        as_form("?cluster=prod", cluster="lab"),
        api.post("clusters/", {"name": "lab"}),
    ]
    assert {each.json()["detail"] for each in refusals} == {"This token is only for the cluster prod."}
    assert not Cluster.objects.filter(name="lab").exists()
    assert as_form("", cluster="prod").status_code == api.post("snapshots/?cluster=prod", DUMP).status_code == 202


def test_an_admins_token_for_one_cluster_manages_that_cluster_and_not_the_portal(cast):
    api = Api(cast.admin, cluster="prod")
    assert api.send("PATCH", f"clusters/{cast.cluster.pk}/", {"description": "x"}).status_code == 200
    assert [api.get(path).status_code for path in ("users/", "audit/")] == [403, 403]
    assert api.send("PATCH", f"teams/{cast.team.pk}/", {"clusters": []}).status_code == 403
    assert [each["id"] for each in api.get("tokens/").json()["results"]] == [api.token.pk]


def test_a_token_loses_its_cluster_with_its_user_and_goes_when_the_cluster_does(cast):
    api = Api(cast.viewer, cluster="prod")
    cast.cluster.members.remove(cast.viewer)
    assert api.get("clusters/").json()["count"] == 0
    cast.cluster.delete()
    assert api.get("clusters/").status_code == 401


def test_an_expired_token_says_so(cast):
    api = Api(cast.editor, days=1)
    assert api.get("clusters/").status_code == 200
    Token.objects.filter(pk=api.token.pk).update(expires_at=timezone.now())
    assert api.get("clusters/").status_code == 401
    assert api.get("clusters/").json()["detail"].startswith("The token expired on 20")
    assert ">expired<" in cast.browser(cast.editor).get("/tokens/").text


def test_a_token_makes_none_that_outlasts_or_outranks_it(cast):
    Cluster.objects.create(name="lab")
    api = Api(cast.admin, cluster="prod", days=7)
    for fields in ({}, {"cluster": None}):
        child = Token.objects.get(pk=api.post("tokens/", fields).json()["id"])
        assert (child.cluster, child.expires_at) == (cast.cluster, api.token.expires_at)
    assert days_left(Token.objects.get(pk=api.post("tokens/", {"days": 2}).json()["id"])) == 2
    for name, value in {"days": 8, "cluster": "lab"}.items():
        assert api.post("tokens/", {name: value}).json()["errors"][0]["path"] == name


def test_read_only_is_the_scope_read(cast):
    for fields in ({"readOnly": True}, {"scope": "read"}):
        made = cast.api.post("tokens/", fields).json()
        assert (made["scope"], made["readOnly"], made["cluster"], made["expiresAt"]) == ("read", True, None, None)


def test_a_request_that_cannot_be_honoured_makes_no_token(cast):
    api = Api(cast.viewer)
    Cluster.objects.create(name="lab")
    for path, fields in [
        ("scope", {"scope": "write"}),
        ("scope", {"scope": "upload"}),
        ("scope", {"scope": "full", "readOnly": True}),
        ("cluster", {"cluster": "lab"}),
        ("cluster", {"cluster": ""}),
        ("days", {"days": 0}),
        ("days", {"days": 10**12}),
        ("expiresAt", {"expiresAt": "2030-01-01T00:00:00Z"}),
    ]:
        assert [each["path"] for each in api.post("tokens/", fields).json()["errors"]] == [path]
    assert cast.viewer.tokens.count() == 1


def test_the_page_makes_a_narrow_token(cast):
    page = cast.browser(cast.editor).post("/tokens/", {"name": "ci", "scope": "upload", "cluster": "prod", "days": 30})
    token = Token.objects.get(name="ci")
    assert (token.scope, token.cluster, days_left(token)) == ("upload", cast.cluster, 30)
    assert get(re.search(r"dra_[\w-]{43}", page.text)[0], "clusters/").status_code == 403


def test_the_command_makes_a_collectors_token_and_its_cluster(cast):
    out, err = io.StringIO(), io.StringIO()
    call_command("token", "editor", "--scope=upload", "--cluster=lab", "--days=3", stdout=out, stderr=err)
    token = Token.objects.get(digest=Token.digest_of(out.getvalue().strip().encode()))
    assert (token.scope, token.cluster.name, days_left(token)) == ("upload", "lab", 3)
    assert err.getvalue() == "Created the cluster lab.\n"
    with pytest.raises(CommandError, match="There is no cluster prdo"):
        call_command("token", "editor", "--read-only", "--cluster=prdo")
    with pytest.raises(CommandError, match="from 1 to 3650"):
        call_command("token", "editor", "--scope=upload", "--cluster=other", "--days=0")
    assert not Cluster.objects.filter(name="other").exists()


def test_tokens_from_before_scopes_keep_their_rights(cast):
    """Takes the table back by hand, since the migration has no way back."""
    loader, before = MigrationLoader(connection), ("accounts", "0003_scopes_and_identities")
    state = loader.project_state(before)
    old = state.apps.get_model("accounts", "Token")
    with connection.schema_editor() as editor:
        editor.add_field(old, old._meta.get_field("read_only"))
    for secret in ("reader", "writer"):
        old.objects.create(
            user_id=cast.editor.pk, digest=Token.digest_of(secret.encode()), read_only=secret == "reader"
        )
    with connection.schema_editor() as editor:
        loader.get_migration("accounts", "0004_read_only_is_a_scope").apply(state, editor)
    if connection.vendor == "sqlite":  # it has made the table anew, without the column that came later
        with connection.schema_editor() as editor:
            editor.add_field(Token, Token._meta.get_field("made_by"))
    for secret, status in {"reader": 403, "writer": 201}.items():
        assert get(secret, "clusters/").json()["count"] == 1
        headers = {"Authorization": f"Bearer {secret}"}
        assert Client().post("/api/v1/tokens/", {}, "application/json", headers=headers).status_code == status


def test_revoking_a_token_revokes_those_that_it_made_and_no_other(cast):
    def made_with(secret):
        headers = {"Authorization": f"Bearer {secret}"}
        return Client().post("/api/v1/tokens/", {}, "application/json", headers=headers).json()

    child, unrelated = cast.api.post("tokens/", {}).json(), Api(cast.editor)
    grandchild = made_with(child["token"])
    assert unrelated.send("DELETE", f"tokens/{cast.api.token.pk}/").status_code == 204
    assert [get(each["token"], "clusters/").status_code for each in (child, grandchild)] == [401, 401]
    assert list(Token.objects.all()) == [unrelated.token]


def test_deactivating_a_user_ends_their_sessions_for_good(cast):
    browser, admin = cast.browser(cast.editor), Api(cast.admin)
    assert browser.get("/").status_code == 200
    for active in (False, True):
        admin.send("PATCH", f"users/{cast.editor.pk}/", {"active": active})
    assert browser.get("/").status_code == 302
    cast.editor.refresh_from_db()
    assert cast.browser(cast.editor).get("/").status_code == 200
