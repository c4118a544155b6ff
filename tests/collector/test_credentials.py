"""Finding the cluster, and pushing to a portal, without giving a token away."""

import base64
import gzip
import json
import os
import shutil
import socket
import socketserver
import ssl
import sys
import tempfile
import threading
import time
from datetime import UTC, datetime, timedelta

import jwt
import pytest
import trustme

from dra_portal.collector import transport
from tests.collector import mocks
from tests.collector.mocks import TOKEN, ApiServer, Mock, fingerprint, kubeconfig, refusal

UPLOADS, SECRET = "/api/v1/snapshots/", "portal-token-51d2"


def test_the_first_files_context_is_current_as_for_kubectl(server, collect, tmp_path, monkeypatch):
    with ApiServer().serving() as other:
        files = [tmp_path / "absent", tmp_path / "kubeconfig", kubeconfig(tmp_path / "second", other.url, name="other")]
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
        assert collect()[0] == 0 and server.requests and not other.requests
        server.requests.clear()
        assert collect("--context", "other")[0] == collect("--kubeconfig", files[2])[0] == 0
        assert len(other.asked("/version")) == 2 and not server.requests


def test_a_token_comes_from_a_file_or_a_plugin(server, collect, tmp_path):
    (tmp_path / "secret").write_text(f"{TOKEN}\n")
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": TOKEN}})
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", f"print({answer!r})"]}
    for user in ({"tokenFile": "secret"}, {"exec": plugin}):
        assert collect("--kubeconfig", kubeconfig(tmp_path / "other", server.url, user))[0] == 0


def test_the_servers_certificate_is_checked_and_no_file_is_left_behind(collect, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with ApiServer().serving(right := trustme.CA()) as secure:
        for authority, expected in ((trustme.CA(), 1), (right, 0), (right, 0)):
            trust = {"certificate-authority-data": base64.b64encode(authority.cert_pem.bytes()).decode()}
            status, _, err = collect("--kubeconfig", kubeconfig(tmp_path / "other", secure.url, **trust))
            assert status == expected and ("certificate verify failed" in err) == bool(expected)
            assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda text: text.replace('"user": {"token"', '"token": {"token"'), "`user` is missing"),
        (lambda text: text.replace(f'{TOKEN}"', TOKEN), "line 1: this is not valid YAML"),
        (lambda text: text.replace(TOKEN, f"{TOKEN}\\nmore"), "has a line break"),
        (lambda text: text.replace('-context": "mock', '-context": "gone'), "there is no context named gone"),
        (lambda text: text.replace('"current-context": "mock",', ""), "no current context"),
        (lambda text: text.replace('"server": "http', '"server": "ftp'), "`server` must be an address"),
        (lambda text: text.replace('"users": [', '"users": [3, '), "malformed"),
        (lambda text: f"[{text}]", "is not a kubeconfig"),
    ],
)
def test_a_bad_kubeconfig_is_named_but_never_quoted(server, collect, tmp_path, edit, words):
    (file := tmp_path / "bad").write_text(edit((tmp_path / "kubeconfig").read_text()))
    status, _, err = collect("--kubeconfig", file)
    assert status == 1 and words in err and TOKEN not in err and not server.requests


def test_a_missing_kubeconfig_or_account_does_not_fall_back_to_another_cluster(server, collect, tmp_path):
    assert "There is no kubeconfig at" in collect("--kubeconfig", tmp_path / "typo")[2]
    assert "service account cannot be used" in collect("--in-cluster")[2]
    assert not server.requests


@pytest.fixture
def portal(monkeypatch):
    monkeypatch.setenv("DRA_PORTAL_TOKEN", SECRET)
    with Mock().serving() as portal:
        yield portal


def test_a_push_is_retried_under_one_key_and_waits_for_the_import(collect, portal):
    portal.script[UPLOADS] = [lambda: None, refusal(503), refusal(429), (202, {"id": 7, "state": "queued"})]
    portal.script[f"{UPLOADS}7/"] = [(200, {"id": 7, "state": "succeeded"})]
    status, out, err = collect("--push", f"{portal.url}/", "--cluster", "a&b", "--feature-gates", "DRAAdminAccess=true")
    assert (status, out) == (0, "") and "Stored as snapshot 7" in err and SECRET not in err
    tries = portal.asked(UPLOADS)
    assert len(tries) == 4 and len({(each.headers["Idempotency-Key"], each.body) for each in tries}) == 1
    digest = fingerprint(json.loads(gzip.decompress(tries[0].body))["items"])
    assert tries[0].query == {"cluster": "a&b", "featureGates": "DRAAdminAccess=true", "fingerprint": digest}
    assert tries[0].headers["Authorization"] == f"Bearer {SECRET}"
    collect("--push", portal.url, "--cluster", "a&b")
    assert portal.requests[-1].headers["Idempotency-Key"] != tries[0].headers["Idempotency-Key"]


def test_a_refused_or_failed_upload_fails_the_command(collect, portal):
    failed = {"id": 7, "state": "failed", "errors": [{"message": "Too many objects."}]}
    portal.script[UPLOADS] = [(403, {"detail": "This token is read-only."}), (201, failed), (200, b"<html>")]
    for words in ("403 (This token is read-only.)", "Too many objects.", "not a JSON object"):
        status, _, err = collect("--push", portal.url, "--cluster", "prod")
        assert status == 1 and words in err


def test_no_token_follows_a_redirect_or_a_location(server, collect, portal):
    with Mock().serving() as elsewhere:
        away = {"Location": f"{elsewhere.url}{UPLOADS}"}
        portal.script[UPLOADS] = [refusal(307, **away), (202, {"id": 7, "state": "queued"}, away)]
        portal.script[f"{UPLOADS}7/"] = [refusal(302, **away)]
        server.script["/version"] = [refusal(302, **away)]
        for _ in range(3):
            status, _, err = collect("--push", portal.url, "--cluster", "prod")
            assert status == 1 and "redirect" in err
        assert len(portal.requests) == 3 and not elsewhere.requests


