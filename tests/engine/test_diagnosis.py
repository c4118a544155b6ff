"""Diagnosing the pods of a snapshot."""

import pytest

import allocator
from benchmarks.cases import hard
from tests.engine import builders as k
from tests.engine.builders import GPU
from tests.engine.expected import Expected

EXPECTED = Expected("diagnoses.txt")
SAID = "0/1 nodes are available: 1 cannot allocate all claims."
BUSY = [*k.gpu_node("node-1"), *k.running("train", "node-1", GPU, "gpu-0", "gpu-1")]


def stuck(name, template, **spec):
    """A pending pod, and the claim that was generated for it."""
    entry = template["metadata"]["name"]
    owner = {"ownerReferences": [{"kind": "Pod", "name": name, "controller": True}]}
    claim = k.kube("ResourceClaim", f"{name}-{entry}-x1", metadata=owner, spec=template["spec"]["spec"])
    status = {
        "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": SAID}],
        "resourceClaimStatuses": [{"name": entry, "resourceClaimName": claim["metadata"]["name"]}],
    }
    return [claim, k.pod(name, template, **spec) | {"status": status}]


def diagnosed(objects, **options):
    return allocator.diagnose(k.load(objects), **options).to_dict()["workloads"]


def test_pending_pods_and_unused_claims_are_each_taken_on_their_own():
    two = k.template("two", k.request("gpus", GPU, 2))
    done = k.pod("done") | {"status": {"phase": "Failed"}}
    found = diagnosed(
        [*BUSY, two, *stuck("a", two), *stuck("b", two), done, k.claim("spare", k.request("gpus", GPU, 3))]
    )
    assert [(each["kind"], each["name"], each["verdict"]) for each in found] == [
        ("Pod", "a", "unknown"),
        ("Pod", "b", "unknown"),
        ("ResourceClaim", "spare", "unschedulable"),
    ]
    assert k.devices_of(found[0]) == k.devices_of(found[1]) == ["gpu-2", "gpu-3"]


def test_a_pending_pod_that_fits_says_what_could_account_for_it():
    two = k.template("two", k.request("gpus", GPU, 2))
    about = {"involvedObject": {"kind": "Pod", "namespace": "ml", "name": "a"}, "reason": "FailedScheduling"}
    event = k.kube("Event", "a.1", "v1", **about, message="timed out trying to allocate devices")
    (found,) = diagnosed([*BUSY, two, *stuck("a", two, schedulerName="volcano"), event])
    assert k.codes(found["possibleReasons"]) == ["OtherScheduler", "Configuration", "StaleSnapshot"]
    EXPECTED.check("a pending pod that fits", allocator.render_workload(found))


def test_a_search_that_is_long_for_the_scheduler_is_among_the_reasons():
    case = hard()["late-fit"]
    (found,) = diagnosed(case.cluster + case.workload)
    assert (found["verdict"], found["possibleReasons"][0]["code"]) == ("schedulable", "SchedulerTimeout")


def test_a_running_pod_shows_its_allocation():
    (found,) = diagnosed(BUSY, pod="ml/train")
    assert k.devices_of(found) == ["gpu-0", "gpu-1"]
    EXPECTED.check("a running pod", allocator.render_workload(found))


def test_an_unknown_pod_is_refused_with_a_suggestion():
    with pytest.raises(allocator.InputError, match="did you mean `ml/train`"):
        diagnosed(BUSY, pod="ml/trian")


@pytest.mark.parametrize(
    "request_",
    [k.request("gpus"), k.request("gpus", GPU, 3), k.request("gpus", GPU, 1, k.where("ecc", "== true"))],
    ids=["fits", "in use", "error"],
)
@pytest.mark.parametrize("spec", [{}, {"nodeSelector": {"zone": "b"}}], ids=["anywhere", "patching the pod"])
def test_a_pod_gets_the_same_answer_alone_as_after_one_like_it(request_, spec):
    template = k.template("gpus", request_)
    objects = [*BUSY, template, *stuck("a", template, **spec), *stuck("b", template, **spec)]
    assert diagnosed(objects)[1:] == diagnosed(objects, pod="ml/b")


def test_pods_whose_labels_matter_are_not_taken_as_alike():
    term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
    loner = k.pod(
        "db",
        nodeName="node-1",
        affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
    )
    found = diagnosed([*BUSY, loner, k.pod("a", labels={"app": "batch"}), k.pod("b", labels={"app": "web"})])
    assert [each["verdict"] for each in found] == ["schedulable", "unschedulable"]


def test_a_fix_for_a_generated_claim_patches_its_template():
    three = k.template("three", k.request("gpus", GPU, 3))
    (found,) = diagnosed([*BUSY, three, *stuck("a", three)])
    (edit,) = [fix for fix in found["fixes"] if fix["kind"] == "edit"]
    assert edit["object"] == "ResourceClaimTemplate ml/three"
    assert edit["patch"] == [{"op": "replace", "path": "/spec/spec/devices/requests/0/exactly/count", "value": 2}]


def test_a_release_names_pods_and_owners_and_spares_daemonsets():
    objects = [*k.gpu_node("node-1", 2), k.claim("wanted", k.request("gpu"))]
    for name, kind, device in (("agent", "DaemonSet", "gpu-0"), ("train", "Job", "gpu-1")):
        claim, pod = k.running(name, "node-1", GPU, device)
        pod["metadata"]["ownerReferences"] = [{"kind": kind, "name": name}]
        objects += [claim, pod]
    (fix,) = diagnosed(objects)[0]["fixes"]
    assert (fix["claims"], fix["pods"], fix["owners"], fix["fewest"]) == (
        ["ml/train-claim"],
        ["ml/train"],
        ["Job ml/train"],
        True,
    )


def test_a_nominated_pod_does_not_lend_its_answer_to_one_like_it():
    large = {"cpu": "40"}
    nominated = k.pod("a", requests=large) | {"status": {"nominatedNodeName": "node-1"}}
    objects = [*BUSY, nominated, k.pod("b", requests=large, nodeSelector={"kubernetes.io/hostname": "node-1"})]
    first, second = diagnosed(objects)
    assert (first["verdict"], second["verdict"]) == ("schedulable", "unschedulable")
    assert [second] == diagnosed(objects, pod="ml/b")


def test_each_workload_says_how_many_devices_it_waits_for():
    pair = k.template("pair", k.request("gpus", GPU, 3), k.request("nics", k.NIC, 2), k.request("more", GPU, 1))
    every = k.claim("every", {"name": "gpus", "exactly": {"deviceClassName": GPU, "allocationMode": "All"}})
    plugin = k.pod("plugin")
    plugin["spec"]["containers"][0]["resources"] = {"limits": {"example.com/fpga": "2"}}
    found = diagnosed([*BUSY, pair, *stuck("both", pair), every, plugin])
    assert {each["name"]: [tuple(one.values()) for one in each["wants"]] for each in found} == {
        "both": [(GPU, 4), (k.NIC, 2)],
        "every": [(GPU, None)],
        "plugin": [("example.com/fpga", 2)],
    }
