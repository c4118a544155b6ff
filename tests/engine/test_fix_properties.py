"""On random cases that do not fit: there is always a cause, every fix works, and "fewest" is true."""

import itertools
import os
from collections import Counter

import jsonpatch
import yaml

import allocator
from tests.engine import builders as k
from tests.engine.generate import GATES, NAMESPACE, Generator

CASES = int(os.environ.get("PROPERTY_CASES", "600")) // 2


def random_case(seed):
    generator = Generator(f"fixes-{seed}")
    rng, objects = generator.rng, [NAMESPACE]
    for number in range(rng.randint(1, 3)):
        node, *rest = generator.node(f"node-{number}", busy=rng.choice([0.2, 0.5, 0.8]))
        taint = {"taints": [{"key": "example.com/reserved", "effect": "NoSchedule"}]}
        objects += [node | {"spec": rng.choice([{}] * 6 + [taint, {"unschedulable": True}])}, *rest]
    claims = generator.claims()[: rng.choice([1, 1, 2])]
    workload = k.pod("subject", *claims, requests={"cpu": rng.choice(["1", "1", "1", "48"])})
    return objects, [*claims, workload], f"1.{rng.choice([34, 35, 36, 36])}"


def without(objects, claims):
    """The cluster with claims and their pods deleted, by no means of the engine's."""
    names = {claim.removeprefix("ml/") for claim in claims}
    names |= {name.removesuffix("-claim") for name in names}
    return [each for each in objects if each["metadata"]["name"] not in names]


def applied(fix, objects, workload):
    changes = []
    for step in fix.get("steps", [fix]):
        if step["kind"] == "release":
            objects = without(objects, step["claims"])
        elif step["kind"] == "cluster":
            changes += step["changes"]
        else:
            (index,) = [
                i for i, o in enumerate(workload) if step["object"] == f"{o['kind']} ml/{o['metadata']['name']}"
            ]
            patched = jsonpatch.apply_patch(workload[index], step["patch"])
            assert yaml.safe_load(step["yaml"]) == patched
            workload = [*workload[:index], patched, *workload[index + 1 :]]
    return objects, workload, changes


def verdict(objects, workload, version, changes=None):
    return k.report(objects, *workload, kubernetes=version, gates=GATES, changes=changes, explain=False)["verdict"]


def fewest_by_brute_force(objects, workload, version, most):
    held = [f"ml/{each['metadata']['name']}" for each in objects if each["kind"] == "ResourceClaim"]
    by_node = [list(group) for _, group in itertools.groupby(held, key=lambda name: name.split("-")[1])]
    for size in range(1, most + 1):
        # Every pool here belongs to one node, so claims on other nodes cannot help it.
        subsets = (some for claims in by_node for some in itertools.combinations(claims, size))
        if any(verdict(without(objects, some), workload, version) == "schedulable" for some in subsets):
            return size
    return None


def check(seed, seen):
    objects, workload, version = random_case(seed)
    whole = k.report(objects, *workload, kubernetes=version, gates=GATES)
    (answer,) = whole["workloads"]
    for format in ("text", "markdown", "html"):
        assert "ml/subject" in allocator.render(whole, format)
    if answer["verdict"] == "schedulable":
        assert answer["choices"]
        return
    seen[answer["cause"]["code"]] += 1
    assert answer["cause"]["message"].startswith(answer["summary"])
    assert sum(group["count"] for group in answer["nodeGroups"]) == sum(o["kind"] == "Node" for o in objects)
    everything = [f"ml/{each['metadata']['name']}" for each in objects if each["kind"] == "ResourceClaim"]
    assert answer["waitingHelps"] == (verdict(without(objects, everything), workload, version) == "schedulable")
    for fix in answer["fixes"]:
        seen[fix["kind"]] += 1
        changed, edited, changes = applied(fix, objects, workload)
        assert verdict(changed, edited, version, changes) == "schedulable", fix["summary"]
        if fix.get("fewest"):
            seen["fewest of several"] += len(fix["claims"]) > 1
            assert fewest_by_brute_force(objects, workload, version, len(fix["claims"])) == len(fix["claims"])
    if answer["waitingHelps"] and answer["verdict"] == "unschedulable":
        assert "release" in [fix["kind"] for fix in answer["fixes"]]


def test_causes_fixes_and_fewest_releases():
    seen = Counter()
    for seed in range(CASES):
        try:
            check(seed, seen)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    kinds = ("release", "edit", "cluster", "pair", "fewest of several")
    causes = ("DevicesInUse", "ConstraintUnsatisfied", "RequestsCompete", "TooFewDevices", "SelectorError")
    assert all(seen[each] >= 3 for each in (*kinds, *causes)), seen
