"""A tenant sees their own namespaces and the hardware, and no route gives them a neighbour's names."""

import json
import re

import pytest
from playwright.sync_api import expect

from benchmarks import objects as k
from dra_portal.accounts.models import User
from dra_portal.jobs.models import Job
from dra_portal.policies.services import save_policy
from dra_portal.snapshots import services as snapshots
from dra_portal.snapshots import tenants
from dra_portal.snapshots.models import Part, Snapshot
from dra_portal.teams.models import Team
from dra_portal.teams.services import save_team
from tests.engine.builders import event
from tests.portal import samples
from tests.portal.cast import Api, Cast, work_off
from tests.portal.test_access import whole_table
from tests.portal.test_daily_work import policy

# The second name is made of words that an anonymized dump would keep.
NAMES = re.compile(r"payroll|secret-worker|falcon|outsider|colleague")


def neighbours(raw):
    text = json.dumps(raw).replace('"ml"', '"payroll"').replace('"running"', '"secret-worker"')
    return json.loads(text.replace('"stuck"', '"falcon-stuck"'))


def objects(*more):
    """The neighbour holds one of node-0's two GPUs, and the tenant's pod `busy` wants both."""
    hardware, theirs = samples.cluster(1)[:3], list(map(neighbours, samples.cluster(1)[3:]))
    theirs[1]["metadata"]["labels"] = {"app": "falcon"}
    said = event(
        "FailedScheduling", "0/1 nodes are available: 1 cannot allocate all claims. By payroll/falcon-gone", name="busy"
    )
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "payroll", "labels": {"team": "falcon"}}}
    hardware[1]["metadata"]["labels"] = {"kubernetes.io/hostname": "node-0"}
    return [*hardware, *theirs, namespace, samples.claim("busy", 2), samples.pod("busy"), said, *more]


@pytest.fixture
def tenant(cast, monkeypatch):
    """An editor of the team that owns ml. Their copies are made at once."""
    monkeypatch.setattr(tenants.jobs, "wait", lambda *_: work_off())
    user = User.objects.create(username="tenant", role="editor", password="!")
    save_team(cast.admin, cast.team, members=[cast.editor, user], clusters=[])
    theirs = save_team(cast.admin, Team(), name="falcon-team", namespaces=[(cast.cluster, "payroll")])
    save_policy(cast.admin, cast.cluster, policy("falcon-cap", "nowhere"), team=theirs)
    save_policy(cast.admin, cast.cluster, policy("payroll-is-closed", "payroll"))
    return user


def latest(user, rest=""):
    return Api(user).get(f"snapshots/latest/{rest}{'&' if '?' in rest else '?'}cluster=prod")


def text_of(response):
    return response.getvalue().decode()


def test_a_tenant_gets_their_own_answer_with_the_neighbour_as_another_tenant(cast, tenant):
    whole = cast.snapshot(objects())
    (own,) = latest(tenant, "diagnosis/").json()["results"]
    assert (own["name"], own["cause"]["code"], own["waitingHelps"]) == ("busy", "DevicesInUse", True)
    assert [fix.get("forAnAdmin") for fix in own["fixes"]][-1] is True
    assert [each["claims"] for each in latest(tenant, "devices/").json()["results"]] == [["another tenant"], []]
    assert [each["name"] for each in latest(tenant, "inventory/?by=namespace").json()["results"]] == ["another tenant"]
    assert latest(tenant, "why/?name=busy").json()["verdict"] == "unschedulable"
    assert latest(tenant, "why/?namespace=payroll").status_code == 403
    path = f"/snapshots/{whole.pk}/explanation/?kind=Pod&namespace=ml&name=busy"
    assert "Ask an admin" in (page := cast.browser(tenant).get(path).text) and path.replace("&", "&amp;") in page
    assert "payroll/secret-worker" in cast.browser(cast.admin).get(path).text
    assert 'namespace="another tenant"' in text_of(Api(tenant).client.get("/metrics/clusters"))
    assert (
        cast.api.get("snapshots/").json()["count"] == 1
        and cast.api.get("clusters/").json()["results"][0]["newestSnapshot"] == whole.pk
    )


