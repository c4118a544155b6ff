"""Settings and Kueue's objects, good and bad."""

import copy
import random
import textwrap

import pytest

from allocator import InputError, findings
from allocator.inspection.queues import list_queues
from allocator.kube import Objects, dump_yaml
from allocator.kube.paths import dig, render
from allocator.kueue import faults, read_settings
from allocator.pipeline.stages.kueue import KueueStage
from tests.engine import builders as k
from tests.engine.kueue import support as q

TEXT = """\
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
health: {healthProbeBindAddress: ":8081"}
resources:
  deviceClassMappings:
  - name: gpu
    deviceClassNames: [gpu.example.com]
"""
HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kueue-manager-config}\ndata:\n  config.yaml: |\n"
BEFORE = "apiVersion: v1\nkind: Namespace\nmetadata: {name: kueue-system}\n---\n"
COUNTER, CAPACITY = q.METERED["sources"][0], {"capacity": q.METERED["sources"][0]["counter"]}


def in_map(text):
    return HEAD + textwrap.indent(text, "    ")


def errors(**settings):
    with pytest.raises(InputError) as caught:
        read_settings(settings)
    return caught.value.problems


@pytest.mark.parametrize(
    ("version", "profile", "noted"),
    [
        (None, "0.19", False),
        ("v0.14.4", "0.14", False),
        (0.15, "0.15", False),
        ("v0.17.8", "0.15", False),
        ("0.18.1", "0.18", False),
        ("v0.18.6-rc.1", "0.18.2", False),
        ("v0.19.2", "0.19", False),
        ("v0.19.5", "0.19", True),
        (0.20, "main", True),
        ("v1.0", "main", True),
        ("main", "main", False),
    ],
)
def test_versions_map_to_profiles(version, profile, noted):
    release = read_settings({"kueueProfile": version, "minValuesPolicy": 7}).release
    assert (release.name, bool(release.note)) == (profile, noted)


@pytest.mark.parametrize(
    "given",
    [
        TEXT,
        TEXT.split("\n", 2)[2],
        in_map(TEXT),
        BEFORE + in_map(TEXT),
        q.configuration({"name": "gpu", "deviceClassNames": [k.GPU]}),
        k.kube("ConfigMap", "config", "v1", data={"a.txt": "hello", "config.yaml": TEXT}),
    ],
)
def test_each_form_of_the_configuration(given):
    read = read_settings({"kueueConfiguration": given})
    assert read.configuration["resources"]["deviceClassMappings"] == [{"name": "gpu", "deviceClassNames": [k.GPU]}]


@pytest.mark.parametrize(("wrap", "line"), [(str, 8), (in_map, 13), (lambda text: BEFORE + in_map(text), 17)])
def test_a_fault_in_text_has_its_line(wrap, line):
    (problem,) = errors(kueueConfiguration=wrap(TEXT + "  - name: gpu\n    deviceClassNames: [other]\n"))
    path = "resources.deviceClassMappings[1].name"
    assert (problem.object, problem.path, problem.line) == ("kueueConfiguration", path, line)


def mappings(*changes):
    return {"deviceClassMappings": [q.COUNTED | each for each in changes]}


def counting(name):
    return {"name": name, "sources": [{"counter": COUNTER["counter"] | {"name": name}}]}


FIRST = "deviceClassMappings[0]"
BAD_SETTINGS = [
    ({"kueueProfile": "latest"}, "kueueProfile", "must be a Kueue version"),
    ({"kueueProfile": "v0.13.2"}, "kueueProfile", "came with v0.14"),
    ({"kueueProfile": ["0.19"]}, "kueueProfile", "must be a Kueue version"),
    ({"quotaCheckStrategy": "IgnoreUndeclard"}, "quotaCheckStrategy", "did you mean `IgnoreUndeclared`"),
    ({"manageJobsWithoutQueueName": "true"}, "manageJobsWithoutQueueName", "without quotes"),
    ({"kueueFeatureGates": {"KueueDRAIntegration": 1}}, "kueueFeatureGates[KueueDRAIntegration]", "true or false"),
    ({"resources": {"deviceClassMapping": []}}, "resources.deviceClassMapping", "did you mean"),
    ({"deviceClassMappings": q.COUNTED}, "deviceClassMappings", "must be a list"),
    (
        mappings(*({"name": f"n{i}", "deviceClassNames": [f"c{i}"]} for i in range(17))),
        "deviceClassMappings",
        "most 16",
    ),
    (mappings({"name": "two words"}), f"{FIRST}.name", "two words"),
    (mappings({"deviceClassNames": []}), f"{FIRST}.deviceClassNames", "required"),
    (mappings({"deviceClassNames": list("abcdefghi")}), f"{FIRST}.deviceClassNames", "at most 8"),
    (mappings({}, {"name": "b", "deviceClassNames": [k.GPU]}), "deviceClassMappings[1].deviceClassNames[0]", FIRST),
    (mappings({"sources": [{}]}), f"{FIRST}.sources[0]", "exactly one"),
    (mappings({"sources": [COUNTER, CAPACITY]}), f"{FIRST}.sources", "both"),
    (mappings({"sources": [CAPACITY]}), f"{FIRST}.sources[0]", "KueueDRAIntegrationConsumableCapacity"),
    (mappings({"sources": [CAPACITY]}) | {"kueueProfile": 0.15}, f"{FIRST}.sources[0]", "ConsumableCapacity"),
    (
        mappings({"sources": [COUNTER]}) | {"featureGates": {"KueueDRAIntegrationPartitionableDevices": False}},
        f"{FIRST}.sources[0]",
        "not both on",
    ),
    (
        {"kueueConfiguration": q.configuration(q.METERED), "kueueProfile": 0.15},
        f"resources.{FIRST}.sources[0]",
        "needs Kueue 0.18",
    ),
    (
        mappings({"sources": [{"counter": COUNTER["counter"] | {"deviceSelector": {"cel": {"expression": "1 +"}}}}]}),
        f"{FIRST}.sources[0].counter.deviceSelector.cel.expression",
        "does not compile",
    ),
    ({"kueueConfiguration": BEFORE}, "", "holds no Configuration"),
    ({"kueueConfiguration": 7}, "", "must be a Configuration"),
    ({"kueueConfiguration": "deviceClassMappings: []"}, "deviceClassMappings", "goes inside `resources`"),
    (
        {"kueueConfiguration": dump_yaml(q.configuration(q.METERED)), "kueueProfile": "0.18"},
        f"resources.{FIRST}.sources[0]",
        "KueueDRAIntegrationPartitionableDevices",
    ),
]


