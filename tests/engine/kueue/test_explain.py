"""Fixes, the list of queues, the written section, and upstream's own examples."""

from types import SimpleNamespace

import jsonpatch
import pytest

import allocator
from allocator.inspection.queues import list_queues
from allocator.kueue import faults
from allocator.output.document import FORMATS
from allocator.output.kueue import section
from allocator.pipeline.proposals import Editable
from allocator.pipeline.stages.kueue_fixes import edits, other_settings
from allocator.report.records import to_json
from tests.engine import builders as k
from tests.engine.builders import GPU, NIC
from tests.engine.kueue import support as q
from tests.engine.kueue.support import queue, shape
from tests.engine.kueue.test_charges import EVERYTHING
from tests.engine.kueue.test_stage import KINDS, ONE
from tests.needs import shared


def working_fixes(objects, manifests, **settings):
    """The summaries of all proposals, each of which must get the workload admitted."""
    documents = {(each["kind"], "ml", each["metadata"]["name"]): each for each in manifests}
    (workload,) = q.workloads_of(q.load(*objects), manifests)
    summaries = []
    editor = SimpleNamespace(editable=lambda key: key in documents and Editable(key, documents[key]))
    for each in edits(q.stage_result(objects, manifests, **settings).report, workload, editor):
        fixed = documents | {each.target: jsonpatch.apply_patch(documents[each.target], list(each.patch))}
        assert q.judge(objects, list(fixed.values()), **settings)["verdict"] == "admitted"
        summaries.append(each.summary)
    return summaries


@pytest.mark.parametrize(
    ("made", "summary"),
    [
        (q.job(9, ONE), "Run 7 replicas instead of 9."),
        (KINDS["Deployment"][0], "Run 7 replicas instead of 9."),
        (KINDS["CronJob, by its job"][0], "Run 7 replicas instead of 9."),
        (KINDS["JobSet"][0], "Run 2 jobs instead of 3."),
        (KINDS["MPIJob"][0], "Run 6 replicas of worker instead of 8."),
        (KINDS["LeaderWorkerSet"][0], "Run 2 groups instead of 3."),
        (q.workload("w", (1, ONE), (9, ONE)), "Run 6 replicas of set-1 instead of 9."),
        (q.job(1, ONE, to="taem"), "Use LocalQueue team instead of taem."),
    ],
)
def test_edits_to_the_workload(made, summary):
    assert working_fixes([queue(uses=1)], [ONE, made]) == [summary]


def test_every_unsupported_field_goes_at_once():
    assert working_fixes([queue()], [EVERYTHING, q.job(1, EVERYTHING)], kueueProfile="0.15") == [
        "Drop constraints, device configuration, firstAvailable, CEL selectors, adminAccess and allocationMode All "
        "from template gpus, keeping either/one, and ask for 1 device in place of all."
    ]


@pytest.mark.parametrize("api", ["resource.k8s.io/v1", "resource.k8s.io/v1beta1"])
def test_each_alternative_may_stand_alone(api):
    request = k.first_available("gpu", two=k.ask(GPU, 2, q.H100), every=k.ask(GPU, None))
    template = k.template("gpus", request, constraints=[k.match(k.ROOT, "gpu/two")]) | {"apiVersion": api}
    assert len(working_fixes([queue()], [template, q.job(1, template)])) == 2


def working_settings(objects, manifests, **settings):
    proposed = other_settings(q.stage_result(objects, manifests, **settings).report, settings)
    found = [(each.summary, each.settings) for each in proposed]
    assert all(q.judge(objects, manifests, **settings | over)["verdict"] == "admitted" for _, over in found)
    return [summary for summary, _ in found]


def test_the_first_version_that_accepts_everything():
    template = k.template("gpus", k.request("gpu", GPU, 2, q.H100), constraints=[k.match(k.ROOT)])
    assert working_settings([queue()], [template, q.job(1, template)], kueueProfile=0.15) == [
        "Upgrade to Kueue 0.18.2."
    ]
    assert working_settings([queue()], [EVERYTHING, q.job(1, EVERYTHING)], kueueProfile=0.15) == []


