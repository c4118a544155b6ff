"""Objects as clusters and other programs write them."""

import pytest
import yaml

from allocator.kube import load_objects, read_snapshot
from tests.engine.kube.builders import codes, namespace, sample, what_if

MAC = "067588122e14"


def device_slice(version="v1"):
    attributes = {"attributes": {"mac": {"string": MAC}, "y": {"string": "n"}, "index": {"int": 8}}}
    device = {"name": "1e3", **({"basic": attributes} if version == "v1beta1" else attributes)}
    return {
        "apiVersion": f"resource.k8s.io/{version}",
        "kind": "ResourceSlice",
        "metadata": {"name": "nics", "labels": {"rack": "08"}},
        "spec": {"driver": "x.com", "allNodes": True, "pool": {"name": "p"}, "devices": [device]},
    }


@pytest.mark.parametrize("padding", [0, 1500])
@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_a_snapshot_keeps_unquoted_text_as_written(version, padding):
    objects = [*(namespace(f"n{index}") for index in range(padding)), device_slice(version)]
    text = yaml.dump({"apiVersion": "v1", "kind": "List", "items": objects})
    assert f"string: {MAC}\n" in text
    assert load_objects(text) == load_objects(objects)
    stored = read_snapshot(text)
    assert (stored.objects, stored.skipped) == (objects, [])


def test_an_alias_is_text_only_where_text_is_needed():
    text = "kind: Node\nmetadata: {name: a, labels: {size: &n 010}}\nstatus: {allocatable: {cpu: *n}}\n"
    (node,) = read_snapshot(text).objects
    assert (node["metadata"]["labels"], node["status"]["allocatable"]) == ({"size": "010"}, {"cpu": 8})


def test_unquoted_text_does_not_excuse_another_fault():
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}
    (problem,) = load_objects(yaml.dump_all([node, device_slice()]).replace("int: 8", "int: eight")).skipped
    assert problem.path == "spec.devices[0].attributes[index].int"


def test_a_what_if_must_quote_its_text():
    errors = {error.path: error.message for error in what_if(yaml.dump(device_slice())).errors}
    assert "put the value in quotes" in errors["spec.devices[0].attributes[mac].string"]


def test_a_list_of_a_misspelt_kind_is_still_a_list():
    assert len(load_objects({"apiVersion": "v1", "kind": "list", "items": [namespace("a")]}).namespaces) == 1


def owned(obj, kind, name):
    obj["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1", "controller": True}
    ]
    return obj


def test_what_a_controller_made_counts_only_without_it():
    replica_set = owned(sample("serve", {"kind": "ReplicaSet", "spec.strategy": None}), "Deployment", "serve")
    pod = owned(sample("trainer"), "ReplicaSet", "serve")
    marks = {"resource.kubernetes.io/pod-claim-name": "gpu"}
    claim = owned(sample("train", {"metadata.annotations": marks}), "Pod", "trainer")
    whole = what_if([claim, pod, replica_set, sample("serve")])
    assert ([each.kind for each in whole.workloads], whole.objects.claims) == (["Deployment"], ())
    assert codes(whole) == ["KindIgnored"]
    assert [each.kind for each in what_if([claim, pod]).workloads] == ["Pod"]
    assert len(what_if([owned(sample("train"), "Pod", "trainer"), pod]).objects.claims) == 1


@pytest.mark.parametrize(("uid", "paths"), [("abc", []), ("other", ["spec.selector"]), (None, ["spec.selector"])])
def test_a_job_may_have_the_selector_made_from_its_uid(uid, paths):
    selector = {"matchLabels": {"batch.kubernetes.io/controller-uid": "abc"}}
    job = sample("sweep", {"metadata.uid": uid, "spec.selector": selector})
    assert [error.path for error in what_if(job).errors] == paths
