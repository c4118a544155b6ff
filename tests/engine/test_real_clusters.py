"""Dumps of real control planes and real nodes, read in place."""

import json

import pytest

import allocator
from tests import needs
from tests.engine import builders as k

NVIDIA = "gpu.nvidia.com"
GPU_CLASS = k.device_class(NVIDIA, f"device.driver == '{NVIDIA}' && device.attributes['{NVIDIA}'].type == 'gpu'")
AWS, ORACLE, AZURE = "aws_eks_examples/gpu-efa", "oci_oke_examples/BM.GPU.GB200-v3.4", "azure_aks_examples/gb300"


@pytest.mark.parametrize("dump", ["dump.yaml", "dump.json", "dump-v1beta1.yaml"])
def test_the_incident_with_nothing_but_its_dump(dump):
    expected = json.loads(needs.shared("clusters/incident/expected.json").read_text())
    report = allocator.diagnose(allocator.load_cluster(needs.shared(f"clusters/incident/{dump}"))).to_dict()
    assert {each["name"] for each in report["workloads"]} == expected.keys()
    for got in report["workloads"]:
        wanted = expected[got["name"]]
        assert got["cause"]["code"] in wanted["cause"]
        assert got["waitingHelps"] == wanted["waitingHelps"]
        assert (wanted["schedulerSaid"] or "never asked").startswith(got["schedulerMessage"] or "never asked")
        assert got["fixes"] or got["cause"]["code"] == "TemplateNotFound"
    assert "not-a-real-secret" not in json.dumps(report)


def pairs_on(folder, count, nic_class, *files):
    examples = needs.shared("public/kubernetes-sigs-dranet/examples")
    paths = [*sorted((examples / folder).glob("resourceslice-*.yaml")), *(examples / name for name in files)]
    requests = [r for i in range(count) for r in (k.request(f"gpu-{i}", NVIDIA), k.request(f"nic-{i}", nic_class))]
    claim = k.claim("pairs", *requests, constraints=[k.match(k.ROOT, f"gpu-{i}", f"nic-{i}") for i in range(count)])
    report = allocator.simulate(allocator.load_cluster([*paths, GPU_CLASS]), [claim]).to_dict()
    assert "NodesInferred" in k.codes(report["caveats"])
    return report["workloads"][0]


@pytest.mark.parametrize(("held", "most"), [([], 4), ([f"{AWS}/resource-claim.yaml"], 3)])
def test_aligned_pairs_on_aws(held, most):
    answers = [pairs_on(AWS, n, "efa.networking.k8s.aws", f"{AWS}/device-class.yaml", *held) for n in (most, most + 1)]
    assert [each["verdict"] for each in answers] == ["schedulable", "unschedulable"]


@pytest.mark.parametrize(("folder", "cause"), [(ORACLE, "ConstraintUnsatisfied"), (AZURE, "AttributeMissing")])
def test_nodes_on_which_no_pair_lines_up(folder, cause):
    assert pairs_on(folder, 1, "dranet.net", f"{ORACLE}/deviceclass.yaml")["cause"]["code"] == cause


def test_every_public_file_gets_an_answer_as_a_what_if():
    cluster = allocator.load_cluster(needs.shared("clusters/incident/dump.yaml"), "1.36")
    files = sorted(path for path in needs.shared("public").rglob("*") if path.suffix in (".yaml", ".json"))
    assert len(files) > 100
    for path in files:
        report = allocator.simulate(cluster, path).to_dict()
        assert all(each["cause"] for each in report["workloads"] if each["verdict"] != "schedulable"), path
        assert (report["verdict"] == "invalid") == bool(report["errors"]), path
        assert allocator.render(report).strip(), path