def test_a_copy_holds_no_neighbours_name_and_goes_with_its_original(cast, tenant):
    whole = cast.snapshot(objects())
    copy = latest(tenant).json()["id"]
    stored = Part.objects.filter(snapshot=copy).exclude(name=Part.NEIGHBOURS).values_list("name", flat=True)
    assert not NAMES.findall(" ".join(snapshots.cache.parts.read(copy, name).decode() for name in stored))
    for action in ("pin", "diagnose"):
        assert Api(tenant).post(f"snapshots/{copy}/{action}/").status_code == 403
    assert Api(tenant).post("snapshots/?cluster=prod", samples.dump(objects())).status_code == 403
    snapshots.delete_snapshot(cast.admin, whole)
    assert not Snapshot.with_copies.exists()


def test_a_what_if_is_unknown_where_a_pseudonym_would_change_it_and_stays_in_the_namespace(cast, tenant):
    cast.snapshot(objects())

    def run(*manifests):
        return Api(tenant).done("runs/", {"cluster": "prod", "manifests": samples.text(*manifests)})

    assert run(samples.claim())["verdict"] == "schedulable"
    term = {
        "labelSelector": {"matchLabels": {"app": "falcon"}},
        "namespaceSelector": {},
        "topologyKey": "kubernetes.io/hostname",
    }
    apart = run(
        k.pod("apart", affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    )
    assert apart["verdict"] == "unknown" and "Ask an admin" in apart["report"]["workloads"][0]["summary"]
    assert cast.browser(tenant).get(f"/runs/{apart['id']}/").status_code == 200
    assert run(neighbours(samples.claim()))["verdict"] == "invalid"


@pytest.mark.once
def test_no_route_gives_a_tenant_a_neighbours_name(cast, tenant, monkeypatch):
    """Every route of the table of roles, on the neighbour's snapshots, and then every page that a link leads to."""
    make = Cast.snapshot
    monkeypatch.setattr(
        Cast, "snapshot", lambda self, given=None: make(self, objects(*(given or samples.cluster())[5:]))
    )
    api, browser, leaks = Api(tenant), cast.browser(tenant), []
    cast.run(cast.snapshot(), samples.text(neighbours(samples.claim("falcon-run"))))
    table = whole_table(cast)
    Job.objects.filter(state="queued").update(state="cancelled")
    own = api.post("policies/", {"cluster": "prod", "policy": policy("own")}).json()["id"]
    asked = [
        api.done("runs/", {"cluster": "prod", "manifests": samples.text(samples.claim(count=2))}),
        api.done("runs/", {"cluster": "prod", "changes": [{"op": "drainNode", "node": "node-0"}]}),
        api.done("policies/impact/", {"cluster": "prod"}),
        api.done("policies/impact/", {"cluster": "prod", "policy": policy("own", "other")}),
    ]
    assert {each["state"] for each in asked} == {"succeeded"} and not NAMES.findall(json.dumps(asked))

    def visit(method, path, body=None):
        if path.startswith("/api/"):
            response = api.send(method, path.removeprefix("/api/v1/"), body or b"")
        else:
            response = getattr(browser, method.lower())(path, body, follow=True)
        work_off()
        text = text_of(response)
        leaks.extend((method, path, name) for name in set(NAMES.findall(text)) - set(NAMES.findall(f"{path} {body}")))
        return text

    for method, path, _, *body in sorted(table, key=lambda row: row[0] != "GET"):
        if "sign-out" not in path and "/tokens/" not in path:
            visit(method, path, *body)
    paths = ["/", f"/policies/{own}/", "/runs/", "/search/?find=e", "/metrics/clusters"]
    for path in paths:
        found = re.findall(
            r'(?:href|hx-get)="(/(?!static|api/v1/docs|sign)[^"#]*|\?[^"#]*format=[^"#]*)', visit("GET", path)
        )
        links = ((path.partition("?")[0] if each[0] == "?" else "") + each.replace("&amp;", "&") for each in found)
        paths += [each for each in dict.fromkeys(links) if each not in paths and "sort=" not in each]
    assert leaks == [] and len(paths) > 50


def test_the_demos_tenant_in_the_browser(browser, portal, demo):
    with browser.new_context(base_url=portal.url) as context:
        page = context.new_page()
        page.goto("/")
        page.get_by_label("Username").fill("demo-tenant")
        page.get_by_label("Password").fill(portal.command("password", "demo-tenant").stdout.strip())
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Your stuck workloads").click()
        page.get_by_role("link", name="ring", exact=True).click()
        expect(page.locator(".explanation")).to_contain_text("held by another tenant")
        assert not re.search(r"\b(vision|training|serving)/", page.content())
