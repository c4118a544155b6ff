"""The compose file, run natively in the configuration for a TLS proxy."""

import json
import secrets
from contextlib import ExitStack

import pytest

from benchmarks.portal import EMBEDDED, eventually
from tests.deployment import compose
from tests.portal import samples
from tests.portal.server import Portal, need_servers

SECRETS = {name: secrets.token_hex(32) for name in ("DRA_PORTAL_SECRET_KEY", "POSTGRES_PASSWORD", "REDIS_PASSWORD")}
PROXY = {"DRA_PORTAL_URL": "https://dra.example.com", "DRA_PORTAL_TRUSTED_PROXY": "*"}
FORWARDED = {"Host": "dra.example.com", "X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.1, 192.0.2.7"}


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    done = compose.configure(tmp_path_factory.mktemp("compose"), SECRETS | PROXY)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="module")
def stack(services, tmp_path_factory):
    need_servers()
    with ExitStack() as exits:
        stack = compose.Stack(tmp_path_factory.mktemp("stack"), services, exits)
        stack.up()
        yield stack


@pytest.fixture(scope="module")
def web(stack):
    web = Portal(stack.folder, EMBEDDED)  # only its client is used
    web.url = f"http://127.0.0.1:{stack.ports['web']}"
    web.token = stack.exec("web", "dra-portal", "token", "admin", text=True).stdout.strip()
    return web


@pytest.mark.parametrize("absent", SECRETS)
def test_no_secret_has_a_default(tmp_path, absent):
    done = compose.configure(tmp_path, SECRETS | {absent: ""})
    assert done.returncode != 0 and absent in done.stderr


def test_the_image_is_not_root_and_only_the_web_port_is_published_on_loopback(services):
    assert services.keys() == {"web", "worker", "beat", "postgres", "redis"}
    assert int(compose.instruction("USER")) > 0
    published = [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])]
    assert published == [("web", "127.0.0.1")]


def test_the_services_become_healthy_and_answer_a_what_if(web):
    assert web.request("GET", "/readyz").json["workers"] == {"quick": 1, "long": 1}
    assert "dra_portal_schedulers 1.0" in web.request("GET", "/metrics", headers={"Host": "web:8000"}).text
    assert (
        web.api("POST", "snapshots/?cluster=prod&wait=30", samples.dump(samples.cluster())).json["state"] == "succeeded"
    )
    assert web.api("POST", "runs/?cluster=prod&wait=30", samples.text(samples.claim())).json["verdict"] == "schedulable"


def test_djangos_deployment_check_is_clean(stack):
    done = stack.exec("web", "dra-portal", "check", "--deploy", "--fail-level", "WARNING", text=True)
    assert (done.stdout, done.stderr) == ("System check identified no issues (1 silenced).\n", "")


def test_the_proxy_is_believed_about_the_client_and_the_scheme(stack, web):
    page = web.request("GET", "/sign-in/", headers=FORWARDED)
    assert page.headers["Strict-Transport-Security"].startswith("max-age=31536000")
    assert "Secure" in page.headers["Set-Cookie"]
    (line,) = [each for each in stack.log("web").splitlines() if page.headers["X-Request-ID"] in each]
    assert json.loads(line)["client"] == "192.0.2.7"  # the first address is only what the client claims
    plain = web.request("GET", "/sign-in/", headers=FORWARDED | {"X-Forwarded-Proto": "http"})
    assert (plain.status, plain.headers["Location"]) == (301, "https://dra.example.com/sign-in/")


def test_health_checks_fail_with_their_service_and_the_logs_are_json_without_secrets(stack, web):
    for stopped, sick in (("worker", "worker"), ("redis", "web")):
        stack.processes[stopped].terminate()
        stack.processes[stopped].wait(30)
        assert not stack.healthy(sick)
    assert not stack.healthy("redis")
    for name in ("redis", "worker"):
        stack.start(name)
    eventually(lambda: stack.healthy("web") and web.request("GET", "/readyz").json["workers"]["quick"])
    for name in ("web", "worker"):
        assert all({"time", "level", "message"} <= json.loads(line).keys() for line in stack.log(name).splitlines())
    logs = "".join(map(stack.log, ("web", "worker", "beat")))
    assert [each for each in (*SECRETS.values(), web.token, "with the password") if each in logs] == []
