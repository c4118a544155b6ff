import pytest

import allocator
from tests.engine.builders import GPU, NIC, ROOT, amounts, device, devices_of, gpu_node, load, node, pool, where

ODD = 'say "hi"\\'


@pytest.fixture(scope="module")
def cluster():
    gpus = [
        device("bare"),
        device("old", {"capacity": amounts({"memory": "40Gi"})}, model="A100", index=0, ecc=False, root=["a", "b"]),
        device("new", {"capacity": amounts({"memory": "80Gi"})}, model=ODD, index=1, ecc=True, root="c", namespace="x"),
    ]
    for each, version in zip(gpus[1:], ("9.0.0", "10.0.0"), strict=True):
        each["attributes"]["cuda"] = {"version": version}
    return load([node("n"), *pool("n", GPU, gpus), *pool("n", NIC, [device("nic", root="c")])])


def test_each_device_has_its_result_and_the_clause_that_decided(cluster):
    first, second = where("index", ">= 0"), where("model", '== "A100"')
    found = allocator.try_selector(cluster, f"{first} && {second}", GPU)
    assert found["totals"] == {"true": 1, "false": 1, "error": 1, "untried": 0}
    assert [(d["name"], d["result"], d["error"], d["clause"] and d["clause"]["text"]) for d in found["devices"]] == [
        ("bare", "error", "no such key: index", first),
        ("old", "true", None, None),
        ("new", "false", None, second),
    ]
    assert found["devices"][1]["values"] == {f"{GPU}/index": 0, f"{GPU}/model": "A100"}


@pytest.mark.parametrize(
    ("domain", "name", "ending"),
    [
        (GPU, "modle", f"; did you mean `{GPU}/model`?"),
        (GPU.replace(".", "-", 1), "model", f"; did you mean `{GPU}/model`?"),
        (GPU, "voltage", "."),
    ],
)
def test_a_name_that_no_device_has_is_named_with_the_closest(cluster, domain, name, ending):
    found = allocator.try_selector(cluster, f"device.attributes['{domain}'].{name} == 'A100'")
    assert found["notes"] == [f"None of these devices has the attribute `{domain}/{name}`{ending}"]
    assert allocator.try_selector(cluster, where("model", '== "A100"'))["notes"] == []


def test_a_bad_quantity_is_explained_in_words(cluster):
    found = allocator.try_selector(cluster, "quantity('80GB').isInteger()")
    assert found["devices"][0]["error"].startswith("'80GB' is not a quantity: write a number with a suffix")


def test_pages_run_across_slices():
    fleet = load([*gpu_node("a"), *gpu_node("b"), *gpu_node("c")])
    found = allocator.try_selector(fleet, where("index", "> 0"), offset=4, limit=3, result="true")
    assert found["count"] == 9
    assert [(each["node"], each["name"]) for each in found["devices"]] == [
        ("b", "gpu-2"),
        ("b", "gpu-3"),
        ("c", "gpu-1"),
    ]
    assert allocator.try_selector(fleet, "true", node="b")["totals"]["true"] == 4


def test_a_compile_error_has_its_place_and_the_attributes_still_come(cluster):
    found = allocator.try_selector(cluster, "true &&\n  devise.driver == 'x'")
    assert [found["error"][key] for key in ("offset", "line", "column")] == [10, 2, 3]
    assert found["attributes"][0]["cel"] == f'device.attributes["{GPU}"].cuda'


def test_the_deadline_leaves_devices_untried(cluster):
    found = allocator.try_selector(cluster, "true", control=allocator.Control(seconds=-1))
    assert (found["complete"], found["totals"]) == (False, {"true": 0, "false": 0, "error": 0, "untried": 4})


@pytest.mark.parametrize("options", [{"device_class": "x"}, {"node": "x"}, {"limit": -1}, {"result": "maybe"}])
def test_bad_arguments_are_refused(cluster, options):
    with pytest.raises(allocator.InputError):
        allocator.try_selector(cluster, "true", **options)


def test_the_vocabulary_has_types_and_values_by_class(cluster):
    gpus, nics = allocator.vocabulary(cluster)["classes"]
    assert (gpus["devices"], [each["name"] for each in nics["attributes"]]) == (3, [ROOT])
    root = gpus["attributes"][-1]
    assert (root["list"], root["devices"], [each["value"] for each in root["values"]]) == (True, 2, ["a", "b", "c"])
    assert (gpus["capacities"][0]["key"], gpus["capacities"][0]["valueCount"]) == ("memory", 2)


def form(**request):
    return {"name": "c", "kind": "ResourceClaim", "requests": [{"name": "r", "class": GPU, **request}]}


def allocated_by(cluster, values):
    report = allocator.simulate(cluster, allocator.build_claim(cluster, values)["yaml"].encode()).to_dict()
    return devices_of(report["workloads"][0])


@pytest.mark.parametrize(
    ("attribute", "operator", "value", "expected"),
    [
        (f"{GPU}/model", "==", ODD, ["new"]),
        (f"{GPU}/model", "!=", ODD, ["old"]),
        (f"{GPU}/model", "in", "A100, H100", ["old"]),
        (f"{GPU}/model", "matches", "^A[0-9]+$", ["old"]),
        (f"{GPU}/model", "contains", "hi", ["new"]),
        (f"{GPU}/model", "exists", None, ["old", "new"]),
        (f"{GPU}/index", ">", "0", ["new"]),
        (f"{GPU}/ecc", "==", False, ["old"]),
        (f"{GPU}/cuda", ">=", "9.5.0", ["new"]),
        (f"{GPU}/memory", "<", "50Gi", ["old"]),
        (f"{GPU}/namespace", "==", "x", ["new"]),
        (ROOT, "==", "b", ["old"]),
        (ROOT, "!=", "b", ["new"]),
        (ROOT, "in", ["a", "c"], ["old", "new"]),
    ],
)
def test_a_condition_selects_what_it_says_and_passes_over_devices_without_the_attribute(
    cluster, attribute, operator, value, expected
):
    condition = {"attribute": attribute, "operator": operator, "value": value}
    assert allocated_by(cluster, form(count="All", conditions=[condition])) == expected


def test_capacity_and_constraints(cluster):
    assert allocated_by(cluster, form(capacity={f"{GPU}/memory": "60Gi"})) == ["new"]
    pair = {"name": "pair", "requests": [{"class": GPU}, {"class": NIC}], "constraints": [{"attribute": ROOT}]}
    assert "kind: ResourceClaimTemplate" in allocator.build_claim(cluster, pair)["yaml"]
    assert allocated_by(cluster, pair) == ["new", "nic"]


@pytest.mark.parametrize(
    ("values", "paths"),
    [
        (
            form(count="0", conditions=[{"attribute": f"{GPU}/index", "value": "1 || true"}, {"attribute": "x/y"}]),
            ["requests[0].conditions[0].value", "requests[0].conditions[1].attribute", "requests[0].count"],
        ),
        (form(name="Bad Name"), ["requests[0].name"]),
        (form() | {"name": "Bad Name"}, ["name"]),
        (form() | {"constraints": [{"attribute": "bare"}]}, ["constraints[0].attribute"]),
        ({"name": "c", "requests": "x"}, ["requests"]),
    ],
)
def test_faults_name_the_fields_of_the_form(cluster, values, paths):
    with pytest.raises(allocator.InputError) as refused:
        allocator.build_claim(cluster, values)
    assert [each["path"] for each in refused.value.errors] == paths
