"""Previews, audits, trying a pod, and the list that shows what they found."""

import pytest

from dra_portal.jobs.models import UNFINISHED, Job
from dra_portal.policies import impact, listing, presets, services
from dra_portal.policies.models import Impact, Policy
from dra_portal.snapshots import services as snapshots
from tests.portal import policy_samples as policies
from tests.portal import samples
from tests.portal.cast import Api, work_off


def affected(answer):
    assert answer["state"] == "succeeded", answer
    return {
        effect: [each["name"] for each in groups] for effect, groups in answer["result"]["groups"].items() if groups
    }


def test_a_preview_shows_what_a_draft_or_a_deletion_changes_and_saves_nothing(cast):
    cast.snapshot()
    assert affected(cast.api.done("policies/impact/?cluster=prod", policies.text())) == {"newlyDenied": ["stuck"]}
    assert not Policy.objects.exists()
    policy = policies.teams(cast)
    for body, expected in [
        ({"cluster": "prod", "yaml": policies.text(count=1)}, {"newlyDenied": ["running"]}),
        ({"id": policy.pk, "yaml": policies.text("renamed", 9)}, {"newlyAllowed": ["stuck"]}),
        ({"id": policy.pk, "delete": True}, {"newlyAllowed": ["stuck"]}),
        ({"cluster": "prod"}, {"denied": ["stuck"]}),
    ]:
        assert affected(cast.api.done("policies/impact/", body)) == expected
    assert cast.api.post("policies/impact/", {"id": policy.pk}).status_code == 400
    assert affected(Api(cast.colleague).done("policies/impact/?cluster=prod", policies.text("web", 1))) == {}


def test_a_preview_finds_pods_that_would_not_schedule_and_conditions_that_it_cannot_judge(cast):
    earlier, _ = cast.snapshot(), cast.snapshot(samples.cluster()[:3])
    pinned = policies.document(required={"nodeSelectors": {"pool": ["none"]}})
    answer = cast.api.done("policies/impact/", {"snapshot": earlier.pk, "policy": pinned})
    assert affected(answer) == {"changed": ["running", "stuck"], "unschedulable": ["running"]}
    assert "Would no longer schedule" in cast.browser(cast.viewer).get(f"/policies/impact/{answer['id']}/").text
    assert cast.api.done("policies/impact/", {"cluster": "prod", "policy": pinned})["result"]["pods"] == 0
    blind = policies.document(action="deny", rules={"condition": "size(object.spec.containers[0].env) > 0"})
    answer = cast.api.done("policies/impact/", {"snapshot": earlier.pk, "policy": blind})
    assert "cap cannot be fully previewed" in cast.browser(cast.viewer).get(f"/policies/impact/{answer['id']}/").text


def test_the_saved_set_is_audited_on_each_snapshot_and_after_each_change(cast):
    first = cast.snapshot()
    assert not Impact.objects.exists()
    policy = policies.changed(cast, policies.teams(cast, count=9), 2)
    work_off()
    second = cast.queued_snapshot()
    Job.objects.filter(pk=second.job_id).update(created_by=None)
    work_off(), work_off()
    audits = [(each.snapshot, each.job.state, each.job.created_by) for each in Impact.objects.order_by("pk")]
    assert audits == [(first, "cancelled", None), (first, "succeeded", None), (second, "succeeded", None)]
    newest = impact.newest_audit(cast.cluster)
    assert (newest.summary["counts"]["denied"], newest.inputs["revisions"][0]["revision"]) == (1, 2)
    assert not impact.is_outdated(newest)
    cast.team.namespaces.create(cluster=cast.cluster, name="lab")
    assert impact.is_outdated(newest)
    services.delete_policy(cast.editor, policy)
    assert Impact.objects.count() == 3


@pytest.mark.parametrize("whole_cluster", [False, True])
def test_deleting_what_a_job_is_about_leaves_it_cancelled(cast, whole_cluster):
    snapshot = cast.snapshot()
    impact.preview_deletion(cast.editor, snapshot, policies.teams(cast))
    assert Job.objects.filter(state__in=UNFINISHED).count() == 2
    if whole_cluster:
        snapshots.delete_cluster(cast.admin, cast.cluster)
    else:
        snapshots.delete_snapshot(cast.admin, snapshot)
    assert not Job.objects.filter(state__in=UNFINISHED).exists() and not Impact.objects.exists()
    assert Policy.objects.exists() != whole_cluster


