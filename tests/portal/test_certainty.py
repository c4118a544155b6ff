"""The portal's figures, times and lists never say that all is well when that is not known."""

import re
from datetime import UTC, datetime, timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.utils.html import strip_tags

from allocator import cause_title
from benchmarks.portal import ROOT
from dra_portal.common.fields import pack
from dra_portal.diagnoses.services import diagnose_again
from dra_portal.policies import impact
from dra_portal.policies.services import save_policy
from dra_portal.runs.services import WITHHELD, report_for
from dra_portal.snapshots.models import Snapshot
from tests.portal import samples
from tests.portal.cast import Api, work_off

DENY_ALL = "{apiVersion: policy.k8s.io/v1alpha1, kind: SchedulingPolicy, metadata: {name: all}, spec: {action: deny}}"


def collected(days_ago, nodes=2, **data):
    time = f"{datetime.now(UTC) - timedelta(days=days_ago):%Y-%m-%dT%H:%M:%SZ}"
    return [samples.record(collectedAt=time, **data), *samples.cluster(nodes)]


def text_of(cast, path):
    response = cast.browser(cast.editor).get(path)
    assert response.status_code == 200, path
    return " ".join(strip_tags(response.content.decode()).split())


def test_a_dump_that_was_collected_earlier_is_filed_as_history(cast):
    fresh, june = cast.snapshot(collected(0)), cast.snapshot(collected(180, nodes=3))
    assert [each["id"] for each in cast.api.get("snapshots/").json()["results"]] == [fresh.pk, june.pk]
    assert cast.api.get("clusters/").json()["results"][0]["newestSnapshot"] == fresh.pk
    run = cast.api.done("runs/", {"cluster": "prod", "manifests": samples.text(samples.claim())})
    assert (run["snapshot"], impact.snapshots_of(cast.cluster).first()) == (fresh.pk, fresh)
    assert (fresh.superseded_by(), june.superseded_by()) == (None, fresh.pk)
    changes = cast.api.get(f"snapshots/{fresh.pk}/changes/").json()
    assert (changes["old"], changes["new"], changes["counts"]["nodes"]["removed"]) == (june.pk, fresh.pk, 1)
    history = cast.api.get(f"snapshots/{fresh.pk}/overview/").json()["history"]
    assert [each["snapshot"] for each in history] == [june.pk, fresh.pk]
    assert cast.api.post(f"snapshots/{june.pk}/diagnose/").status_code == 409
    copy = diagnose_again(cast.editor, fresh)
    work_off()
    assert cast.api.get("snapshots/latest/?cluster=prod").json()["id"] == copy.pk


def test_a_dump_without_a_time_or_from_the_future_counts_from_its_upload(cast):
    future, by_hand, fresh = cast.snapshot(collected(-400)), cast.snapshot(), cast.snapshot(collected(0))
    assert list(cast.cluster.snapshots.all()) == [fresh, by_hand, future]
    assert (by_hand.collected_at, future.collected_at <= future.created_at) == (None, True)


def test_every_page_says_how_old_its_snapshot_is(cast):
    snapshot = cast.snapshot(collected(3.1))
    run = cast.run(snapshot)
    pages = ("", "stuck/", "findings/", "inventory/", "what-if/", "explanation/?namespace=ml&name=stuck")
    for path in ("/", "/runs/", f"/runs/{run.pk}/", *(f"/snapshots/{snapshot.pk}/{each}" for each in pages)):
        assert "collected 3 days" in text_of(cast, path), path
    assert "collected 3 days ago" in text_of(cast, f"/runs/{run.pk}/export/")
    assert run.report["collectedAt"] == cast.api.get(f"snapshots/{snapshot.pk}/").json()["collectedAt"]


def test_stored_snapshots_get_their_collection_time_when_the_portal_is_upgraded(cast, monkeypatch):
    monkeypatch.setattr("dra_portal.snapshots.parts.MAX_DEPTH", 0)  # 0.1.0 stored every part whole
    fresh, june, by_hand = cast.snapshot(collected(0)), cast.snapshot(collected(180)), cast.snapshot()
    Snapshot.objects.update(collected_at=None, observed_at=datetime.now(UTC))
    import_module("dra_portal.snapshots.migrations.0005_collection_time").fill_times(apps, None)
    stored = [(each.pk, each.collected_at) for each in cast.cluster.snapshots.all()]
    assert stored == [(by_hand.pk, None), (fresh.pk, fresh.collected_at), (june.pk, june.collected_at)]


