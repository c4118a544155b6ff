from django.test import Client

from dra_portal.accounts import audit
from dra_portal.accounts.models import AuditEntry
from tests.portal.cast import Api


def test_changes_to_access_are_recorded_without_their_secrets(cast, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    admin, browser, chosen = Api(cast.admin), Client(), "a password of my own"
    AuditEntry.objects.all().delete()
    user = admin.post("users/", {"username": "new"}).json()
    for _ in range(2):  # the second changes nothing
        admin.send("PATCH", f"users/{user['id']}/", {"role": "editor"})
    browser.post("/sign-in/", {"username": "new", "password": user["password"]})
    browser.post("/password/", {"old_password": user["password"], "new_password1": chosen, "new_password2": chosen})
    token = admin.post("tokens/", {"name": "ci", "scope": "read", "cluster": "prod"}).json()
    admin.send("DELETE", f"tokens/{token['id']}/")
    team = admin.post("teams/", {"name": "data", "members": ["new"]}).json()
    admin.send("PATCH", f"teams/{team['id']}/", {"members": ["viewer"], "clusters": ["prod"]})
    admin.send("DELETE", f"teams/{team['id']}/")

    log, about_token = admin.get("audit/"), f"Token {token['id']} of admin, scope read, does not expire"
    assert [(e["actor"], e["token"], e["action"], e["subject"], e["detail"]) for e in log.json()["results"][::-1]] == [
        ("admin", "test", "user.created", "new", "name: new; role: viewer; active: yes"),
        ("admin", "test", "password.reset", "new", ""),
        ("admin", "test", "user.changed", "new", "role: viewer → editor"),
        ("new", "", "sign-in.succeeded", "new", "Password (from 127.0.0.1)"),
        ("new", "", "password.changed", "new", ""),
        ("admin", "test", "token.created", "ci", about_token),
        ("admin", "test", "token.revoked", "ci", about_token),
        ("admin", "test", "team.created", "data", "name: data; members: +new"),
        ("admin", "test", "team.changed", "data", "members: +viewer -new; clusters: +prod"),
        ("admin", "test", "team.deleted", "data", "name: data; members: +viewer; clusters: +prod"),
    ]
    assert not any(secret in log.text for secret in (user["password"], chosen, token["prefix"]))


def test_the_page_and_the_api_filter_and_page_alike(cast):
    admin, browser = Api(cast.admin), cast.browser(cast.admin)
    AuditEntry.objects.all().delete()
    for number in range(60):
        audit.record(cast.editor, "policy.saved", f"policy-{number}", "prod")
    audit.record(None, "snapshot.deleted", "<b>old\0", "lab", "By retention")
    for query, count in {
        "actor=editor&cluster=prod": 60,
        "action=snapshot.deleted": 1,
        "q=RETENTION": 1,
        "subject=policy-1": 1,
        "since=2999-01-01T00:00:00Z": 0,
        "until=2999-01-01": 61,
    }.items():
        assert admin.get(f"audit/?{query}").json()["count"] == count
        assert f">{count} result" in browser.get(f"/audit/?{query}", headers={"HX-Request": "true"}).text
    assert "&lt;b&gt;old" in browser.get("/audit/").text
    assert "51 to 61 of 61" in browser.get("/audit/?page=2").text
    assert admin.get("audit/?since=yesterday").json()["errors"][0]["path"] == "since"
    assert "since: Enter a valid date" in browser.get("/audit/?since=yesterday").text


def test_nobody_changes_the_log(cast):
    admin, entry = Api(cast.admin), f"audit/{AuditEntry.objects.first().pk}/"
    writes = [("POST", "audit/"), ("PUT", entry), ("PATCH", entry), ("DELETE", entry)]
    assert {admin.send(method, path, {}).status_code for method, path in writes} == {405}
