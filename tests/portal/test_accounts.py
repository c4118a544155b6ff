import re

from django.test import Client

from dra_portal.accounts.models import Token, User
from tests.portal.cast import Api


def get_clusters(secret):
    return Client().get("/api/v1/clusters/", headers={"Authorization": f"Bearer {secret}"})


def test_a_token_is_shown_once_and_stored_hashed(cast):
    made = cast.api.post("tokens/", {"name": "pipeline"}).json()
    assert get_clusters(made["token"]).status_code == 200
    assert made["token"] not in str(list(Token.objects.values()))
    listed = cast.api.get("tokens/?name=pipeline")
    assert made["token"] not in listed.text
    assert listed.json()["results"][0]["lastUsedAt"]


def test_a_revoked_token_and_a_deactivated_users_token_stop_working(cast):
    made = cast.api.post("tokens/", {}).json()
    cast.api.send("DELETE", f"tokens/{made['id']}/")
    assert get_clusters(made["token"]).json()["detail"] == "The token is unknown or revoked."
    Api(cast.admin).send("PATCH", f"users/{cast.editor.pk}/", {"active": False})
    assert cast.api.get("clusters/").status_code == 401


def test_a_read_only_token_cannot_write_or_mint_a_better_one(cast):
    api = Api(cast.admin, read_only=True)
    assert api.get("clusters/").status_code == 200
    for path in ("tokens/", "clusters/", "runs/", "snapshots/?cluster=prod"):
        assert api.post(path, {"name": "x"}).json() == {"detail": "This token is read-only.", "errors": []}


def test_a_misspelt_read_only_flag_makes_no_token(cast):
    assert cast.api.post("tokens/", {"read_only": True}).json()["errors"] == [
        {"path": "read_only", "message": "Unknown field. Did you mean readOnly?"}
    ]


def test_an_admin_adds_a_user_who_signs_in_and_sees_the_cluster(cast):
    fields = {"username": "newcomer", "role": "viewer", "clusters": ["prod"], "is_active": "on"}
    password = re.search(r"<code>(.+?)</code>", cast.browser(cast.admin).post("/users/new/", fields).text)[1]
    page = Client().post("/sign-in/", {"username": "newcomer", "password": password}, follow=True)
    assert "prod" in page.text


def test_a_name_that_is_taken_is_refused_on_the_form(cast):
    page = cast.browser(cast.admin).post("/users/new/", {"username": "viewer", "role": "admin"})
    assert "already exists" in page.text
    assert User.objects.get(username="viewer").role == "viewer"


def test_admins_cannot_lock_themselves_out(cast):
    for change in ({"role": "viewer"}, {"active": False}):
        assert Api(cast.admin).send("PATCH", f"users/{cast.admin.pk}/", change).status_code == 400
    assert User.objects.filter(username="admin", role="admin", is_active=True).exists()


def test_taking_a_member_off_a_cluster_ends_their_access(cast):
    snapshot = cast.snapshot()
    cast.browser(cast.admin).post(f"/clusters/{cast.cluster.pk}/settings/", {"name": "prod", "members": ["outsider"]})
    assert Api(cast.viewer).get(f"snapshots/{snapshot.pk}/devices/").status_code == 404
    assert Api(cast.outsider).get(f"snapshots/{snapshot.pk}/devices/").status_code == 200