def test_latest_stands_for_the_id_in_every_route_under_a_snapshot(cast):
    assert cast.api.get("snapshots/latest/?cluster=prod").status_code == 404
    snapshot = cast.snapshot(collected(0))
    cast.snapshot(collected(9))
    cast.queued_snapshot()
    for rest in ("?", "diagnosis/?", "nodes/?page_size=1&", "pods/ml/stuck/?", "explanation/?namespace=ml&name=stuck&"):
        response = cast.api.get(f"snapshots/latest/{rest}cluster=prod")
        assert response.json() == cast.api.get(f"snapshots/{snapshot.pk}/{rest}").json()
        assert (response.status_code, f"/snapshots/{snapshot.pk}/" in response["Content-Location"]) == (200, True)
    checked = cast.api.post(
        "snapshots/latest/check/?cluster=prod", {"manifests": samples.text(samples.claim(count=-1))}
    )
    assert checked.json()["errors"]
    assert cast.api.get("snapshots/latest/").json()["errors"][0]["path"] == "cluster"
    assert cast.api.get("snapshots/latest/nothing/?cluster=prod").status_code == 404
    assert cast.api.send("DELETE", "snapshots/latest/?cluster=prod").status_code == 405
    assert Api(cast.outsider).get("snapshots/latest/?cluster=prod").status_code == 404
    assert Api(cast.editor, scope="upload").get("snapshots/latest/?cluster=prod").status_code == 403


def test_a_file_that_describes_no_cluster_does_not_become_the_latest(cast):
    good = cast.snapshot()
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}}
    refused = cast.api.done("snapshots/?cluster=prod", samples.dump([service]))
    assert (refused["state"], "only Service objects" in refused["errors"][0]["message"]) == ("failed", True)
    assert cast.api.get("snapshots/latest/?cluster=prod").json()["id"] == good.pk
    # Release 0.1.0 stored such files.
    stored = cast.snapshot()
    stored.parts.filter(name="objects").update(data=pack({"apiVersion": "v1", "kind": "List", "items": [service]}))
    stored.created_at -= timedelta(seconds=1)  # so that it is loaded again
    stored.save()
    assert cast.run(stored).verdict == "unschedulable"


def test_the_overview_and_the_card_lead_with_a_refused_kind(cast):
    objects = [each for each in collected(0, forbidden="ResourceClaim") if each["kind"] != "ResourceClaim"]
    snapshot = cast.snapshot(objects)
    overview = text_of(cast, f"/snapshots/{snapshot.pk}/")
    for text in (text_of(cast, "/"), overview):
        assert text.index("forbidden to read ResourceClaim") < text.index("1+ stuck")
    assert ("? wholly free" in overview, "at most 4" in overview, "2 of 2 free at most" in overview) == (True,) * 3
    answer = cast.api.get(f"snapshots/{snapshot.pk}/overview/").json()
    assert (answer["causes"][0]["cause"], "ResourceClaim" in answer["gaps"][0]) == ("SnapshotIncomplete", True)


def test_without_the_pods_nothing_says_that_none_is_stuck(cast):
    snapshot = cast.snapshot([*samples.node("node-0"), samples.record(forbidden="Pod", read="ResourceClaim")])
    assert cast.api.get(f"snapshots/{snapshot.pk}/").json()["verdict"] == "unknown"
    for path in ("/", f"/snapshots/{snapshot.pk}/", f"/snapshots/{snapshot.pk}/stuck/"):
        assert not re.search(r"\b0 stuck|workloads 0|Nothing is pending|is stuck\. Try", text_of(cast, path)), path


def test_a_dump_without_claims_does_not_show_free_devices_as_facts(cast):
    snapshot = cast.snapshot([samples.cluster()[0], *samples.node("node-0")])
    overview = text_of(cast, f"/snapshots/{snapshot.pk}/")
    assert overview.index("has no ResourceClaims") < overview.index("? wholly free")


def test_a_pod_that_its_scheduler_refuses_counts_as_stuck(cast):
    condition = {"type": "PodScheduled", "status": "False", "message": "pod group is not ready"}
    held = samples.pod("held", schedulerName="volcano") | {"status": {"conditions": [condition]}}
    about = {"kind": "ReplicaSet", "namespace": "ml", "name": "web"}
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "web.1", "namespace": "ml"}}
    event |= {"involvedObject": about, "reason": "FailedCreate", "message": "exceeded quota"}
    snapshot = cast.snapshot(samples.cluster(2, samples.claim("held"), held, event))
    assert snapshot.summary["stuck"] == 3
    assert "The cluster gives another reason" in text_of(cast, f"/snapshots/{snapshot.pk}/")
    page = f"/snapshots/{snapshot.pk}/explanation/?namespace=ml"
    assert "pod group is not ready" in text_of(cast, f"{page}&name=held&node=node-1")
    assert "exceeded quota" in text_of(cast, f"{page}&name=web&kind=ReplicaSet")
    answer = cast.api.get(f"snapshots/{snapshot.pk}/explanation/?namespace=ml&name=held&node=node-1").json()
    assert answer["nodeAnswer"]["verdict"] == "unknown"


def test_a_run_has_the_verdict_of_the_pods_that_its_changes_harm(cast):
    snapshot, drain = cast.snapshot(), [{"op": "drainNode", "node": "node-0"}]
    for manifests in ("", samples.text(samples.claim())):
        run = cast.api.done("runs/", {"snapshot": snapshot.pk, "changes": drain, "manifests": manifests})
        assert (run["verdict"], run["report"]["displaced"][0]["outcome"]) == ("unschedulable", "lost")
        page = text_of(cast, f"/runs/{run['id']}/")
        assert page.index("unschedulable") < page.index("nothing recreates it")


