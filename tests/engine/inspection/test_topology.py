import json

import pytest

import allocator
from tests import needs
from tests.engine.builders import GPU, NIC, ROOT, consuming, device, load, node, pool, running
from tests.engine.inspection import machines


def short(ids):
    return [each.rpartition("/")[2] for each in ids]


def outline(group):
    """A group as its devices, its links and its groups by label."""
    inner = {each["label"]: outline(each) for each in group["groups"]}
    return [*short(group["devices"]), *(f"~{name}" for name in short(group["linked"])), *([inner] if inner else [])]


def cards(group):
    return [group] if group["kind"] == "card" else [card for each in group["groups"] for card in cards(each)]


def of(objects, group_by=None):
    found = allocator.topology(load(objects), "n", group_by)
    assert json.loads(json.dumps(found)) == found
    return found


def test_devices_nest_by_numa_node_and_root_and_a_list_links_to_each_root():
    found = of(machines.mixed())
    roots = {
        "PCIe root pci-0": ["gpu-0", "gpu-1", "nic-0", "~cpus"],
        "PCIe root pci-1": ["gpu-2", "gpu-3", "nic-1", "~cpus"],
    }
    assert outline(found["tree"]) == [{"NUMA node 0": ["cpus", roots]}]
    assert [each["name"] for each in found["devices"] if each["inferred"]] == ["gpu-0", "gpu-1", "gpu-2", "gpu-3"]
    assert found["devices"][0]["bars"] == [
        {"name": "cpu", "used": "16", "total": "64", "share": 0.25, "holders": ["ml/web"]}
    ]


def test_no_numa_node_is_inferred_from_devices_that_disagree():
    nics = [device(f"nic-{i}", root="a", numa=i) for i in range(2)]
    found = of([node("n"), *pool("n", NIC, nics), *pool("n", GPU, [device("gpu", root="a", numa=-1)])])
    assert outline(found["tree"])[0]["NUMA node not published"] == [{"PCIe root a": ["gpu"]}]


def test_regrouping_keeps_devices_without_the_attribute():
    found = of(machines.mixed(), f"{GPU}/model")
    assert outline(found["tree"]) == [
        {"H100": ["gpu-0", "gpu-1", "gpu-2", "gpu-3"], f"Without {GPU}/model": ["cpus", "nic-0", "nic-1"]}
    ]
    assert found["attributes"][0] == {"name": ROOT, "values": 2, "devices": 7, "useful": True}


@pytest.mark.parametrize(
    ("objects", "card", "holders"),
    [
        (machines.dynamic_mig(1), 0, [[], ["ml/notebook"], [], [], *[["ml/train"]] * 4]),
        (machines.static_mig(), 1, [[], [], ["ml/train"], ["ml/train"], [], [], [], []]),
    ],
)
def test_a_card_tells_who_holds_each_slice(objects, card, holders):
    assert [slot["holders"] for slot in cards(of(objects)["tree"])[card]["slots"]] == holders


def test_counters_that_are_no_slices_become_bars():
    halves = [device(f"half-{i}", consuming("card", {"memory": "40Gi"})) for i in range(2)]
    objects = [node("n"), *pool("n", GPU, halves, {"card": {"memory": "80Gi"}}), *running("a", "n", GPU, "half-0")]
    (card,) = cards(of(objects)["tree"])
    assert (card["slots"], card["bars"][0]["used"], card["bars"][0]["holders"]) == ([], "40Gi", ["ml/a"])


def test_unknown_drivers_network_pools_and_broken_pools_show():
    found = of([node("n"), *pool("n", "x.acme.io", [device("w")], resourceSliceCount=2), *machines.network_pool(1)])
    assert outline(found["tree"]) == [{"x.acme.io": ["w"], "Network pool fabric.acme.io/rack-1": ["fpga-0"]}]
    assert found["notes"] == ["Pool x.acme.io/n is incomplete (1 ResourceSlice published, 2 announced)."]


def test_a_device_meant_for_another_node_is_left_out():
    (shared,) = machines.network_pool(2)
    shared["spec"] |= {"allNodes": False, "perDeviceNodeSelection": True}
    for each, host in zip(shared["spec"]["devices"], "mn", strict=True):
        each["nodeName"] = host
    assert [each["name"] for each in of([node("m"), node("n"), shared])["devices"]] == ["fpga-1"]


def test_the_gpus_of_a_real_aws_node_take_their_numa_node_from_its_nics():
    folder = needs.shared("public/kubernetes-sigs-dranet/examples/aws_eks_examples/gpu-efa")
    cluster = allocator.load_cluster(sorted(folder.glob("resourceslice-*")))
    found = allocator.topology(cluster, cluster.table.names[0])
    assert [[root["value"] for root in numa["groups"]] for numa in found["tree"]["groups"]] == [
        ["pci0000:10", "pci0000:20"],
        ["pci0000:90", "pci0000:a0"],
    ]
    assert [bool(each["inferred"]) for each in found["devices"] if each["kind"] == "GPU"] == [True] * 8


@pytest.mark.parametrize(("name", "group_by", "path"), [("m", None, "node"), ("n", "x/y", "groupBy")])
def test_unknown_names_are_refused(name, group_by, path):
    with pytest.raises(allocator.InputError) as refused:
        allocator.topology(load(machines.mixed()), name, group_by)
    assert refused.value.errors[0]["path"] == path
