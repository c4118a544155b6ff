"""Policy, Kueue and Karpenter in runs and imports: what is recorded, and that it stays true."""

import json
import re
from datetime import timedelta
from urllib.parse import urlencode

import pytest
from django.test import Client
from django.utils import timezone

import allocator
from dra_portal.common.fields import pack
from dra_portal.policies.services import delete_policy, save_policy
from dra_portal.runs.models import Run
from dra_portal.snapshots import cache, listings
from dra_portal.snapshots.models import Document, Snapshot
from dra_portal.snapshots.services import delete_cluster, delete_snapshot
from dra_portal.stages import catalogues
from dra_portal.stages.services import change_settings
from tests.portal import samples
from tests.portal import stage_samples as staged
from tests.portal.cast import work_off


@pytest.fixture
def cast(cast):
    change_settings(cast.admin, cast.cluster, {"kueueConfiguration": staged.CONFIGURATION, "dra": "simulate"})
    catalogues.upload(cast.admin, cast.cluster, [allocator.NamedBytes("", json.dumps(staged.CATALOGUE).encode())])
    return cast


def ask(cast, manifests, **fields):
    return cast.api.done("runs/", {"cluster": "prod", "manifests": manifests, **fields})


def counted():
    text = Client().get("/metrics").text
    return dict(re.findall(r'^dra_portal_simulated_nodeclaims_total\{min_values_relaxed="(\w+)"\} (\S+)', text, re.M))


def test_a_run_keeps_its_terms_for_its_node_answers_and_its_fixes(cast):
    policy = save_policy(cast.admin, cast.cluster, staged.ZONE_DEFAULT)
    snapshot = cast.snapshot(staged.cluster())
    queued = cast.api.post("runs/", {"cluster": "prod", "manifests": staged.job(4, cpu=16)}).json()["id"]
    save_policy(cast.admin, cast.cluster, staged.DENY_ALL, policy=policy)
    change_settings(cast.admin, cast.cluster, {"dra": None, "kueueConfiguration": None})
    catalogues.remove_uploaded(cast.admin, cast.cluster)
    work_off()

    run = cast.api.get(f"runs/{queued}/").json()
    assert (run["report"]["verdict"], run["report"]["kueue"]["verdict"]) == ("unschedulable", "admitted")
    assert run["terms"] == {
        "settings": {"dra": "simulate", "kueueConfiguration": staged.CONFIGURATION},
        "overridden": [],
        "instanceTypes": 2,
        "policies": [{"id": policy.pk, "name": "rule", "revision": 1, "team": None}],
    }
    assert f'href="/policies/{policy.pk}/revisions/1/"' in cast.browser(cast.viewer).get(f"/runs/{queued}/").text
    fixes = [each.get("settings") for each in run["report"]["workloads"][0]["fixes"]]
    index = fixes.index({"minValuesPolicy": "BestEffort"})
    fixed = cast.api.done("runs/", {"snapshot": snapshot.pk, "fix": {"run": queued, "index": index}})
    assert (fixed["report"]["verdict"], fixed["report"]["provisioning"]["hourlyPrice"]) == ("provisionable", 6.25)
    assert (fixed["terms"]["overridden"], fixed["terms"]["policies"]) == (["minValuesPolicy"], run["terms"]["policies"])
    for each in (queued, fixed["id"]):
        assert cast.api.get(f"runs/{each}/explanation/?node=node-1").json()["nodeAnswer"]["verdict"] == "unschedulable"
    denied = ask(cast, staged.job())
    assert denied["report"]["verdict"] == "denied"
    assert "The answer on one node" not in cast.browser(cast.viewer).get(f"/runs/{denied['id']}/").text


def test_replicas_that_get_quota_have_node_answers_while_the_others_wait(cast):
    cast.snapshot(staged.cluster())
    labels = {"app": "train"}
    template = staged.pods(cpu=1) | {"metadata": {"labels": labels}}
    del template["spec"]["restartPolicy"]
    manifests = staged.job(2, kind="Deployment", replicas=3, selector={"matchLabels": labels}, template=template)
    run = ask(cast, manifests)
    assert run["report"]["verdict"] == "queued"
    assert "The answer on one node" in cast.browser(cast.viewer).get(f"/runs/{run['id']}/").text
    assert cast.api.get(f"runs/{run['id']}/explanation/?node=node-1").json()["nodeAnswer"]["placed"]


def test_terms_are_stored_once_and_dropped_when_nothing_uses_them(cast):
    policy = save_policy(cast.admin, cast.cluster, staged.ZONE_DEFAULT)
    old = cast.snapshot(staged.cluster())
    for policy_name in ("Strict", "BestEffort"):
        ask(cast, staged.job(), settings={"minValuesPolicy": policy_name})
    assert Document.objects.count() == 3
    delete_policy(cast.admin, policy)
    cast.snapshot(staged.cluster())
    Document.objects.update(used_at=timezone.now() - timedelta(days=1))
    delete_snapshot(cast.admin, old)
    assert Document.objects.count() == 2
    assert ask(cast, staged.job())["report"]["verdict"] == "schedulable"
    delete_cluster(cast.admin, cast.cluster)
    assert not Document.objects.exists()


