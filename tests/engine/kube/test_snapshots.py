import datetime
import gc
import json

import pytest

from allocator.kube import (
    InputError,
    Objects,
    blank_secrets,
    load_objects,
    read_snapshot,
    request_path,
    resolve_profile,
    to_api,
)
from allocator.kube.kinds import CONTROLLER_KINDS
from allocator.kube.paths import dig
from allocator.values import Quantity
from tests import needs
from tests.engine.kube.builders import all_samples, codes, namespace, sample, values

SECRET = "hunter2"


def node(version):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": version},
        "status": {"nodeInfo": {"kubeletVersion": version}},
    }


def test_defaults_are_applied_and_the_callers_objects_left_alone():
    given = all_samples()
    objects = load_objects(given)
    assert given == all_samples() and gc.isenabled()
    (pod,), (claim,), (template,) = objects.pods, objects.claims, objects.templates
    assert pod.key == ("Pod", "default", "trainer")
    assert pod.spec.containers[0].resources.requests["hugepages-2Mi"] == Quantity.parse("4Mi")
    assert [each.count for each in claim.spec.devices.requests[1].first_available] == [0, 2]
    assert to_api(template.spec.spec.devices.requests[1]) == {
        "name": "nic",
        "firstAvailable": [
            {"name": "any", "deviceClassName": "nic.example.com", "allocationMode": "ExactCount", "count": 1}
        ],
    }
    assert template.spec.spec.devices.requests[0].exactly.count == 2
    assert objects.slices[1].spec.devices[0].attributes["index"].int_ == 0


def test_nulls_dates_and_old_shapes_are_read():
    edits = {
        "apiVersion": "resource.k8s.io/v1alpha3",
        "metadata.labels": None,
        "metadata.creationTimestamp": datetime.datetime(2025, 1, 31, tzinfo=datetime.UTC),
        "spec.devices.0.basic.capacity.memory": "80Gi",
    }
    (got,) = load_objects(sample("node-b", edits)).slices
    assert got.spec == load_objects(sample("node-b")).slices[0].spec
    assert (got.metadata.creation_timestamp, got.unmodelled) == ("2025-01-31T00:00:00Z", ())


def test_both_event_groups_give_one_struct():
    about = {"kind": "Pod", "name": "a"}
    old = {"apiVersion": "v1", "involvedObject": about, "message": "no", "count": 3, "lastTimestamp": "T"}
    new = {
        "apiVersion": "events.k8s.io/v1",
        "regarding": about,
        "note": "no",
        "series": {"count": 3, "lastObservedTime": "T"},
    }
    first, second = (load_objects(each | {"kind": "Event", "metadata": {"name": "e"}}).events for each in (old, new))
    assert first == second and first[0].count == 3


@pytest.mark.parametrize(
    ("name", "edits", "unmodelled"),
    [
        (
            "rack",
            {"spec.devices.0.nodeAllocatableResourceMappings": {"cpu": {}}},
            "spec.devices[0].nodeAllocatableResourceMappings",
        ),
        ("rack", {"spec.partitionTypeAttribute": "a/b", "spec.mixins": None, "status.x": 1}, None),
        ("train", {"spec.devices.constraints.0.future": 1}, "spec.devices.constraints[0].future"),
        ("trainer", {"spec.schedulingGroup": {"podGroupName": "g"}, "spec.future": 1}, None),
    ],
)
def test_fields_that_could_change_a_verdict_are_named(name, edits, unmodelled):
    objects = load_objects(sample(name, edits))
    (got,) = objects.slices + objects.claims + objects.pods
    assert got.unmodelled == ((unmodelled,) if unmodelled else ())


def test_only_what_cannot_be_decoded_is_skipped():
    objects = load_objects(
        [
            sample("node-b", {"spec.devices.0.basic.attributes.index.int": "zero"}),
            sample("train", {"apiVersion": "resource.k8s.io/v1alpha2"}),
            sample("rack", {"kind": "ResourceSlices"}),
            sample("trainer", {"metadata.name": "Not Valid", "spec.containers.0.env": 5}),
            {"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "spec": 5},
        ]
    )
    assert [(problem.object, problem.path) for problem in objects.skipped] == [
        ("ResourceSlice node-b", "spec.devices[0].basic.attributes[index].int"),
        ("ResourceClaim default/train", "apiVersion"),
        ("ResourceSlices rack", "kind"),
    ]
    assert (len(objects.pods), objects.nodes) == (1, ())


def test_a_repeated_object_keeps_the_last():
    assert codes(load_objects([namespace("a"), namespace("a")])) == []
    objects = load_objects([namespace("a"), namespace("a", team="ml")])
    assert [each.metadata.labels["team"] for each in objects.namespaces] == ["ml"]
    assert codes(objects) == ["DuplicateObject"]


def test_raw_objects_are_kept_only_where_a_fix_may_patch_them():
    queue = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "LocalQueue", "metadata": {"name": "q"}}
    bound = sample("trainer", {"metadata.name": "bound", "spec.nodeName": "a"})
    allocated = sample("train", {"metadata.name": "held", "status.allocation": {}})
    objects = load_objects([*all_samples(), bound, allocated, queue])
    assert [name for _, _, name in objects.raw] == ["train", "old", "gpu.example.com", "trainer"]
    assert {each["kind"] for each in objects.others} <= {*CONTROLLER_KINDS, "LocalQueue"}
    assert objects.others[-1] == queue
    assert load_objects([]) == Objects()


