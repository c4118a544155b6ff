"""Updates, scoring, and the verdicts before and after the scheduler, through the API and the pages."""

import yaml

from dra_portal.demo.workloads import demo_objects
from tests.engine import builders as k
from tests.engine.test_updates import serving, update
from tests.portal import samples
from tests.portal.cast import work_off
from tests.portal.test_certainty import text_of


def without_namespaces(objects):
    return yaml.safe_dump_all(each | {"metadata": {"name": each["metadata"]["name"]}} for each in objects)


def test_an_update_keeps_its_namespace_in_its_node_answer_and_its_fix(cast):
    snapshot = cast.api.done("snapshots/?cluster=prod", samples.dump([*k.CLASSES, *serving(1)]))
    run = cast.api.done("runs/?cluster=prod&namespace=ml&replace=true", without_namespaces(update(1)))
    assert run["report"]["workloads"][0]["cause"]["code"] == "RolloutDeadlock"
    assert cast.api.get(f"runs/{run['id']}/explanation/?node=node-0").json()["nodeAnswer"]["verdict"] == "unschedulable"
    fixed = cast.api.done("runs/", {"snapshot": snapshot["id"], "fix": {"run": run["id"], "index": 0}})
    assert (fixed["verdict"], fixed["inputs"]["namespace"], fixed["inputs"]["replace"]) == ("schedulable", "ml", True)


def test_the_form_asks_about_an_update_under_another_scoring(cast):
    snapshot = cast.api.done("snapshots/?cluster=prod", samples.dump([*k.CLASSES, *serving(4)]))
    form = {"manifests": without_namespaces(update(4)), "namespace": "ml", "replace": "on"}
    cast.browser(cast.editor).post(f"/snapshots/{snapshot['id']}/what-if/", form | {"scoringStrategy": "MostAllocated"})
    work_off()
    (listed,) = cast.api.get("runs/").json()["results"]
    run = cast.api.get(f"runs/{listed['id']}/").json()
    assert (run["verdict"], run["terms"]["settings"]) == ("schedulable", {"scoringStrategy": "MostAllocated"})


def test_each_of_the_demo_s_other_causes_has_its_step_on_a_page(cast):
    snapshot = cast.api.done("snapshots/?cluster=prod", samples.dump(demo_objects()))["id"]
    rows = cast.api.get(f"snapshots/{snapshot}/diagnosis/?namespace=analytics").json()["results"]
    steps = {}
    for row in rows:
        query = "kind={kind}&namespace=analytics&name={name}".format(**row)
        explained = cast.api.get(f"snapshots/{snapshot}/explanation/?{query}").json()
        steps[row["cause"]["code"]] = {each["stage"] for each in explained["stages"] if each["state"] != "skipped"}
        page = text_of(cast, f"/snapshots/{snapshot}/explanation/?{query}&node={explained['nearestNode'] or ''}")
        assert row["verdict"] in page
        assert "takes too long" not in page
    expected = {
        "QuotaExceeded": "quota",
        "VolumeNodeConflict": "volumes",
        "InsufficientResources": "preemption",
        "GangDoesNotFit": "gang",
        "RolloutDeadlock": "rollout",
        "PrepareFailed": "kubelet",
    }
    assert [code for code, step in expected.items() if step not in steps[code]] == []
    owned = cast.api.get(f"snapshots/{snapshot}/diagnosis/?owner=StatefulSet analytics/simulation").json()
    assert owned["count"] == 3
