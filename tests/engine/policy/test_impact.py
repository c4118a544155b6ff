import json
from collections import Counter

import pytest

import allocator
from allocator.pipeline.options import read_options
from allocator.pipeline.stages.policy import evaluator_for
from benchmarks import objects as k
from benchmarks import policies as fleet
from tests.engine.policy.support import SPECS, deny, pod, policy, world

ENV = "condition: object.spec.containers.exists(c, has(c.env))"


def running(name, node="eu1", owner="", phase="Running", **spec):
    (raw,) = pod(name=name, nodeName=node, labels={"pod-template-hash": "abc"}, **spec)
    owners = [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{owner}-abc", "controller": True}]
    return raw | {"metadata": raw["metadata"] | {"ownerReferences": owners * bool(owner)}, "status": {"phase": phase}}


PODS = [
    *(running(f"api-{n}", owner="api", priorityClassName="critical") for n in range(7)),
    running("train", "us1", namespace="ml", nodeSelector={"region": "us-1"}),
    running("waiting", "", phase="Pending"),
    running("done", phase="Succeeded", priorityClassName="critical"),
]


def impact(policies, before=None, objects=None, **options):
    def named(given):
        return [policy(name) for name in given.split()] if isinstance(given, str) else given

    objects = world() + PODS if objects is None else objects
    return allocator.policy_impact(
        allocator.load_cluster(objects), objects, named(policies), before=named(before), **options
    )


def counts(result):
    return {effect: count for effect, count in result["counts"].items() if count}


def test_an_audit_groups_pods_by_owner():
    result = impact("no-crit soft pin-us big a-crit")
    assert (result["pods"], counts(result)) == (9, {"denied": 7, "warned": 7, "changed": 1})
    (group,) = result["groups"]["denied"]
    assert [group[key] for key in ("kind", "name", "count", "policy")] == ["Deployment", "api", 7, "no-crit"]
    assert (len(group["pods"]), "spec.priorityClassName" in group["message"]) == (5, True)
    assert result["matches"] == {"no-crit": 7, "soft": 7, "pin-us": 9, "big": 0, "a-crit": 7}
    assert result == json.loads(json.dumps(result))


def test_a_running_pod_is_judged_as_if_created_again_not_by_its_node():
    assert counts(impact("eu", objects=[*world(), running("free", "us1")])) == {"denied": 1}


def test_a_change_shows_only_what_is_new():
    assert counts(impact("no-crit all", "no-crit")) == {"newlyDenied": 2}
    assert counts(impact("no-crit", "no-crit")) == {}
    assert counts(impact("soft", "")) == {"newlyWarned": 7}
    (group,) = impact("", "no-crit")["groups"]["newlyAllowed"]
    assert (group["count"], group["policy"]) == (7, "no-crit")


def pin(region):
    return [policy("pin", {"default": {"nodeSelector": {"region": region}}})]


def test_changed_pods_that_would_no_longer_schedule():
    assert counts(impact(pin("us-1"), "")) == {"changed": 8}
    assert counts(impact("", pin("us-1"))) == {"changed": 8}
    result = impact(pin("eu-2"), "")
    assert counts(result) == {"changed": 8, "unschedulable": 8}
    assert "eu-2 in spec.nodeSelector[region]" in result["groups"]["unschedulable"][0]["message"]
    assert counts(impact(pin("eu-2"), pin("mars"))) == {"changed": 8}
    assert counts(impact(pin("eu-2"), "", control=allocator.Control(seconds=-1))) == {"changed": 8, "unknown": 8}


def test_a_pods_own_devices_are_freed_for_it():
    objects = [
        *world(),
        k.device_class(k.GPU),
        *k.pool("eu1", k.GPU, [k.device("d")]),
        *k.running("job", "eu1", k.GPU, "d"),
    ]
    assert counts(impact(pin("eu-1"), "", objects)) == {"changed": 1}
    assert counts(impact(pin("us-1"), "", objects)) == {"changed": 1, "unschedulable": 1}


@pytest.mark.parametrize(
    "rules",
    [
        ENV,
        "condition: object.spec.containers[0].livenessProbe.exec.command == ['a']",
        "condition: \"'kubectl.kubernetes.io/last-applied-configuration' in object.metadata.annotations\"",
        "condition: object.metadata.annotations.exists(key, key.startsWith('kubectl.'))",
        "condition: size(namespaceObject.metadata.annotations) > 1",
        "condition: request.userInfo.username == 'ann'",
    ],
)
def test_what_a_snapshot_lacks_is_never_guessed(rules):
    result = impact([deny(rules)])
    assert counts(result) == {"undetermined": 9}
    assert [each["policy"] for each in result["notPreviewable"]] == ["p"]
    assert (result["matches"], result["mayMatch"]) == ({"p": 0}, {"p": 9})


def test_only_pods_whose_outcome_hangs_on_it_are_undetermined():
    assert counts(impact([deny(ENV, "a"), policy("no-crit")])) == {"denied": 7, "undetermined": 2}
    assert counts(impact([deny(f"namespaces: {{team: ml}}\n{ENV}")])) == {"undetermined": 1}
    assert counts(impact([deny(ENV), policy("big")], [deny(ENV)])) == {}
    assert not impact([deny("condition: object.spec.containers.exists(c, c.image == 'a')")])["notPreviewable"]
    one_annotation = "condition: has(object.metadata.annotations) && object.metadata.annotations['a'] == 'b'"
    assert not impact([deny(one_annotation)])["notPreviewable"]


def test_only_a_built_in_controller_is_known_as_the_requester():
    ann = {"subjects": [{"kind": "User", "name": "ann"}]}
    assert counts(impact([policy("ann", SPECS["ci"] | {"rules": ann}), policy("all")])) == {
        "denied": 7,
        "undetermined": 2,
    }
    assert counts(impact([policy("ann", SPECS["def-eu"] | {"rules": ann})])) == {"undetermined": 2}


def test_progress_cancellation_and_the_wrong_snapshot():
    seen = []
    impact("all", control=allocator.Control(progress=lambda done, total, _: seen.append((done, total))))
    assert seen == [(0, 9), (9, 9)]
    with pytest.raises(allocator.Cancelled):
        impact("all", control=allocator.Control(cancelled=lambda: True))
    result = allocator.policy_impact(allocator.load_cluster(world() + PODS), world(), None)
    assert [each["code"] for each in result["caveats"]] == ["PodsMissing"]


def test_sharing_rulings_between_like_pods_changes_no_count():
    pods = fleet.running(240, 60)
    objects = fleet.cluster() + pods
    by_name = deny("condition: object.metadata.name.endsWith('7')")
    cluster, policies = allocator.load_cluster(objects), allocator.compile_policies([*fleet.policies(), by_name])
    evaluator = evaluator_for(cluster, read_options(policies))
    unbound = (each | {"spec": each["spec"] | {"nodeName": ""}} for each in pods)
    decisions = [evaluator.decide(evaluator.read(each)) for each in unbound]
    expected = Counter(each.deciding.policy.name for each in decisions if each.decision == "deny")
    found = Counter()
    for group in allocator.policy_impact(cluster, objects, policies)["groups"]["denied"]:
        found[group["policy"]] += group["count"]
    assert found == expected
    assert len(found) > 2