def test_a_cancelled_preview_stores_nothing_and_keeps_the_draft(cast):
    asked = impact.preview(cast.editor, cast.snapshot(), policies.text(), team=cast.team)
    browser, path = cast.browser(cast.editor), f"/policies/impact/{asked.pk}/"
    assert "The preview is under way" in browser.get(path).text
    browser.post(f"{path}cancel/")
    work_off()
    assert "The preview was cancelled" in browser.get(path).text and Impact.objects.get().result is None
    assert "# too many" in browser.get(f"/clusters/{cast.cluster.pk}/policies/new/?draft={asked.pk}").text


def test_the_list_is_in_evaluation_order_with_its_flags(cast):
    cast.snapshot(samples.cluster(2, policies.document("of-the-snapshot", action="deny", rules={"rbacUse": True})))
    policies.teams(cast, "b-shadowed")
    policies.admins(cast, "a-wide", action="deny", rules={"devices": {"minCount": 2}})
    policies.admins(cast, "z-first", priority="exception", action="allow", rules={"priorityClassNames": ["vip"]})
    services.save_policy(cast.colleague, cast.cluster, policies.text("a-idle"), team=cast.other_team)
    cast.other_team.namespaces.all().delete()
    work_off()
    rows = cast.api.get("policies/order/?cluster=prod").json()
    assert [(r["name"], r["matches"], r["shadowedBy"], r["noNamespaces"], r["fromSnapshot"]) for r in rows] == [
        ("z-first", 0, None, False, False),
        ("a-wide", 1, None, False, False),
        ("b-shadowed", 1, "a-wide", False, False),
        ("a-idle", None, None, True, False),
        ("of-the-snapshot", None, None, False, True),
    ]
    page = cast.browser(cast.viewer).get(f"/clusters/{cast.cluster.pk}/policies/").text
    assert [page.count(f">{flag}<") for flag in ("matches nothing", "shadowed", "no namespaces")] == [1, 1, 1]
    policies.changed(cast, Policy.objects.get(name="z-first"), 1, cast.admin)
    assert next(row for row in listing.in_order(cast.cluster) if row["name"] == "z-first")["matches"] is None


def test_a_pod_is_tried_against_the_saved_set_with_the_draft_in_it_even_with_no_snapshot(cast):
    def decided(**body):
        pod = [samples.claim(count=3), samples.pod("probe")]
        answer = cast.api.post("policies/try/", {"cluster": "prod", "pod": pod} | body).json()
        result = answer["workloads"][0]["policy"]
        return result["decidingPolicy"], len(result["trace"])

    policies.teams(cast), policies.admins(cast)
    assert decided() == ("cap", 2)
    assert decided(yaml=policies.text("cap", 4)) == (None, 2)
    assert decided(yaml=policies.text("another", 1)) == ("another", 3)
    bots = policies.document("bots", action="deny", rules={"subjects": [{"kind": "Group", "name": "bots"}]})
    assert decided(policy=bots, requester={"username": "ci", "groups": ["bots"]}) == ("bots", 3)
    assert cast.api.post("policies/try/?cluster=prod", "kind: [").json()["errors"][0]["line"]
    assert cast.api.post("policies/impact/", {"cluster": "prod"}).json()["errors"][0]["path"] == "snapshot"


def test_the_starters_can_be_saved_and_take_their_values_from_the_snapshot(cast):
    def saved(user, team):
        Policy.objects.all().delete()
        texts = [each["yaml"] for each in presets.presets(cast.cluster, team)]
        return [services.save_policy(user, cast.cluster, text, team=team).document["spec"] for text in texts]

    assert len(saved(cast.admin, None)) == len(saved(cast.editor, cast.team)) == 4
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    classes = [header | {"metadata": {"name": name}, "value": len(name)} for name in ("low", "urgent", "system-node")]
    objects = samples.cluster(2, *classes, gpus=4)
    objects[1]["metadata"]["labels"] = {"kubernetes.io/os": "linux", "example.com/pool": "y"}
    cast.snapshot(objects)
    for user, team in ((cast.admin, None), (cast.editor, cast.team)):
        nodes, cap, admin_access, reserved = saved(user, team)
        assert nodes["required"] == {"nodeSelectors": {"example.com/pool": ["y"]}}
        assert cap["rules"]["devices"] == {"classNames": ["gpu"], "minCount": 3}
        assert admin_access["rules"]["devices"] == {"adminAccess": True}
        assert reserved["rules"]["priorityClassNames"] == {"match": ["urgent"]}
