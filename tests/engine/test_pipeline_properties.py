"""Seeded mixes of policies, queues, pools and workloads: reports agree with themselves, and fixes hold."""

import json
import os
import random

import pytest

import allocator
from benchmarks.provisioning import node_pool
from tests.engine import builders as k
from tests.engine import test_pipeline as pipeline
from tests.engine.kueue import support as q

CASES = int(os.environ.get("PROPERTY_CASES", "300")) // 2
POLICIES = [
    pipeline.NO_GOLD,
    pipeline.NO_TOLERATIONS,
    pipeline.SILVER,
    pipeline.policy("few", action="deny", rules={"devices": {"minCount": 4}}),
    pipeline.policy("not-gold", action="deny", enforcement="warn", rules={"reachableNodes": {"tier": "gold"}}),
]
GOOD = ("schedulable", "provisionable")


def some(rng, items, chance):
    return [each for each in items if rng.random() < chance]


def scene(rng):
    objects = []
    for number in range(rng.randint(1, 3)):
        labels = {"tier": rng.choice(["gold", "silver"])}
        objects += k.gpu_node(f"n{number}", rng.randint(1, 4), labels=labels, taints=some(rng, [pipeline.TAINT], 0.2))
    if rng.random() < 0.7:
        flavor = rng.choice([{}, {}, {"nodeLabels": {"tier": "gold"}}, {"tolerations": [pipeline.TAINT | EXISTS]}])
        groups = [q.group({"f1": {"gpu": rng.choice([4, 8, 16]), "cpu": 200}})]
        objects += [q.flavor(**flavor), q.local(), q.queue(groups=groups, uses=rng.choice([0, 0, 3, 7]))]
    objects += some(rng, [pipeline.STRICT, node_pool("plain")], 0.4)
    settings = pipeline.SETTINGS | {
        "kueueProfile": rng.choice(["0.15", "0.19", "0.19"]),
        "dra": rng.choice(["refuse", "simulate"]),
        "minValuesPolicy": rng.choice(["Strict", "BestEffort"]),
    }
    return objects, {"settings": settings, "policies": some(rng, POLICIES, 0.2)}


EXISTS = {"operator": "Exists"}


def workload(rng, name):
    size = rng.choice([1, 1, 2, 4])
    constraints = some(rng, [k.match(k.ROOT)], 0.25)
    template = k.template(f"{name}-gpus", k.request("gpu", k.GPU, size), constraints=constraints)
    spec = {"requests": {"cpu": rng.choice(["1", "20"])}}
    spec |= dict(some(rng, [("nodeSelector", {"tier": "gold"}), ("tolerations", [pipeline.TAINT | EXISTS])], 0.2))
    pods = rng.choice([1, 1, 2, 5])
    made = rng.choice(
        [
            q.job(pods, template, name=name, to=rng.choice(["team", "team", "teem", None]), **spec),
            q.labelled(k.deployment(name, pods, template, **spec)),
            k.pod(name, template, **spec),
            q.workload(name, (pods, template)),
        ]
    )
    return [template, made]


def check_text(report):
    for style in ("text", "markdown", "html"):
        assert allocator.render(report, style)
    for each in report["workloads"]:
        states = {row["stage"]: row["state"] for row in allocator.stages(report, each)}
        expected = {"schedulable": None, "unknown": "unknown"}.get(each["verdict"], "failed")
        assert expected in states.values() if expected else "failed" not in states.values(), each["summary"]
        assert (each["cause"] is None) == (each["verdict"] == "schedulable")
        assert allocator.render_parts(report, each)["head"]


@pytest.mark.parametrize("block", range(5))
def test_what_ifs(block):
    seen = set()
    for seed in range(block, CASES, 5):
        rng = random.Random(seed)
        objects, options = scene(rng)
        written = [each for name in ("a", "b")[: rng.randint(1, 2)] for each in workload(rng, name)]
        cluster, text = k.load(objects), "\n---\n".join(map(json.dumps, written)) + "\n"
        report = allocator.simulate(cluster, text.encode(), headroom=True, **options).to_dict()
        quick = allocator.simulate(cluster, written, explain=False, **options).to_dict()
        assert [each["verdict"] for each in quick["workloads"]] == [each["verdict"] for each in report["workloads"]]
        check_text(report)
        for index, each in enumerate(report["workloads"]):
            seen.add(each["verdict"])
            assert len({fix["summary"] for fix in each["fixes"]}) == len(each["fixes"]), seed
            for fix in each["fixes"]:
                edited, changes = allocator.fixed_whatif(cluster, text, fix)
                again = options | {"settings": options["settings"] | fix.get("settings", {}), "changes": changes}
                after = allocator.simulate(cluster, edited.encode(), explain=False, **again).to_dict()
                assert after["workloads"][index]["verdict"] == fix["verdict"], (seed, fix["summary"])
                assert fix["verdict"] in GOOD or fix["uncertainty"] in after["workloads"][index]["summary"], seed
    assert len(seen) >= 4


@pytest.mark.parametrize("block", range(2))
def test_diagnoses(block):
    for seed in range(block, CASES // 2, 2):
        rng = random.Random(seed)
        objects, options = scene(rng)
        pairs = [workload(rng, name) for name in "abc"]
        stored = [each for pair in pairs if pair[1]["kind"] in ("Pod", "Workload") for each in pair]
        twins = [
            each | {"metadata": each["metadata"] | {"name": f"twin-{each['metadata']['name']}"}}
            for each in stored[1::2]
        ]
        cluster = k.load([*objects, *stored, *twins])
        report = allocator.diagnose(cluster, **options).to_dict()
        check_text(report)
        verdicts = {each["name"]: each["verdict"] for each in report["workloads"]}
        assert len(verdicts) == 2 * len(twins)
        for each in report["workloads"]:
            assert each["verdict"] == verdicts[each["name"].removeprefix("twin-")] != "denied"
            for fix in each["fixes"]:
                assert allocator.try_fix(cluster, each, fix, **options).verdict == fix["verdict"], (
                    seed,
                    fix["summary"],
                )
