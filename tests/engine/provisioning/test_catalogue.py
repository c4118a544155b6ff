"""Reading catalogues and settings."""

import json

import pytest

from allocator import InputError
from allocator.inspection.catalogue import merge_catalogues, read_catalogue
from allocator.provisioning import read_settings
from benchmarks.provisioning import FAMILY, ZONE, gpus, instance_type, requirement
from tests.engine import builders as k
from tests.engine.provisioning import world as w

TEXT = b"""\
- name: ok
  architecture: amd64
  operatingSystems: [linux]
  resources: {cpu: 2, memory: 4Gi}
  offerings: [{capacityType: spot, zone: a, price: 0.1}]
  colour: red
- name: big
  architecture: amd64
  operatingSystems: [linux]
  resources: {cpu: "32", memory: 256Gi}
  offerings:
  - Price: 12.0
    Requirements:
    - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
    - {key: topology.kubernetes.io/zone, operator: In, values: [b]}
  dynamicResources:
    resourceSliceTemplates:
    - driver: gpu.example.com
      devices:
      - {name: "gpu-{i}", repeat: 4, attributes: {index: {int: "{i}"}}}
      - name: spare
"""
SPOT = {"capacityType": "spot", "zone": "a", "price": 1}
TEMPLATE = "dynamicResources.resourceSliceTemplates[0]"


def entry(**fields):
    return instance_type("t", 2, 4, ("spot", "a", 1)) | fields


def template(**fields):
    return entry(dynamicResources={"resourceSliceTemplates": [{"driver": k.GPU, "devices": [{"name": "d"}]} | fields]})


def errors(source):
    with pytest.raises(InputError) as raised:
        read_catalogue(source)
    return [(each["object"], each["path"], each["line"]) for each in raised.value.errors]


def test_the_long_form_is_exported_and_reads_back(tmp_path):
    (tmp_path / "types.yaml").write_bytes(TEXT)
    found = read_catalogue(tmp_path / "types.yaml")
    assert found["types"][0]["offerings"] == [
        {
            "Price": 0.1,
            "Available": True,
            "Requirements": [requirement("karpenter.sh/capacity-type", "In", "spot"), requirement(ZONE, "In", "a")],
        }
    ]
    assert [(each["object"], each["path"], each["line"]) for each in found["warnings"]] == [
        ("Instance type ok", "colour", 6)
    ]
    again = {"types": found["types"], "warnings": []}
    assert read_catalogue(found["types"]) == read_catalogue(json.dumps(found["types"]).encode()) == again


def test_errors_have_entry_field_and_line():
    broken = TEXT.replace(b"12.0", b"-1").replace(b"name: spare", b"name: Spare").replace(b"4Gi}", b"4GB}")
    assert errors(broken) == [
        ("Instance type ok", "resources[memory]", 4),
        ("Instance type big", "offerings[0].Price", 12),
        ("Instance type big", f"{TEMPLATE}.devices[1].name", 21),
    ]


