"""A what-if as `kubectl apply -n` over what is running."""

import pytest
import yaml

import allocator
from tests.engine import builders as k
from tests.engine.builders import GPU

FOUR, THREE = (k.template(name, k.request("gpus", GPU, count)) for name, count in (("four", 4), ("three", 3)))
READY = [{"type": "Ready", "status": "True"}]


def serving(replicas, kind="Deployment"):
    """A controller whose pods each fill a node."""
    objects = [FOUR, k.deployment("serve", replicas, FOUR) | {"kind": kind}]
    for n in range(replicas):
        claim, pod = k.running(f"serve-{n}", f"node-{n}", GPU, "gpu-0", "gpu-1", "gpu-2", "gpu-3")
        objects += [*k.gpu_node(f"node-{n}"), claim, *k.owned([k.changed(pod, conditions=READY)], kind)]
    return objects


def update(replicas, source=THREE, **strategy):
    new = k.deployment("serve", replicas, source)
    new["spec"]["strategy"] = strategy
    return source, new


@pytest.mark.parametrize(
    ("replicas", "strategy", "cause"),
    [
        (3, {}, "RolloutDeadlock"),
        (4, {}, None),
        (1, {"type": "Recreate"}, None),
        (1, {"rollingUpdate": {"maxUnavailable": 1}}, None),
        (4, {"rollingUpdate": {"maxUnavailable": 0}}, "RolloutDeadlock"),
    ],
)
def test_a_rolling_update_on_a_full_cluster_needs_an_old_pod_to_stop_first(replicas, strategy, cause):
    answer = k.answer(serving(replicas), *update(replicas, **strategy), replace=True)
    assert k.outcome(answer)[:2] == ("unschedulable" if cause else "schedulable", cause)


def test_one_spare_node_carries_a_rolling_update():
    assert k.answer([*serving(3), *k.gpu_node("spare")], *update(3), replace=True)["verdict"] == "schedulable"


def test_without_replace_the_workload_is_added():
    answer = k.answer(serving(4), *update(4))
    assert (answer["verdict"], "AlreadyRunning" in k.codes(answer["caveats"])) == ("unschedulable", True)


def test_the_fix_of_a_deadlock_is_proven_as_an_update():
    cluster, workload = k.load(serving(1)), list(update(1))
    (answer,) = allocator.simulate(cluster, workload, replace=True).to_dict()["workloads"]
    text, _ = allocator.fixed_whatif(cluster, yaml.safe_dump_all(workload), answer["fixes"][0])
    assert allocator.simulate(cluster, text.encode(), replace=True).verdict == "schedulable"


@pytest.mark.parametrize(("env", "verdict"), [([], "schedulable"), ([{"name": "A", "value": "b"}], "unknown")])
def test_a_template_that_looks_unchanged_may_differ_in_what_was_redacted(env, verdict):
    _, same = update(1, FOUR)
    if env:
        same["spec"]["template"]["spec"]["containers"][0]["env"] = env
    answer = k.answer(serving(1), same, replace=True)
    assert (answer["verdict"], k.codes(answer["caveats"])) == (verdict, ["RolloutUnknown"] if env else [])


def test_an_update_gets_back_the_quota_of_its_own_pods():
    objects = [*serving(1, "StatefulSet"), k.quota("pods", {"pods": "1"}, {"pods": "1"})]
    new = k.deployment("serve", 1, FOUR) | {"kind": "StatefulSet"}
    assert [k.answer(objects, new, replace=replace)["verdict"] for replace in (False, True)] == [
        "denied",
        "schedulable",
    ]


def relabelled():
    new = k.deployment("other", 1, FOUR)
    return new | {"metadata": new["metadata"] | {"name": "serve"}}


@pytest.mark.parametrize(
    ("stored", "new", "path"),
    [
        ([], k.template("four", k.request("gpus", GPU, 2)), "spec"),
        ([], relabelled(), "spec.selector"),
        ([k.job("train", 1)], k.job("train", 1, requests={"cpu": "2"}), "spec.template"),
        ([k.volume_claim("data")], k.volume_claim("data", "faster"), "spec.storageClassName"),
    ],
)
def test_a_change_to_an_immutable_field_is_invalid(stored, new, path):
    report = k.report([*serving(1), *stored], new, k.pod("other"), replace=True)
    assert (report["verdict"], [each["path"] for each in report["errors"]]) == ("invalid", [path])


def test_a_diagnosis_finds_the_rollout_that_is_stuck():
    old = serving(1)
    (pending,) = k.owned([k.pod("serve-new", FOUR)], name="serve-2")
    old[-1:] = k.owned(old[-1:], name="serve-1")
    owner = [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "serve", "controller": True}]
    sets = [k.kube("ReplicaSet", f"serve-{n}", "apps/v1", {"ownerReferences": owner}) for n in (1, 2)]
    answer = k.diagnosed([*old, *sets, pending])["serve-new"]
    assert k.outcome(answer) == ("unschedulable", "RolloutDeadlock", False)
    assert answer["fixes"][0]["object"] == "Deployment ml/serve"


def test_the_namespace_is_that_of_objects_that_name_none():
    bare = k.pod("app", FOUR) | {"metadata": {"name": "app"}}
    objects = [*k.gpu_node("node-1"), FOUR]
    assert k.answer(objects, bare)["cause"]["code"] == "TemplateNotFound"
    assert k.answer(objects, bare, namespace="ml")["verdict"] == "schedulable"


@pytest.mark.parametrize("namespace", ["Not Valid", 3, "web"])
def test_a_namespace_that_is_bad_or_not_the_object_s_is_invalid(namespace):
    assert k.report(k.gpu_node("node-1"), k.pod("app"), namespace=namespace)["verdict"] == "invalid"
