"""Single sign-on, against a real provider on loopback."""

import runpy
import time
from urllib.parse import parse_qsl, urlsplit

import flask
import jwt
import pytest
import requests
import trustme
from cryptography.hazmat.primitives.asymmetric import rsa
from django.core.exceptions import ImproperlyConfigured
from django.test import Client
from mozilla_django_oidc.utils import generate_code_challenge
from oidc_provider_mock import run_server_in_thread
from playwright.sync_api import expect

from dra_portal.accounts.models import AuditEntry, User
from dra_portal.teams.sso import identities
from dra_portal.teams.sso import provider as sso
from tests.collector.mocks import Mock
from tests.portal.axe import assert_accessible
from tests.portal.cast import Api

ACCESS_SETTINGS = sso.__file__.replace("teams/sso/provider.py", "settings/access.py")
VARIABLES = {"DRA_PORTAL_OIDC_CLIENT_ID": "portal", "DRA_PORTAL_OIDC_CLIENT_SECRET": "s3cret"}


@pytest.fixture(scope="module")
def server():
    with run_server_in_thread(require_nonce=True) as server:
        yield server


@pytest.fixture
def issuer(server):
    return f"http://127.0.0.1:{server.server_port}"


class Visitor:
    def __init__(self, issuer):
        self.issuer, self.client = issuer, Client(headers={"Host": "localhost"})

    def callback(self, sub="u1", query="", **form):
        """The address that the provider sends them back to."""
        self.client.cookies.clear()
        self.asked = self.client.get(f"/sso/{query}")["Location"]
        return requests.post(self.asked, {"sub": sub, **form}, allow_redirects=False).headers["Location"]

    def sign_in(self, sub="u1", **claims):
        requests.put(f"{self.issuer}/users/{sub}", json=claims).raise_for_status()
        return self.client.get(self.callback(sub))

    @property
    def user(self):
        return User.objects.filter(pk=self.client.session.get("_auth_user_id")).first()

    @property
    def rights(self):
        return self.user.role, [team.name for team in self.user.teams.all()]


@pytest.fixture
def visitor(cast, issuer, settings):
    settings.OIDC_ISSUER, settings.OIDC_RP_CLIENT_ID, settings.OIDC_RP_CLIENT_SECRET = issuer, "portal", "s3cret"
    settings.OIDC_ADMIN_GROUPS, settings.OIDC_EDITOR_GROUPS = ["platform"], ["staff"]
    for team, group in ((cast.team, "ml"), (cast.other_team, "web")):
        team.groups = [group]
        team.save()
    return Visitor(issuer)


@pytest.fixture
def reissue(server, monkeypatch):
    """Has the provider's ID tokens say something else, under its own key unless another is given."""
    get_token = sso.Backend.get_token
    with server.app.test_request_context():
        server.app.preprocess_request()
        own = flask.g.oidc_provider_mock_storage.jwk.as_pem(is_private=True)

    def reissue(key=own, algorithm="RS256", **changes):
        def changed(backend, payload):
            answer = get_token(backend, payload)
            claims = jwt.decode(answer["id_token"], options={"verify_signature": False}) | changes
            kept = {name: value for name, value in claims.items() if value is not None}
            return answer | {"id_token": jwt.encode(kept, key, algorithm)}

        monkeypatch.setattr(sso.Backend, "get_token", changed)

    return reissue


def test_groups_give_the_role_and_teams_and_leaving_them_takes_those_back(visitor):
    assert visitor.sign_in(preferred_username="analyst", groups=["staff", "ml", "other"])["Location"] == "/"
    assert (visitor.user.username, visitor.rights) == ("analyst", ("editor", ["ml-team"]))
    assert "prod" in visitor.client.get("/").text
    assert visitor.client.session.get_expiry_age() <= 12 * 3600
    visitor.sign_in(preferred_username="renamed", groups=["platform", "staff", "web"])
    assert (visitor.user.username, visitor.rights) == ("analyst", ("admin", ["web-team"]))
    visitor.sign_in()
    assert visitor.rights == ("viewer", []) and "prod" not in visitor.client.get("/").text
    assert "role: admin → viewer; teams: -web-team" in AuditEntry.objects.filter(action="user.changed")[0].detail