@pytest.mark.parametrize(
    ("bad", "path"),
    [
        (entry(architecture=None), "architecture"),
        (entry(operatingSystems="linux"), "operatingSystems"),
        (entry(resources={"cpu": 1}), "resources[memory]"),
        (entry(overhead={"cpu": -1}), "overhead[cpu]"),
        (entry(labels={"generation": 5}), "labels[generation]"),
        (entry(labels={ZONE: "a"}), f"labels[{ZONE}]"),
        (entry(offerings=[]), "offerings"),
        (entry(offerings=["spot"]), "offerings[0]"),
        (entry(offerings=[{"capacityType": "spot", "price": 1}]), "offerings[0]"),
        (entry(offerings=[{"capacityType": "spot", "zone": "a"}]), "offerings[0].price"),
        *((entry(offerings=[SPOT | {"price": each}]), "offerings[0].price") for each in ("free", "NaN", True, [1])),
        (entry(offerings=[SPOT | {"capacityType": "cheap"}]), "offerings[0].capacityType"),
        (entry(offerings=[SPOT | {"Available": "no"}]), "offerings[0].Available"),
        (
            entry(offerings=[SPOT | {"requirements": [requirement(ZONE, "In", "a", "b")]}]),
            "offerings[0].requirements[0].values",
        ),
        (template(driver=None), f"{TEMPLATE}.driver"),
        (template(pool="No Pool"), f"{TEMPLATE}.pool"),
        (template(allNodes=True), f"{TEMPLATE}.allNodes"),
        (template(sharedCounters=[{"name": "s"}]), TEMPLATE),
        (template(devices=[{"name": "d", "nodeName": "n"}]), f"{TEMPLATE}.devices[0].nodeName"),
        (template(devices=[{"name": "d", "repeat": 129}]), f"{TEMPLATE}.devices[0].repeat"),
        (template(devices=[{"name": "d", "repeat": 3}]), f"{TEMPLATE}.devices[0].name"),
        (template(devices=[{"name": f"{n}{{i}}", "repeat": 100} for n in "ab"]), f"{TEMPLATE}.devices"),
        (template(devices=[{"name": "d", **k.consuming("none", {"m": 1})}]), f"{TEMPLATE}.devices"),
        (
            entry(dynamicResources=gpus(1, 1) | {"attributeBindings": [w.BOUND]}),
            "dynamicResources.attributeBindings[0].devices[1]",
        ),
    ],
)
def test_a_bad_entry_refuses_the_catalogue(bad, path):
    assert errors([*w.CATALOGUE, bad]) == [("Instance type t", path, None)]


def test_entries_that_have_no_name_are_counted():
    assert errors([entry(), "types.yaml", entry(name="")]) == [
        ("Catalogue entry 2", "", None),
        ("Catalogue entry 3", "name", None),
    ]


def test_a_name_repeats_only_for_another_system():
    assert errors([entry(), entry()]) == [("Instance type t", "name", None)]
    both = [entry(operatingSystems=["windows"], offerings=[SPOT | {"price": 2, "Compatible": True}]), entry()]
    assert read_catalogue(both)["warnings"] == []
    assert w.ask([w.POOL], w.pod(nodeSelector={"kubernetes.io/os": "windows"}), catalogue=both)["hourlyPrice"] == 2


@pytest.mark.parametrize(
    ("name", "family", "size"),
    [("m5.2xlarge", "m5", "2xlarge"), ("n2-standard-2", "n2", "2"), ("Standard_D2", "S", "2")],
)
def test_family_and_size(name, family, size):
    (found,) = read_settings({"catalogue": [entry(name=name)]}).catalogue.types
    assert (found.declared[FAMILY], found.declared["karpenter.kwok.sh/instance-size"]) == ({family}, {size})


def test_settings_have_defaults_and_ignore_other_names():
    found = read_settings({"kueueProfile": "0.15", "dra": None, "catalogue": []})
    defaults = {"minValuesPolicy": "Strict", "preferencePolicy": "Respect", "maxInstanceTypes": 600, "dra": "refuse"}
    assert (found.to_dict(), found.catalogue) == (defaults, None)


def test_every_bad_setting_is_named():
    with pytest.raises(InputError) as raised:
        read_settings({"minValuesPolicy": "besteffort", "dra": [], "maxInstanceTypes": True, "catalogue": "- [a"})
    paths = [each["path"].removeprefix("settings.") for each in raised.value.errors]
    assert paths == ["minValuesPolicy", "dra", "maxInstanceTypes", "catalogue"]
    assert "did you mean `BestEffort`" in str(raised.value)


def test_a_setting_is_never_a_path(tmp_path):
    (tmp_path / "types.yaml").write_bytes(TEXT)
    for value in (str(tmp_path / "types.yaml"), [str(tmp_path / "types.yaml")]):
        with pytest.raises(InputError, match="must be a mapping"):
            read_settings({"catalogue": value})


def test_a_catalogue_is_read_once_for_its_content():
    first = read_settings({"catalogue": [entry()]}).catalogue
    assert read_settings({"catalogue": [entry()]}).catalogue is first
    assert read_settings({"catalogue": [entry(name="u")]}).catalogue.types[0].name == "u"
    assert [each.name for each in read_settings({"catalogue": TEXT.decode()}).catalogue.types] == ["ok", "big"]


def test_uploaded_entries_win():
    learned = [entry(learned=True), entry(name="u")]
    assert merge_catalogues([entry()], learned) == [entry(), entry(name="u")]
