"""Whole reports, kept so that a change to any answer is seen. UPDATE_EXPECTED=1 rewrites them."""

import gzip
import json
import os
from functools import cache
from pathlib import Path

import pytest

import allocator
from dra_portal.demo import stages, workloads
from tests import needs

FROZEN = Path(__file__).with_name("frozen_answers.json.gz")
SUITES = ("generated", "scheduler", "defects")
SAMPLE = 40


def incident():
    return {"": allocator.diagnose(allocator.load_cluster(needs.shared("clusters/incident/dump.json")))}


def demo():
    cluster = allocator.load_cluster(workloads.demo_objects(), feature_gates={"DRAListTypeAttributes": True})
    settings = {"kueueProfile": stages.PROFILE, "kueueConfiguration": stages.CONFIGURATION}
    options = {
        "settings": settings | {"catalogue": stages.catalogue()},
        "policies": "\n---\n".join(text for text, _ in stages.POLICIES).encode(),
    }
    drain = [{"op": "drainNode", "node": "a100-1"}]
    return {
        "diagnosis": allocator.diagnose(cluster, **options),
        "drain": allocator.simulate(cluster, [], changes=drain, **options),
    }


def sample_of(suite):
    with gzip.open(needs.shared(f"conformance/{suite}.jsonl.gz")) as lines:
        cases = list(map(json.loads, lines))
    return {
        case["name"]: allocator.simulate(
            allocator.load_cluster(case["cluster"], kubernetes=case["kubernetes"], feature_gates=case["featureGates"]),
            case["workload"],
        )
        for case in cases[:: max(1, len(cases) // SAMPLE)]
    }


def answers(name):
    reports = sample_of(name) if name in SUITES else {"incident": incident, "demo": demo}[name]()
    return {case: report.to_dict() for case, report in reports.items()}


@cache
def frozen():
    return json.loads(gzip.decompress(FROZEN.read_bytes())) if FROZEN.exists() else {}


@pytest.mark.parametrize("name", ["incident", "demo", *SUITES])
def test_the_answers_are_the_frozen_ones(name):
    found = answers(name)
    if os.environ.get("UPDATE_EXPECTED"):
        frozen()[name] = found
        FROZEN.write_bytes(gzip.compress(json.dumps(frozen()).encode(), mtime=0))
    assert list(found) == list(frozen()[name])
    for case, report in found.items():
        assert report == frozen()[name][case], case