@pytest.mark.parametrize(("settings", "path", "words"), BAD_SETTINGS)
def test_bad_settings_are_refused_with_their_place(settings, path, words):
    (problem,) = errors(**settings)
    assert (problem.path.removeprefix("settings."), words in problem.message) == (path, True), problem


def test_text_that_is_not_yaml_has_its_line():
    assert [each.line for each in errors(kueueConfiguration=TEXT + "  - name: a: b\n")] == [8]


def test_mappings_share_a_class_only_for_different_counters():
    assert read_settings(mappings(counting("memory"), counting("cores"))).fields
    assert errors(**mappings(counting("memory"), counting("memory") | {"name": "other"}))


QUOTA = "spec.resourceGroups[0].flavors[0].resources"
BAD_OBJECTS = [
    (q.queue(nominal="lots"), f"{QUOTA}[0].nominalQuota", "not a quantity"),
    (q.queue(nominal=-1), f"{QUOTA}[0].nominalQuota", "negative"),
    (q.queue(limits={"borrowingLimit": 1}), f"{QUOTA}[0].borrowingLimit", "outside a cohort"),
    (q.queue(cohort="c", limits={"lendingLimit": 9}), f"{QUOTA}[0].lendingLimit", "more than nominalQuota"),
    (q.queue(groups=[q.group({"f1": {"gpu": 1}}) | {"coveredResources": ["gpu", "cpu"]}]), QUOTA, "coveredResources"),
    (q.queue(cohort="c") | {"apiVersion": "kueue.x-k8s.io/v1beta1"}, "spec.cohortName", "`cohort`"),
    (q.queue(namespaceSelecter={}), "spec.namespaceSelecter", "did you mean `namespaceSelector`"),
    (q.queue(stopPolicy="Pause"), "spec.stopPolicy", "not one of"),
    (q.queue() | {"kind": "ClusterQeue"}, "kind", "did you mean `ClusterQueue`"),
    (q.local(points_to=None), "spec.clusterQueue", "required"),
    (q.flavor(nodeLabels={"spot": True}), "spec.nodeLabels[spot]", "quotes"),
    (q.workload("w", (-1, q.gpus())), "spec.podSets[0].count", "at least 0"),
    (q.workload("w", (100_001, q.gpus())), "spec.podSets", "at most 100,000"),
    (q.configuration({"name": "gpu"}), f"resources.{FIRST}.deviceClassNames", "required"),
    (
        k.kube("ConfigMap", "c", "v1", data={"config.yaml": TEXT + "  - name: nic\n"}),
        "data[config.yaml]",
        "line 8: resources.deviceClassMappings[1].deviceClassNames",
    ),
]


@pytest.mark.parametrize(("raw", "path", "words"), BAD_OBJECTS)
def test_bad_objects_are_refused_with_their_place(raw, path, words):
    ((found, message),) = faults(raw)
    assert (render(found), words in message) == (path, True), message


def test_other_objects_have_no_faults():
    for raw in (q.kueue("WorkloadPriorityClass", "high", value=1), q.kueue("AdmissionCheck", "ready"), k.node("n")):
        assert faults(raw) == []


def paths(value, path=()):
    for step, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, step)
        yield from paths(item, (*path, step))


def check_damage(seed):
    rng, template = random.Random(seed), q.gpus()
    objects = [
        q.queue(
            cohort="c",
            uses=7,
            limits={"lendingLimit": 1},
            preemption={"withinClusterQueue": "Any"},
            admissionChecksStrategy={"admissionChecks": [{"name": "x"}]},
        ),
        q.cohort("c", "top", 1),
        q.local(),
        q.flavor(nodeLabels={"a": "b"}, nodeTaints=[{"key": "x", "effect": "PreferNoSchedule"}]),
        q.configuration(q.COUNTED, q.METERED, integrations={"frameworks": ["pod"]}, featureGates={"X": True}),
        q.workload("w", (3, template), status={"conditions": [{"type": "QuotaReserved", "status": "False"}]}),
    ]
    objects = copy.deepcopy(objects)
    victim = rng.choice(objects)
    path = rng.choice([each for each in paths(victim) if each[0] not in ("kind", "apiVersion")])
    dig(victim, *path[:-1])[path[-1]] = rng.choice([None, "", "x", -1, 1.5, True, [], {}, [None], [[]], {"x": 1}])
    cluster = k.load([template, *objects])
    if not faults(victim) and victim["kind"] == "Workload":
        assert KueueStage.own_workloads(cluster, Objects(others=(victim,))), (seed, path)
    waiting = KueueStage.own_workloads(cluster, None)
    assert all(q.stage(cluster).admit(each, cluster.state).report.summary for each in waiting)
    assert len(list_queues(cluster)) == 1
    assert waiting or "ObjectSkipped" in k.codes(findings(cluster)) or victim["kind"] == "Workload"


def test_damaged_objects_never_raise():
    for seed in range(300):
        check_damage(seed)