def test_what_an_admin_granted_by_hand_outlasts_the_group(cast, visitor):
    admin = Api(cast.admin)
    visitor.sign_in(groups=["ml", "web"])
    admin.send("PATCH", f"users/{visitor.user.pk}/", {"role": "editor"})
    admin.send("PATCH", f"teams/{cast.team.pk}/", {"members": ["u1"]})
    visitor.sign_in(groups=["platform", "ml", "web"])
    # Saving what is there grants nothing.
    for url in (f"users/{visitor.user.pk}/", f"teams/{cast.other_team.pk}/"):
        assert admin.send("PATCH", url, admin.get(url).json()).status_code == 200
    assert visitor.rights == ("admin", ["ml-team", "web-team"])
    visitor.sign_in(groups=[])
    assert visitor.rights == ("editor", ["ml-team"])


def test_taking_a_group_off_a_team_removes_its_people_at_once(cast, visitor):
    visitor.sign_in(groups="ml")
    admin, url = Api(cast.admin), f"teams/{cast.team.pk}/"
    assert admin.get(url).json()["groupMembers"] == ["u1"]
    assert admin.send("PATCH", url, {"groups": []}).json()["members"] == ["editor"]
    assert visitor.rights == ("viewer", [])


def test_a_name_or_an_address_takes_over_no_account(cast, visitor):
    User.objects.create(username="analyst@example.com", role="admin", issuer="https://old.example", subject="u3")
    names = []
    for sub, claims in {
        "u1": {"preferred_username": "Admin"},
        "u2": {"preferred_username": "editor"},
        "u3": {"email": "analyst@example.com"},
        "u4": {"preferred_username": "<é>"},
    }.items():
        visitor.sign_in(sub, **claims)
        assert visitor.rights == ("viewer", [])
        names.append(visitor.user.username)
    assert names == ["Admin-2", "editor-2", "analyst@example.com-2", "user"]
    assert cast.browser(cast.admin).post(f"/users/{visitor.user.pk}/reset-password/").status_code == 409


def test_a_deactivated_user_stays_out(cast, visitor):
    visitor.sign_in()
    Api(cast.admin).send("PATCH", f"users/{visitor.user.pk}/", {"active": False})
    assert visitor.client.get("/").status_code == 302
    assert "deactivated" in visitor.sign_in(groups=["platform"]).text and visitor.user is None
    assert (AuditEntry.objects.first().action, AuditEntry.objects.first().subject) == ("sign-in.failed", "u1")


def test_an_id_token_that_is_not_for_this_sign_in_is_refused(visitor, reissue):
    for changes, words in [
        ({"iss": "https://other.example"}, "issuer"),
        ({"aud": "other"}, "Audience"),
        ({"aud": ["portal", "other"], "azp": "other"}, "another client"),
        ({"nonce": "other"}, "Nonce"),
        ({"exp": int(time.time()) - 600}, "expired"),
        ({"exp": None}, "exp"),
        ({"sub": "someone else"}, "someone other"),
        ({"key": rsa.generate_private_key(65537, 2048)}, "Signature"),
        ({"key": "s3cret" * 6, "algorithm": "HS256"}, "not signed with"),
        ({"key": None, "algorithm": "none"}, "not signed with"),
    ]:
        reissue(**changes)
        refusal = visitor.sign_in()
        assert (refusal.status_code, words in refusal.text, visitor.user) == (403, True, None), changes
    reissue(iat=int(time.time()) + 20)  # clocks differ
    assert visitor.sign_in().status_code == 302