def test_a_portals_own_authority_and_a_token_file(collect, tmp_path):
    (tmp_path / "portal-token").write_text(f"{SECRET}\n")
    with Mock().serving(authority := trustme.CA()) as portal:
        authority.cert_pem.write_to_path(tmp_path / "portal.pem")
        portal.script[UPLOADS] = [(200, {"id": 3, "state": "succeeded", "unchanged": True})]
        push = ("--push", portal.url, "--cluster", "prod", "--token-file", tmp_path / "portal-token")
        assert "certificate verify failed" in collect(*push)[2] and not portal.requests
        status, _, err = collect(*push, "--ca-file", tmp_path / "portal.pem")
        assert status == 0 and "Unchanged since snapshot 3" in err
        assert portal.requests[0].headers["Authorization"] == f"Bearer {SECRET}"


def test_slips_are_caught_before_the_cluster_is_read_and_show_no_token(server, collect, portal, monkeypatch):
    monkeypatch.delenv("DRA_PORTAL_TOKEN")
    push = ("--push", portal.url, "--cluster", "prod")
    for arguments, words in (
        (push, "needs a token"),
        ((*push, "--token", SECRET), "never an argument"),
        ((*push, "--token-file", SECRET), "Cannot read the file"),
        (push[:2], "needs --cluster"),
        (push[2:], "--cluster needs --push"),
        (("--page-size", 0), "above zero"),
    ):
        status, _, err = collect(*arguments)
        assert status and words in err and SECRET not in err
    monkeypatch.setenv("DRA_PORTAL_TOKEN", SECRET)
    err = collect("--push", portal.url.replace("//", f"//me:{SECRET}@"), "--cluster", "prod")[2]
    assert "no user" in err and SECRET not in err
    assert not server.requests and not portal.requests


def test_certificates_are_not_held_to_the_strict_rules_that_older_clusters_break(monkeypatch):
    """Python turns them on from 3.13."""
    usual = ssl.create_default_context

    def strict(**options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    context = transport.trusting(None)
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT and context.verify_mode == ssl.CERT_REQUIRED


@pytest.mark.parametrize(("seconds_left", "status"), [(3600, 0), (60, 0), (-60, 1)])
def test_an_oidc_refresh_token_is_never_spent(server, collect, tmp_path, monkeypatch, seconds_left, status):
    token = jwt.encode({"exp": int(time.time()) + seconds_left}, "k" * 32)
    monkeypatch.setattr(mocks, "TOKEN", token)
    with Mock().serving() as provider:
        config = {"id-token": token, "refresh-token": "r", "client-id": "c", "client-secret": "s"}
        user = {"auth-provider": {"name": "oidc", "config": config | {"idp-issuer-url": provider.url}}}
        found, _, err = collect("--kubeconfig", kubeconfig(tmp_path / "other", server.url, user))
    assert (found, "Run kubectl once" in err, provider.requests) == (status, bool(status), [])


def with_plugin(server, tmp_path, script, **fields):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", script]}
    return "--kubeconfig", kubeconfig(tmp_path / "other", server.url, {"exec": plugin | fields})


def test_a_plugins_prompt_is_shown_and_a_short_lived_token_is_asked_for_once(server, collect, tmp_path):
    expiry = f"{datetime.now(UTC) + timedelta(minutes=2):%Y-%m-%dT%H:%M:%SZ}"
    answer = json.dumps({"kind": "ExecCredential", "status": {"token": TOKEN, "expirationTimestamp": expiry}})
    script = f"import sys; print('Enter the code ABCD', file=sys.stderr); print({answer!r})"
    status, out, err = collect(*with_plugin(server, tmp_path, script))
    assert (status, err.count("Enter the code ABCD")) == (0, 1) and "ABCD" not in out


@pytest.mark.parametrize(
    ("script", "fields", "words"),
    [
        ("import time; time.sleep(30)", {}, "gave no answer in 1 s"),
        ("", {"command": "./absent-plugin", "installHint": "Install it\nfirst."}, "Install it first."),
        ("raise SystemExit(3)", {}, "failed with status 3"),
        (f"print({TOKEN!r})", {}, "did not print an ExecCredential"),
    ],
)
def test_a_plugin_that_fails_is_named_and_nothing_is_asked_without_it(server, collect, tmp_path, script, fields, words):
    status, _, err = collect(*with_plugin(server, tmp_path, script, **fields), "--timeout", 1)
    assert status == 1 and words in err and TOKEN not in err and not server.requests


def test_a_proxy_url_gets_its_password_and_is_not_overridden_by_no_proxy(server, collect, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ApiServer().serving() as proxy:
        address = {"proxy-url": proxy.url.replace("//", "//me:p%40ss@")}
        assert collect("--kubeconfig", kubeconfig(tmp_path / "other", server.url, **address))[0] == 0
    assert proxy.requests[0].headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert not server.requests


def test_a_socks_proxy_is_used(server, collect, tmp_path):
    class Socks(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            ports.add(int.from_bytes(self.rfile.read(10)[-2:]))
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", server.port)) as target:
                target.sendall(self.request.recv(65536))
                shutil.copyfileobj(target.makefile("rb"), self.wfile)

    ports = set()
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        address = {"proxy-url": f"socks5://127.0.0.1:{proxy.server_address[1]}"}
        status = collect("--kubeconfig", kubeconfig(tmp_path / "other", server.url, **address))[0]
        proxy.shutdown()
    assert (status, ports) == (0, {server.port})