def test_settings_and_a_requester_come_in_a_body_a_query_or_the_editor(cast):
    save_policy(
        cast.admin, cast.cluster, staged.POLICY + "{action: deny, rules: {subjects: [{kind: Group, name: guests}]}}"
    )
    snapshot, guest = cast.snapshot(staged.cluster()), {"username": "someone", "groups": ["guests"]}
    pod = samples.text(samples.claim("one"), samples.pod("one"))
    assert ask(cast, pod, requester=guest)["report"]["verdict"] == "denied"
    query = urlencode({"cluster": "prod", "requester": "someone", "settings": '{"noMatchAction": "deny", "dra": null}'})
    run = cast.api.done(f"runs/?{query}", pod, "application/yaml")
    assert (run["report"]["verdict"], run["report"]["policy"]["decidingPolicy"]) == ("denied", None)
    assert "dra" not in run["terms"]["settings"]

    browser = cast.browser(cast.editor)
    typed = {"requester": "someone", "groups": "guests", "maxInstanceTypes": 60, "otherSettings": '{"dra": null}'}
    url = browser.post(f"/snapshots/{snapshot.pk}/what-if/", {"manifests": pod, **typed})["Location"]
    assert Run.objects.first().options == {"settings": {"dra": None, "maxInstanceTypes": 60}, "requester": guest}
    work_off()
    form = browser.get(url).context["form"]
    assert (form["groups"].value(), form["maxInstanceTypes"].value()) == ("guests", 60)
    assert json.loads(form["otherSettings"].value()) == {"dra": None}


def test_bad_settings_are_refused_at_once_with_their_paths(cast):
    snapshot = cast.snapshot(staged.cluster())
    broken = staged.CONFIGURATION.replace("[gpu]", "[]")
    for fields, path, words in [
        ({"settings": {"minValuePolicy": None}}, "settings.minValuePolicy", "did you mean"),
        ({"settings": {"dra": "maybe"}}, "settings.dra", "refuse or simulate"),
        ({"settings": {"kueueProfile": "0.9"}}, "settings.kueueProfile", "v0.14"),
        ({"settings": {"catalogue": [{"name": "x"}]}}, "settings.catalogue", "Instance type x, architecture"),
        (
            {"settings": {"kueueConfiguration": broken}},
            "settings.kueueConfiguration.resources.deviceClassMappings[0].deviceClassNames",
            "line 6",
        ),
        ({"requester": {"groups": "all"}}, "requester.groups", "list"),
    ]:
        response = cast.api.post("runs/", {"cluster": "prod", "manifests": staged.job(), **fields})
        error = response.json()["errors"][0]
        assert (response.status_code, error["path"]) == (400, path) and words in error["message"], error
    typed = {"manifests": staged.job(), "kueueConfiguration": broken, "otherSettings": '{"resources": 1}'}
    form = cast.browser(cast.editor).post(f"/snapshots/{snapshot.pk}/what-if/", typed).context["form"]
    assert set(form.errors) == {"kueueConfiguration", "otherSettings"}
    assert form["kueueConfiguration"].value() == broken
    assert not Run.objects.exists()


def test_the_editor_keeps_kueues_gates_apart_from_those_of_kubernetes(cast):
    snapshot, browser = cast.snapshot(staged.cluster()), cast.browser(cast.editor)
    gates = {"featureGates": {"KueueDRAIntegration": False}}
    typed = {"manifests": staged.job(), "featureGates": "DRADeviceTaints=true", "otherSettings": json.dumps(gates)}
    browser.post(f"/snapshots/{snapshot.pk}/what-if/", typed)
    run = Run.objects.get()
    assert (run.own_settings, run.overrides) == (gates, {"feature_gates": {"DRADeviceTaints": True}})


def test_the_counter_of_node_claims_outlives_the_runs(cast):
    snapshot = cast.snapshot(staged.cluster())
    assert counted() == {"false": "0.0", "true": "0.0"}
    ask(cast, staged.job(4, cpu=16), settings={"minValuesPolicy": "BestEffort"})
    ask(cast, staged.job(2, parallelism=2))
    delete_snapshot(cast.admin, snapshot)
    assert counted() == {"false": "1.0", "true": "1.0"}


