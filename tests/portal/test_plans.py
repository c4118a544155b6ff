"""Plans through the API, the command and the pages."""

import json

import pytest

from dra_portal.cli import plans
from dra_portal.collecting import retention
from dra_portal.plans.models import Plan
from dra_portal.snapshots.models import Snapshot
from tests.engine import builders as k
from tests.engine.fleets import fleet, gpus
from tests.portal import samples
from tests.portal.axe import assert_accessible
from tests.portal.cast import Api

OBJECTS = [*k.CLASSES, *fleet([1], [5]), k.pod("big", gpus(8))]
WORKLOAD = samples.text(gpus(8), k.deployment("serve", 2, gpus(8)))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"kind": "defragmentation", "deviceClass": k.GPU}, {"freedNodes": ["n0"], "upperBound": 1}),
        ({"kind": "defragmentation", "pod": "ml/big", "keep": ["ml/p0-0"]}, {"freedNodes": ["n1"], "fits": True}),
        ({"kind": "capacity", "like": "n0", "manifests": WORKLOAD, "spares": 1}, {"nodes": 3}),
        ({"kind": "drains", "nodes": ["n0", "n1"]}, {"waves": [["n0"], ["n1"]]}),
        ({"kind": "upgrade", "kubernetes": "1.36"}, {"regressions": [], "complete": True}),
    ],
)
def test_each_plan_is_a_job_with_a_page_and_markdown(cast, fields, expected):
    cast.snapshot(OBJECTS)
    plan = cast.api.done("plans/", fields | {"cluster": "prod"})
    assert plan["result"].items() >= expected.items()
    assert plan["inputs"] == {name: value for name, value in fields.items() if name != "kind"}
    assert Api(cast.viewer).get(f"plans/{plan['id']}/").json()["inputs"].get("manifests") is None
    for suffix in ("", "export/"):
        page = cast.browser(cast.viewer).get(f"/plans/{plan['id']}/{suffix}").content.decode()
        assert plan["summary"][:12] in page and "kind: Deployment" not in page


def test_a_bad_request_is_refused_and_an_unknown_name_fails_the_job(cast):
    cast.snapshot(OBJECTS)
    for fields, path in (({"kind": "capacity"}, "like"), ({"kind": "drains", "like": "n0"}, "like"), ({}, "kind")):
        response = cast.api.post("plans/", fields | {"cluster": "prod"})
        assert (response.status_code, response.json()["errors"][0]["path"]) == (400, path)
    plan = cast.api.done("plans/", {"kind": "drains", "cluster": "prod", "nodes": ["n9"]})
    assert plan["state"] == "failed" and "no node `n9`" in plan["errors"][0]["message"]


def test_retention_keeps_a_plan_s_snapshot_for_as_long_as_the_plan(cast, settings):
    first = cast.snapshot(OBJECTS)
    cast.api.done("plans/", {"kind": "drains", "cluster": "prod"})
    cast.snapshot()
    settings.KEEP_SNAPSHOTS = settings.KEEP_RUNS = 1
    retention.apply()
    assert Snapshot.objects.filter(pk=first.pk).exists()
    cast.api.done("plans/", {"kind": "drains", "cluster": "prod"})
    retention.apply()
    assert (Plan.objects.count(), Snapshot.objects.count()) == (1, 1)


@pytest.mark.once
@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        (f"defragmentation {k.GPU}", 0, "kubectl cordon node/n0"),
        ("defragmentation --pod ml/big --keep ml", 1, "No moves were found"),
        ("capacity --like n0 -o markdown", 0, "1 more node like n0"),
        ("drains n0 n1", 0, "2 waves"),
        ("upgrade --kubernetes 1.36", 0, "none of"),
        ("drains n9", 2, "no node `n9`"),
        ("drains --server http://127.0.0.1:1", 2, "only one of"),
    ],
)
def test_the_command_on_a_dump(tmp_path, capsys, line, status, words):
    (tmp_path / "dump.json").write_bytes(samples.dump(OBJECTS))
    assert plans.main([*line.split(), "--dump", str(tmp_path / "dump.json")]) == status
    assert words in "".join(capsys.readouterr())


def test_the_demo_is_defragmented_from_the_page_and_from_the_command(page, portal, demo, monkeypatch, capsys):
    page.goto(f"/snapshots/{demo[0]}/")
    page.get_by_role("link", name="Plans").click()
    page.get_by_label("Free the most nodes of this class").fill("gpu.nvidia.com")
    page.get_by_role("button", name="Plan defragmentation").click()
    page.get_by_role("heading", name="After", exact=True).wait_for(timeout=60_000)
    assert page.locator(".planned .marked-freed").count() >= 1
    assert "kubectl cordon" in page.locator(".commands").inner_text()
    summary = page.locator(".plan-summary").inner_text()
    assert_accessible(page, [page.url.removeprefix(portal.url), f"/snapshots/{demo[0]}/plans/"])
    monkeypatch.setenv("DRA_PORTAL_TOKEN", portal.token)
    assert (
        plans.main(["defragmentation", "gpu.nvidia.com", "--server", portal.url, "--cluster", "demo", "-o", "json"])
        == 0
    )
    assert json.loads(capsys.readouterr().out)["summary"] == summary