def test_groups_may_be_nested_and_only_in_the_user_info(visitor, reissue, settings):
    settings.OIDC_GROUPS_CLAIM = "realm.roles"
    reissue(realm=None)
    visitor.sign_in(realm={"roles": ["ml"]})
    assert visitor.rights == ("viewer", ["ml-team"])
    assert "not a list of names" in visitor.sign_in(realm={"roles": [{"name": "ml"}]}).text


def test_groups_that_the_provider_withholds_are_not_lost_silently(visitor, reissue):
    visitor.sign_in(groups=["platform"])
    for pointer in ({"_claim_names": {"groups": "src1"}}, {"hasgroups": True}):
        refusal = visitor.sign_in(**pointer)
        assert "too many groups" in refusal.text and visitor.user is None
    assert User.objects.get(subject="u1").role == "admin"
    visitor.sign_in()
    assert "sent no groups" in visitor.client.get("/").text


def test_a_group_may_be_a_keycloak_path_or_an_ldap_name(visitor, monkeypatch, settings):
    visitor.sign_in(groups=["/platform", "/ml", "/other/web"])
    assert visitor.rights == ("admin", ["ml-team"])
    for text, names in {"cn=a,dc=x": ["cn=a,dc=x"], "cn=a,dc=x; b": ["cn=a,dc=x", "b"], "a, b": ["a", "b"]}.items():
        monkeypatch.setenv("DRA_PORTAL_OIDC_ADMIN_GROUPS", text)
        assert runpy.run_path(ACCESS_SETTINGS)["OIDC_ADMIN_GROUPS"] == names


def test_sign_in_can_be_limited_to_verified_addresses_of_some_domains(visitor, settings):
    settings.OIDC_DOMAINS = ["example.com"]
    for claims in ({"email": "a@example.com"}, {"email": "a@other.example", "email_verified": True}):
        assert "verified address" in visitor.sign_in(**claims).text and not User.objects.filter(subject="u1")
    assert visitor.sign_in(email="a@Example.com", email_verified=True).status_code == 302
    google = {"sub": "g", "email": "a@example.com", "email_verified": True}
    with pytest.raises(identities.SignInError):
        identities.sign_in("https://accounts.google.com", google)
    assert identities.sign_in("https://accounts.google.com", google | {"hd": "example.com"}).subject == "g"


def test_under_basic_authentication_the_client_is_not_named_in_the_body_too(visitor, monkeypatch):
    sent, send = [], requests.Session.send
    monkeypatch.setattr(
        requests.Session, "send", lambda self, asked, **more: sent.append(asked) or send(self, asked, **more)
    )
    assert visitor.sign_in().status_code == 302
    (exchange,) = [each for each in sent if each.url.endswith("/token")]
    assert exchange.headers["Authorization"].startswith("Basic ") and "client_" not in exchange.body


def test_the_name_comes_from_the_user_info_if_the_id_token_has_only_groups(visitor, reissue):
    reissue(preferred_username=None, email=None)
    visitor.sign_in(preferred_username="analyst", groups=["ml"])
    assert (visitor.user.username, visitor.rights) == ("analyst", ("viewer", ["ml-team"]))


def test_a_provider_with_a_private_authority_is_trusted_through_ssl_cert_file(visitor, settings, tmp_path, monkeypatch):
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    with Mock().serving(authority) as private:
        settings.OIDC_ISSUER = private.url
        assert "can set SSL_CERT_FILE" in visitor.client.get("/sso/").text
        monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        settings.OIDC_VERIFY_SSL = runpy.run_path(ACCESS_SETTINGS)["OIDC_VERIFY_SSL"]
        assert "answered 404" in visitor.client.get("/sso/").text


def test_the_code_is_bound_to_the_browser_that_asked_and_works_once(visitor, monkeypatch):
    sent, get_token = {}, sso.Backend.get_token
    monkeypatch.setattr(sso.Backend, "get_token", lambda self, form: sent.update(form) or get_token(self, form))
    back = visitor.callback(query="?next=/teams/")
    assert Client().get(back).status_code == 400
    assert visitor.client.get(back)["Location"] == "/teams/"
    challenge = dict(parse_qsl(urlsplit(visitor.asked).query))["code_challenge"]
    assert challenge == generate_code_challenge(sent["code_verifier"], "S256")
    assert "used already" in visitor.client.get(back).text
    assert visitor.client.get(visitor.callback(query="?next=https://other.example/"))["Location"] == "/"