def test_a_diagnosis_says_when_its_terms_are_past_and_can_be_made_again(cast):
    old, browser = cast.snapshot(staged.cluster(*staged.waiting_workload(6))), cast.browser(cast.editor)
    about = "explanation/?kind=Workload&namespace=ml&name=waiting"
    assert "Diagnose again" not in browser.get(f"/snapshots/{old.pk}/stuck/").text
    change_settings(cast.admin, cast.cluster, {"deviceClassMappings": []})
    save_policy(cast.admin, cast.cluster, staged.DENY_ALL)
    assert cast.api.get(f"snapshots/{old.pk}/terms/").json()["changedSince"] == ["settings", "policies"]
    page = browser.get(f"/snapshots/{old.pk}/{about}").text
    assert "settings and policies changed" in page and "Diagnose again" in page

    first = browser.post(f"/snapshots/{old.pk}/diagnose/")["Location"]
    new = cast.api.done(f"snapshots/{old.pk}/diagnose/")
    assert (first, new["createdAt"]) == (
        f"/snapshots/{new['id']}/",
        cast.api.get(f"snapshots/{old.pk}/").json()["createdAt"],
    )
    verdicts = [cast.api.get(f"snapshots/{each}/{about}").json()["workload"]["verdict"] for each in (old.pk, new["id"])]
    assert verdicts == ["queued", "inadmissible"]
    pod = cast.api.get(f"snapshots/{new['id']}/pods/ml/stuck/").json()
    assert (pod["verdict"], pod["policy"]["decision"]) == ("unschedulable", "deny")
    assert cast.api.get(f"snapshots/{new['id']}/terms/").json()["changedSince"] == []
    assert cast.api.post(f"snapshots/{old.pk}/diagnose/").status_code == 409
    assert "Open the newest snapshot" in browser.get(f"/snapshots/{old.pk}/").text


def test_a_fix_of_a_stuck_pod_runs_under_the_terms_of_the_import(cast):
    change_settings(cast.admin, cast.cluster, {"dra": None})
    snapshot = cast.snapshot(staged.cluster(min_values=1))
    catalogues.remove_uploaded(cast.admin, cast.cluster)
    fixes = [each.get("settings") for each in cast.api.get(f"snapshots/{snapshot.pk}/pods/ml/stuck/").json()["fixes"]]
    fix = {"namespace": "ml", "name": "stuck", "index": fixes.index({"dra": "simulate"})}
    run = cast.api.done("runs/", {"snapshot": snapshot.pk, "fix": fix})
    assert (run["report"]["verdict"], run["terms"]["overridden"]) == ("provisionable", ["dra"])
    assert cast.api.get(f"runs/{run['id']}/explanation/?node=node-1").status_code == 200


def test_a_workload_that_would_get_quota_colours_the_map_under_the_snapshots_settings(cast):
    snapshot = cast.snapshot(staged.cluster(*staged.waiting_workload(1), min_values=1))
    change_settings(cast.admin, cast.cluster, {"deviceClassMappings": []})
    assert cast.api.get(f"snapshots/{snapshot.pk}/map/?claim=ml/waiting").json()["causes"] == [
        {"code": "Fits", "count": 2}
    ]
    (group,) = cast.api.get(f"snapshots/{snapshot.pk}/overview/").json()["causes"]
    assert (group["count"], group["provisionable"]) == (1, 1)


def test_a_snapshot_and_a_run_from_before_the_stages_still_open(cast):
    snapshot = cast.snapshot(staged.cluster())
    run = cast.run(snapshot)

    def older(answer):
        return {key: value for key, value in answer.items() if key not in ("policy", "kueue", "provisioning")}

    rows = cache.table(snapshot, listings.DIAGNOSIS).select({})
    snapshot.parts.filter(name="diagnosis").update(data=pack(list(map(older, rows))))
    snapshot.parts.filter(name="queues").delete()
    none = dict.fromkeys(("settings_used", "catalogue_used", "policies_used"))
    summary = {key: value for key, value in snapshot.summary.items() if key not in ("queues", "gated", "nodePools")}
    summary["causes"] = [{k: v for k, v in each.items() if k != "provisionable"} for each in summary["causes"]]
    Snapshot.objects.update(summary=summary, created_at=timezone.now(), **none)
    Run.objects.update(report=older(run.report) | {"workloads": list(map(older, run.report["workloads"]))}, **none)

    browser, here = cast.browser(cast.editor), f"/snapshots/{snapshot.pk}/"
    for path in (here, f"{here}stuck/?clusterQueue=x", f"/api/v1{here}overview/", f"/api/v1/runs/{run.pk}/"):
        assert (cast.api.client if "api" in path else browser).get(path).status_code == 200, path
    for path in (f"{here}explanation/?namespace=ml&name=stuck&node=node-1", f"/runs/{run.pk}/?node=node-1"):
        assert "On node-1" in browser.get(path).text
    assert [each["name"] for each in cast.api.get(f"snapshots/{snapshot.pk}/queues/").json()["results"]] == ["shared"]