@pytest.mark.parametrize(("name", "alternative"), [("train", None), ("train", 1), ("old", None), ("old", 0)])
def test_request_paths_follow_the_api_version(name, alternative):
    raw = sample(name)
    assert "deviceClassName" in dig(raw, *request_path(raw, 0 if alternative is None else 1, alternative))


def test_the_three_incident_dumps_agree():
    dumps = [load_objects(path) for path in sorted(needs.shared("clusters/incident").glob("dump*"))]
    specs = [[each.spec for each in (*dump.slices, *dump.claims, *dump.pods, *dump.nodes)] for dump in dumps]
    assert specs[0] == specs[1] == specs[2] != []
    assert not any(dump.skipped for dump in dumps)
    assert "API_TOKEN" not in json.dumps(read_snapshot(needs.shared("clusters/incident/dump.json")).objects)


OTHER = "---\nkind: ConfigMap\ndata: {mode: public}\n"


@pytest.mark.parametrize(
    "text",
    [
        "kind: Secret\nmetadata: {name: é}\ndata:\n  é: hunter2 # kept\n  b: |\n    hunter2\n    hunter2\n  c: x\n",
        "data: {a: 'hunter2\n  hunter2'}\r\nkind: Secret\r\n",
        '{"kind": "List", "items": [{"kind": "Secret", "metadata": {"annotations": {"a": "hunter2"}}}]}\n',
        "kind: SecretList\nitems:\n- data: {a: hunter2}\n",
        "kind: List\nitems:\n- {kind: Other, x: &a {b: hunter2}}\n- {kind: Secret, data: *a}\n",
        "kind: Secret\nstringData:\npassword: hunter2\n",
    ],
)
def test_secrets_are_blanked_and_the_text_stays_readable(text):
    blanked = blank_secrets(text + OTHER)
    assert SECRET not in blanked and blanked.endswith(OTHER) and blanked.count("\n") == (text + OTHER).count("\n")
    assert len(values(blanked)) == len(values(text + OTHER))


@pytest.mark.parametrize(
    "text",
    [
        "kind: Secret\ndata:\n\ta: hunter2\n  name: hunter2\n",
        "kind: Secret\ndata:\n  a: 'hunter2\n  b: |\n    hunter2: x\n  hunter2\n",
        '{"kind": "Pod"}\n{"kind": "Secret", "data": {"a": "hunter2"}}\n',
        '{"kind": "Secret", "data": {"a": "hunter2"\n',
    ],
)
def test_secrets_are_blanked_in_broken_text(text):
    blanked = blank_secrets(text + OTHER)
    assert SECRET not in blanked and blanked.endswith(OTHER) and blanked.count("\n") == (text + OTHER).count("\n")


@pytest.mark.parametrize(
    ("kubelets", "asked", "expected"),
    [
        ([], None, ("1.37", None, False, [])),
        (["v1.34.10-eks-1", "v1.34.9", "junk"], None, ("1.34", 10, False, [])),
        (["v1.34.3"], "1.35", ("1.35", None, True, [])),
        ([], "v1.33.2-eks-x", ("1.34", None, False, ["NearestProfile"])),
        (["v1.38.0"], None, ("1.37", None, False, ["NearestProfile"])),
    ],
)
def test_the_profile_follows_the_request_then_the_newest_kubelet(kubelets, asked, expected):
    profile, caveats = resolve_profile(load_objects([node(each) for each in kubelets]), asked, None)
    assert (
        profile.version,
        profile.patch,
        profile.uses_basic_allocator,
        [caveat.code for caveat in caveats],
    ) == expected


def test_gates_are_inferred_from_fields_unless_set():
    objects = load_objects(all_samples())
    profile, caveats = resolve_profile(objects, "1.35", {"DRAConsumableCapacity": False})
    assert [caveat.message.split()[0] for caveat in caveats if caveat.code == "GateAssumed"] == [
        "DRAPartitionableDevices",
        "DRADeviceTaints",
        "DRADeviceTaintRules",
        "DRADeviceBindingConditions",
        "DRAExtendedResource",
    ]
    assert not profile.on("DRAConsumableCapacity") and profile.gates["DRADeviceTaintRules"]
    assert not resolve_profile(objects, "1.36", {"DRADeviceTaints": False})[0].on("DRADeviceTaintRules")
    assert resolve_profile(Objects(), "1.34", {"DRADeviceTaints": True})[0].on("DRADeviceTaintRules")
    assert not resolve_profile(Objects(), "1.34", None)[0].on("DRADeviceTaintRules")


@pytest.mark.parametrize(
    ("version", "gates", "words"),
    [
        ("latest", None, "write it like"),
        (None, {"DRADeviceTaint": True}, "`DRADeviceTaints`?"),
        (None, {"DRAAdminAccess": "no"}, "true or false"),
    ],
)
def test_a_bad_version_or_gate_is_refused(version, gates, words):
    with pytest.raises(InputError) as raised:
        resolve_profile(Objects(), version, gates)
    assert words in raised.value.errors[0]["message"]