def test_the_providers_failures_get_a_clear_page(visitor, issuer, settings):
    assert "The identity provider refused" in visitor.client.get(visitor.callback(action="deny")).text
    assert (
        "refused: Not assigned"
        in visitor.client.get(f"{visitor.callback()}&error=x&error_description=Not+assigned").text
    )
    wrong_code = visitor.client.get(visitor.callback().replace("code=", "code=x"))
    assert wrong_code.status_code == 502 and "400 (invalid_grant)" in wrong_code.text
    for settings.OIDC_ISSUER, words in ((f"{issuer}/", "calls itself"), (f"{issuer}/realm", "answered 404")):
        assert words in visitor.client.get("/sso/").text


def test_explicit_endpoints_need_no_discovery(visitor, issuer, settings, monkeypatch):
    monkeypatch.delattr(sso, "_discover")
    paths = {"authorization_endpoint": "oauth2/authorize", "token_endpoint": "oauth2/token", "jwks_uri": "jwks"}
    settings.OIDC_ENDPOINTS = {name: f"{issuer}/{path}" for name, path in paths.items()}
    settings.OIDC_TOKEN_USE_BASIC_AUTH = False
    assert visitor.sign_in().status_code == 302
    settings.OIDC_ENDPOINTS["jwks_uri"] = f"{issuer}/"
    assert "not what OpenID Connect specifies" in visitor.sign_in().text


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        (VARIABLES, "also needs DRA_PORTAL_OIDC_ISSUER"),
        ({"DRA_PORTAL_OIDC_USERINFO_URL": "https://id.example/me"}, "also needs DRA_PORTAL_OIDC_AUTHORIZATION_URL"),
        ({"DRA_PORTAL_PASSWORD_SIGN_IN": "off"}, "nobody can sign in"),
        ({"DRA_PORTAL_PASSWORD_SIGN_IN": "false"}, "must be on or off"),
    ],
)
def test_half_a_configuration_is_refused(monkeypatch, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ImproperlyConfigured, match=words):
        runpy.run_path(ACCESS_SETTINGS)


def test_in_a_browser_from_a_provider_that_is_down_at_first(browser, own_portal):
    with run_server_in_thread() as stopped:
        issuer = f"http://127.0.0.1:{stopped.server_port}"
    own_portal.env |= VARIABLES | {"DRA_PORTAL_OIDC_ISSUER": issuer, "DRA_PORTAL_OIDC_ADMIN_GROUPS": "x, platform"}
    with own_portal.serving("--no-worker"), browser.new_context(base_url=own_portal.url) as context:
        context.route(lambda url: not url.startswith((own_portal.url, issuer)), lambda route: route.abort())
        page = context.new_page()
        page.goto("/teams/")
        page.get_by_role("link", name="single sign-on").click()
        expect(page.get_by_text("cannot reach the identity provider")).to_be_visible()
        with run_server_in_thread(stopped.server_port):
            claims = {"email": "a.rather.long.name@example.com", "groups": ["platform"]}
            requests.put(f"{issuer}/users/u1", json=claims).raise_for_status()
            page.goto("/teams/")
            page.get_by_role("link", name="single sign-on").click()
            page.get_by_placeholder("sub").fill("u1")
            page.get_by_role("button", name="Authorize").click()
            page.get_by_role("link", name="Add a team").click()
        page.get_by_label("Name", exact=True).fill("data")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("data is saved.")).to_be_visible()
        assert_accessible(page, ["/teams/", "/teams/1/", "/audit/", "/sign-in/"])
        assert page.locator(".masthead").bounding_box()["height"] < 60, "the navigation wraps"