def test_a_run_of_a_kind_that_is_not_simulated_has_a_page(cast):
    run = cast.run(
        cast.snapshot(), "{apiVersion: example.com/v1, kind: Notebook, metadata: {name: lab}, spec: {image: a}}"
    )
    assert (run.verdict, "its kind is not simulated" in text_of(cast, f"/runs/{run.pk}/")) == ("unknown", True)


def test_the_changes_page_has_pods_claims_and_node_conditions(cast):
    objects = samples.cluster(2, samples.claim("new"))
    objects[1]["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    next(each for each in objects if each["kind"] == "Pod")["status"]["phase"] = "Failed"
    _, snapshot = cast.snapshot(), cast.snapshot(objects)
    page = text_of(cast, f"/snapshots/{snapshot.pk}/changes/")
    assert all(words in page for words in ("conditions.Ready: none →", "Claim ml/new added", "Pod ml/running changed"))


def test_the_policy_list_shows_the_audit_of_the_latest_snapshot(cast):
    save_policy(cast.admin, cast.cluster, DENY_ALL, team=None)
    cast.snapshot(collected(2))
    latest = cast.snapshot(collected(0))
    cast.snapshot(collected(1))
    audit = impact.start_audit(cast.editor, latest)
    work_off()
    assert impact.newest_audit(cast.cluster) == audit


@pytest.mark.parametrize(
    ("method", "path", "words"),
    [
        ("GET", "snapshots/{}/diagnosis/?waitinghelps=false", "Did you mean waitingHelps?"),
        ("GET", "snapshots/{}/diagnosis/?waitingHelps=no", "Choose one of false, true."),
        ("GET", "snapshots/{}/diagnosis/?verdict=pending", "unschedulable"),
        ("GET", "snapshots/latest/findings/?cluster=prod&severty=error", "Did you mean severity?"),
        ("GET", "snapshots/{}/vocabulary/?class=gpu", "This route takes none."),
        ("GET", "snapshots/?clustr=prod", "Did you mean cluster?"),
        ("GET", "snapshots/?pinned=maybe", "Choose one of true, false"),
        ("GET", "runs/?verdict=stuck", "unschedulable"),
        ("GET", "policies/?tem=ml", "Did you mean team?"),
        ("POST", "snapshots/{}/pin/?dryRun=true", "Unknown query parameter."),
        ("POST", "runs/?snapshot={}&nod=node-1", "Did you mean node?"),
    ],
)
def test_a_query_that_would_be_passed_over_is_refused(cast, method, path, words):
    response = cast.api.send(method, path.format(cast.snapshot().pk))
    assert (response.status_code, words in response.json()["detail"]) == (400, True), response.json()


def test_every_get_route_takes_its_documented_parameters_and_no_other(cast):
    snapshot = cast.snapshot()
    api, tried = Api(cast.admin), 0
    for path, operations in api.get("schema/?format=json").json()["paths"].items():
        if "get" in operations:
            path = re.sub(r"\{\w+\}", str(snapshot.pk), path.removeprefix("/api/v1/"))
            known = [each["name"] for each in operations["get"].get("parameters", ()) if each["in"] == "query"]
            query = "&".join(f"{name}={'prod' * (name == 'cluster')}" for name in (*known, "unheard-of"))
            errors = api.get(f"{path}?{query}").json()["errors"]
            assert [each["path"] for each in errors] == ["unheard-of"], path
            tried += 1
    assert tried > 40


def test_every_documented_cause_has_a_title():
    section = (ROOT / "docs" / "explanations.md").read_text().partition("## Causes")[2].partition("\n## ")[0]
    codes = [
        code
        for cell in re.findall(r"^\|[^|]*\| (`[^|]+)\|", section, re.MULTILINE)
        for code in re.findall(r"`(\w+)`", cell)
    ]
    assert len(codes) > 30
    assert [code for code in codes if cause_title(code) == code] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_the_api_reads_manifests_in_each_encoding_that_the_engine_reads(cast, encoding):
    body = samples.text(samples.claim()).encode(encoding)
    assert cast.api.done(f"runs/?snapshot={cast.snapshot().pk}", body, "application/yaml")["verdict"] == "schedulable"


def test_only_the_yaml_of_a_fix_is_withheld_from_other_readers(cast):
    configured = samples.claim("configured")
    configured["spec"]["devices"]["config"] = [
        {"opaque": {"driver": "gpu.example.com", "parameters": {"yaml": "kept"}}}
    ]
    run = cast.run(cast.snapshot(), samples.text(configured, samples.claim(count=3)))
    fits, stuck = report_for(cast.viewer, run)["workloads"]
    assert fits == run.report["workloads"][0]
    assert "kept" in repr(fits)
    assert {fix["yaml"] for fix in stuck["fixes"] if "yaml" in fix} == {WITHHELD}