@pytest.mark.parametrize(
    ("covered", "obvious"),
    [(["example.com/nic"], True), (["fast-nics"], True), (["other.org/nic"], False), (["a-nic", "b-nic"], False)],
)
def test_a_mapping_to_an_obvious_name_keeps_the_others(covered, obvious):
    nic = k.template("nic", k.request("nic", NIC))
    objects = [queue(groups=[q.group({"f1": dict.fromkeys(["gpu", *covered], 4)})])]
    expected = [f"Map DeviceClass {NIC} to {covered[0]} in Kueue's deviceClassMappings."] * obvious
    assert working_settings(objects, [ONE, nic, q.job(1, ONE, nic)]) == expected


def test_the_list_of_queues():
    objects = [queue(uses=10, cohort="c", limits={"borrowingLimit": 4}), queue("b", cohort="c", stopPolicy="Hold")]
    objects += [q.kueue("ClusterQueue", "c", spec=[]), queue("d", groups=[q.group({"gone": {"cpu": "1500m"}})])]
    rows = list_queues(q.load(*objects, q.workload("w", (1, ONE))), settings={"deviceClassMappings": [q.COUNTED]})
    assert [(each["name"], each["state"], len(each["reasons"])) for each in rows] == [
        ("a", "active", 1),
        ("b", "stopped", 2),
        ("c", "unknown", 1),
        ("d", "inactive", 1),
    ]
    assert (rows[0]["cohort"], rows[0]["pendingWorkloads"], rows[0]["localQueues"][0]["name"]) == ("c", 1, "team")
    figures = {"nominal": 8, "used": 10, "borrowed": 2, "available": 2, "ceiling": 12, "borrowingLimit": 4}
    assert rows[0]["quotas"][0].items() >= (figures | {"deviceClasses": q.COUNTED["deviceClassNames"]}).items()
    assert (rows[3]["quotas"][0]["nominal"], rows[3]["quotas"][0]["text"]["nominal"]) == (1500, "1500m")
    assert list_queues(k.load([])) == []


def test_the_section_has_the_places_and_the_figures():
    written = section(q.stage_result([queue()], shape(1, 1, q.H100), kueueProfile="0.15").report)
    text = " ".join(FORMATS["text"]([written]).split())
    assert (written.role, written.badge) == ("kueue", "inadmissible")
    assert "spec.podSets[0].template.spec.resourceClaims[0].devices.requests[0].exactly.selectors" in text
    assert "Kueue 0.18 is the first to accept it." in text
    text = " ".join(FORMATS["text"]([section(q.stage_result([queue(uses=4)], shape(3, 2)).report)]).split())
    assert "main (3) gpu 6 f1 4 8 short by 2 devices of class gpu.example.com" in text


def upstream(name):
    return shared(f"public/kubernetes-sigs-kueue/site/static/examples/dra/sample-dra-{name}.yaml")


def mapped(name, **sources):
    listed = [{kind: {"name": each, "driver": GPU, "deviceSelector": q.EVERY}} for kind, each in sources.items()]
    gates = {"KueueDRAIntegrationConsumableCapacity": True}
    return {
        "deviceClassMappings": [{"name": name, "deviceClassNames": [GPU], "sources": listed}],
        "featureGates": gates,
    }


SHARED_GPU = k.pool("node-1", GPU, [k.device("gpu-0", k.shareable(**{f"{GPU}/memory": "80Gi"}))])
EXAMPLES = {
    "rct-job": ("queues", [], mapped("example.com/gpu"), {"example.com/gpu": "1"}),
    "extended-resource-job": (
        "queues",
        [k.device_class(GPU, extendedResourceName="example.com/gpu")],
        {},
        {"example.com/gpu": "1"},
    ),
    "counter-job": ("counter-queues", q.partitions(), mapped("gpu.memory", counter="memory"), {"gpu.memory": "20Gi"}),
    "capacity-job": (
        "counter-queues",
        SHARED_GPU,
        mapped("gpu.memory", capacity=f"{GPU}/memory"),
        {"gpu.memory": "4Gi"},
    ),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_of_upstream(name):
    queues, objects, settings, expected = EXAMPLES[name]
    cluster = allocator.load_cluster([*k.CLASSES, *objects, upstream(queues), upstream(name)])
    assert [fault for each in cluster.objects.others for fault in faults(each)] == []
    (workload,) = q.workloads_of(cluster, [upstream(name)])
    result = to_json(q.stage(cluster, settings).admit(workload, cluster.state).report)
    assert (result["verdict"], q.charges(result)) == ("admitted", {"cpu": "1", "memory": "200Mi"} | expected)
