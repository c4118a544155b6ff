"""Real manifests, and the recorded answers of a real API server."""

import gzip
import json

import pytest

from allocator.kube import InputError, load_manifests, load_objects, resolve_profile
from tests import needs
from tests.engine.kube.builders import what_if

# The end of each file's path, and what is really wrong with it.
REFUSED = {
    "v1beta1/gpu-test-vfiopci.yaml": "v1alpha3",
    "selectors/claims.yaml": "v1alpha2",
    "pod-inline-aligned-gpus.yaml": "unknown field `apiversion`; did you mean `apiVersion`?",
    "4-pod-not-scheduled.yaml": "`apiVersion` is missing",
    "gpu-efa/resource-claim.yaml": "`uid` is required",
    "gpu-efa/resourceslice-dranet.yaml": "`uid` is required",
    "gpu-efa/resourceslice-gpu.yaml": "`uid` is required",
    "dra/resourceclaim.yaml": "unknown field `expression`; it goes inside `cel`",
    "gpu/resourceclaimtemplate.yaml": "this is the v1beta1 shape",
}


def public_files():
    files = [path for path in needs.shared("public").rglob("*") if path.suffix in (".yaml", ".json")]
    assert files
    return files


def test_public_files_load_as_what_ifs_or_name_their_fault():
    for path in public_files():
        said = " ".join(error.message for error in what_if(path, "1.36").errors)
        fault = next((words for end, words in REFUSED.items() if path.as_posix().endswith(end)), "")
        if "kubernetes-api" in path.parts:
            fault = "`nameValue` is not a valid name"
        assert fault in said and bool(fault) == bool(said), path


def test_public_files_load_as_snapshots_but_for_a_removed_api():
    refused = set()
    for path in public_files():
        try:
            problems = load_objects([b'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}', path]).skipped
        except InputError as error:
            problems = error.problems
        refused |= {(path.name, "v1alpha2" in problem.message) for problem in problems}
    assert refused == {("claims.yaml", True)}


@pytest.mark.parametrize("suite", ["validation", "upstream", "cel", "scheduler", "defects"])
def test_workloads_are_invalid_exactly_when_the_api_server_said_so(suite):
    with gzip.open(needs.shared(f"conformance/{suite}.jsonl.gz")) as lines:
        cases = [json.loads(line) for line in lines]
    for case in cases:
        cluster = load_objects(case["cluster"])
        profile, _ = resolve_profile(cluster, case["kubernetes"], case["featureGates"])
        errors = load_manifests(case["workload"], profile, {each.name: each for each in cluster.namespaces}).errors
        assert (bool(errors), cluster.skipped) == (case["expected"]["verdict"] == "invalid", ()), case["name"]
        for path in case["expected"].get("errorPaths", []):
            assert any(error.path.startswith(path) for error in errors), case["name"]
