"""The fast search returns exactly what the exhaustive one does: the same first solution, or the same error."""

import os
from collections import Counter

import pytest

import allocator
from allocator.devices import backtracker
from allocator.devices.search import feasibility
from tests.engine import builders as k
from tests.engine.generate import GATES, GATES_OF_37, NAMESPACE, Generator, GeneratorOf37
from tests.engine.reference import Abort, Reference

CASES = int(os.environ.get("PROPERTY_CASES", "600"))
ERRORS = {
    "limit": "exceeds the claim limit",
    "pool": "is currently being updated",
    "constraint": "because a claim constraint would not be satisfied",
    "derived": "evaluate derived attribute",
    "selector": ": selector #",
    "expression": ": constraint #",
}


@pytest.fixture(params=["as shipped", "cuts from the first step", "cuts, and no bins"])
def cuts(request, monkeypatch):
    """Small cases end before the cuts come into play, so the short cuts that precede them are taken away in turn."""
    if request.param != "as shipped":
        monkeypatch.setattr(backtracker, "_SPARE_STEPS", -1000)
        monkeypatch.setattr(feasibility, "probe", lambda *_: None)
    if request.param == "cuts, and no bins":
        monkeypatch.setattr(feasibility, "pack", lambda *_: None)
    return request.param


def compare(objects, claims, minor):
    """Gives the verdict that both agree on."""
    cluster = k.load([NAMESPACE, *objects], f"1.{minor}", GATES_OF_37 if minor > 36 else GATES)
    got = allocator.simulate(cluster, [*claims, k.pod("subject", *claims)], explain=False).to_dict()
    assert got["errors"] == []
    (workload,) = got["workloads"]
    try:
        wanted = Reference([*k.CLASSES, *objects], claims, minor).solve()
    except Abort as abort:
        kind, *device = abort.args
        assert got["verdict"] == "error"
        assert ERRORS[kind] in workload["schedulerMessage"]
        if device:
            cause = allocator.simulate(cluster, [*claims, k.pod("subject", *claims)]).to_dict()["workloads"][0]["cause"]
            assert device[0] == cause["facts"].get("device") or f"/{device[0]} because" in workload["schedulerMessage"]
        return "error"
    assert got["verdict"] == ("unschedulable" if wanted is None else "schedulable")
    picks = [
        (number, result["request"], result["device"])
        for placement in workload["placements"]
        for number, claim in enumerate(placement["claims"])
        for result in claim["allocation"]["devices"]["results"]
    ]
    assert picks == (wanted or [])
    return got["verdict"]


@pytest.mark.parametrize(("kind", "minors"), [(Generator, [34, 35, 36, 36]), (GeneratorOf37, [37])])
def test_first_solution_and_errors_are_those_of_the_exhaustive_search(cuts, kind, minors):
    verdicts = Counter()
    for seed in (f"{cuts}-{number}" for number in range(CASES)):
        generator = kind(seed)
        try:
            verdicts[compare(generator.node("node-0"), generator.claims(), generator.rng.choice(minors))] += 1
        except AssertionError as error:
            error.add_note(f"seed {seed!r}")
            raise
    assert min(verdicts[verdict] for verdict in ("schedulable", "unschedulable", "error")) > CASES // 20


def test_nodes_that_share_answers_each_get_their_own_right_one():
    """The same hardware under different loads, which is where remembered answers are reused."""
    mixed = 0
    for seed in range(CASES // 6):
        generator = Generator(seed, without=["errors", "all", "expression", "limit"])
        hardware = [each for each in generator.node("node-0", busy=0) if each["kind"] == "ResourceSlice"]
        claims, nodes = generator.claims(), {}
        for name in (f"node-{number}" for number in range(8)):
            nodes[name] = [k.node(name)]
            for published in hardware:
                spec = published["spec"] | {"nodeName": name, "pool": published["spec"]["pool"] | {"name": name}}
                nodes[name].append(k.kube("ResourceSlice", f"{name}-{published['metadata']['name']}", spec=spec))
                for each in spec.get("devices", []):
                    if generator.rng.random() < 0.25:
                        nodes[name].append(k.allocated(f"{name}-{each['name']}", name, spec["driver"], each["name"]))
        everything = [NAMESPACE, *(each for objects in nodes.values() for each in objects)]
        got = k.answer(everything, *claims, k.pod("subject", *claims), gates=GATES, explain=False)["feasibleNodes"]
        assert got == [
            name for name, objects in nodes.items() if Reference([*k.CLASSES, *objects], claims, 37).solve()
        ], seed
        mixed += 0 < len(got) < len(nodes)
    assert mixed > CASES // 50
