"""A dump with pseudonyms: it has the same answers, and none of the names."""

import gzip
import json
import re

import pytest

import allocator
from benchmarks import objects as k
from tests.needs import SHARED, shared

SUITES = ["generated", "scheduler", "upstream", "defects", "cel"]
SUITES += [f"scheduling/{name}" for name in ("preemption", "quota", "scoring", "volumes")]
SUITES += [f"controllers/{name}" for name in ("karpenter", "kueue-0.19", "kueue-main")]


def anonymized(objects, key=None):
    anonymizer = allocator.Anonymizer(lambda: objects, key)
    return list(map(anonymizer.apply, objects)), anonymizer


def with_what_if(cluster, workload, settings):
    """Manifests and settings name things of the cluster, so they need its pseudonyms. A catalogue names drivers too."""
    drivers = set(re.findall(r'"driver": "(.*?)"', json.dumps(settings)))
    slices = [{"kind": "ResourceSlice", "spec": {"driver": each}} for each in drivers]
    (*both, own), anonymizer = anonymized([*slices, *cluster, *workload, settings])
    return both[len(slices) :], own, anonymizer


def answer(case, cluster, workload=None, settings=None):
    loaded = allocator.load_cluster(cluster, case.get("kubernetes"), case.get("featureGates"))
    report = allocator.simulate(loaded, workload, settings=settings) if workload else allocator.diagnose(loaded)
    return report.verdict, [(each.kind, each.verdict, each.cause and each.cause.code) for each in report.workloads]


@pytest.mark.parametrize("every", [12, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("suite", SUITES)
def test_the_recorded_cases_keep_their_verdicts_and_causes(suite, every):
    with gzip.open(shared(f"conformance/{suite}.jsonl.gz")) as lines:
        cases = list(map(json.loads, lines))[::every]
    changed = []
    for case in cases:
        cluster, workload, settings = case["cluster"], case.get("workload") or [], case.get("settings") or {}
        both, own, _ = with_what_if(cluster, workload, settings)
        if answer(case, cluster, workload, settings) != answer(case, both[: len(cluster)], both[len(cluster) :], own):
            changed.append(case["name"])
    assert cases and changed == []


def test_the_dumps_from_users_reports_keep_their_diagnoses():
    paths = [shared("clusters/incident/dump.json"), *SHARED.glob("cases/*/*/cluster.yaml")]
    paths = [each for each in paths if each.parent.parent.name != "input"]  # some of those cannot be read
    assert len(paths) > 40
    changed = []
    for path in paths:
        objects = allocator.read_snapshot(path).objects
        if answer({}, objects) != answer({}, anonymized(objects)[0]):
            changed.append(path.parent.name)
    assert changed == []


def test_names_images_and_addresses_are_gone_and_the_key_gives_them_back():
    secrets = ["falcon", "acme", "10.42.7.19", "10-42-7-19", "123456789012", "0a:58:0a:f4:00:07", "fd00:42::7", "größe"]
    host, uid = "ip-10-42-7-19.acme.internal", "5f1c9a52-77aa-4c1e-9d55-0123456789ab"
    card = k.device(
        "nic-0", ipv4="10.42.7.19/24", mac=secrets[5], ipv6=secrets[6], host=host, uuid=f"GPU-{uid}", model="Fast-1"
    )
    pod = k.pod("falcon-train", labels={"acme.io/falcon": "größe"}, nodeName=host)
    pod["spec"]["containers"][0]["image"] = "123456789012.dkr.ecr.amazonaws.com/falcon:1"
    objects = allocator.read_snapshot([k.node(host), *k.pool(host, "nic.example.com", [card]), pod]).objects
    copy, anonymizer = anonymized(objects)
    text = json.dumps(copy, ensure_ascii=False)
    assert [each for each in (*secrets, uid) if each in text] == [] and "Fast-1" in text
    assert copy[0]["metadata"]["name"] == copy[-1]["spec"]["nodeName"]
    name = copy[-1]["metadata"]["name"]
    assert re.sub(r"\w+", lambda word: anonymizer.key.get(word[0], word[0]), name) == "falcon-train"
    assert anonymized([k.node("aardvark"), *objects], anonymizer.key)[0][1:] == copy
