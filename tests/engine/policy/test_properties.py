"""What holds for any policies and any pod, on seeded samples."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import allocator
from allocator.pipeline.options import read_options
from allocator.pipeline.stages.policy import evaluator_for
from allocator.report.records import to_json
from benchmarks import objects as k
from tests.engine.policy.support import (
    SPECS,
    avoiding,
    mutated,
    pod,
    policy,
    requiring,
    world,
)

GPU = k.claim("c", k.first_available("r", a=k.ask("gpu"), b=k.ask("tpu")))
NAMESPACES = ["ml", "web", "kube-system", "new"]


def some_policy(pick, name, **fixed):
    def some(**choices):
        return {key: pick.choice(values) for key, values in choices.items() if pick.random() < 0.45}

    classes, regions = [["low"], ["critical"], ["low", "critical"], [""]], [["us-1"], ["eu-1"], ["eu-1", "us-1"], []]
    selectors, tolerations = [{"region": each} for each in regions], [[{"key": "gpu"}], [{"key": "spot"}]]
    scope = some(namespaceSelector=[{"team": "ml"}, {"matchNames": ["web", "ml"]}], podSelector=[{"a": "b"}])
    if pick.random() < 0.5:
        rules = scope | some(priorityClassNames=classes, reachableNodes=[{"region": "eu-1"}, {"region": "eu-2"}])
        body = {"action": pick.choice(["allow", "deny"]), "rules": rules}
    else:
        default = some(
            priorityClassName=["low", "critical"], nodeSelector=[{"region": "eu-1"}], tolerations=tolerations
        )
        allowed = some(priorityClassNames=classes, nodeSelectors=selectors, tolerations=tolerations)
        required = some(priorityClassNames=classes, nodeSelectors=selectors)
        body = {"rules": scope, "allowed": allowed} | some(default=[default, default], required=[required])
    return policy(name, body | some(priority=["exception", "cluster"], enforcement=["enforce", "warn"]) | fixed)


def some_pod(pick):
    choices = {
        "labels": {"a": "b"},
        "priorityClassName": pick.choice(["low", "critical"]),
        "nodeSelector": pick.choice([{"region": "us-1"}, {"disk": "ssd"}]),
        "tolerations": [{"key": pick.choice(["gpu", "spot"])}],
    }
    return pod(namespace=pick.choice(NAMESPACES), **{key: choices[key] for key in choices if pick.random() < 0.3})[0]


def patched(raw, patch):
    raw = copy.deepcopy(raw)
    for step in patch:
        *parents, last = (part.replace("~1", "/").replace("~0", "~") for part in step["path"].split("/")[1:])
        target = raw
        for parent in parents:
            target = target[parent]
        target.append(step["value"]) if last == "-" else target.update({last: step["value"]})
    return raw


def some_sets(pick):
    admins = [some_policy(pick, f"admin-{n}") for n in range(pick.randrange(1, 5))]
    own = [some_policy(pick, f"{pick.choice('az')}-{n}", priority="default") for n in range(pick.randrange(1, 4))]
    return admins, [allocator.narrow_policy(each, "ml", ["ml"]) for each in own]


def test_filling_in_is_idempotent_and_the_patch_gives_the_pod_that_was_judged():
    cluster, pick, changed = allocator.load_cluster(world()), random.Random(2), 0
    for _ in range(120):
        evaluator = evaluator_for(cluster, read_options(some_sets(pick)))
        for raw in (some_pod(pick) for _ in range(8)):
            decision = evaluator.decide(evaluator.read(raw))
            after = patched(raw, decision.defaulting.patch)
            changed += after != raw
            assert after == decision.defaulting.pod.raw
            assert evaluator.fill(evaluator.read(after)).patch == []
            assert evaluator.walk(evaluator.read(after)).decision == decision.decision
    assert changed > 100


def test_no_team_policy_overrides_an_admin_or_touches_another_namespace():
    cluster, pick, denials, gifts = allocator.load_cluster(world()), random.Random(3), 0, 0
    for _ in range(200):
        admins, teams = some_sets(pick)
        settings = {"noMatchAction": pick.choice(["allow", "deny"]), "onUnknown": pick.choice(["deny", "skip"])}
        alone, both = (evaluator_for(cluster, read_options(each, settings)) for each in (admins, teams + admins))
        for raw in (some_pod(pick) for _ in range(12)):
            before, after = alone.decide(alone.read(raw)), both.decide(both.read(raw))
            assert set(before.defaulting.taken) <= set(after.defaulting.taken)
            if raw["metadata"]["namespace"] != "ml":
                assert (after.decision, after.defaulting.patch, after.warnings()) == (
                    before.decision,
                    before.defaulting.patch,
                    before.warnings(),
                )
                continue
            admins_on_final = alone.walk(alone.read(after.defaulting.pod.raw))
            denials += admins_on_final.decision == "deny"
            gifts += after.defaulting.taken != before.defaulting.taken
            assert admins_on_final.decision == "allow" or after.decision == "deny"
    assert denials > 100
    assert gifts > 20


def everything():
    limits = (
        "{required: {nodeSelectors: {a: [b]}}, default: {tolerations: [{key: a}]}, allowed: {deviceClassNames: [a]}}"
    )
    policies = [policy(name, spec | {"enforcement": "warn"}) for name, spec in SPECS.items()] + [policy("p", limits)]
    return evaluator_for(allocator.load_cluster(world()), read_options(policies))


def odd_pods(count):
    affinity = requiring(("region", "In", "eu-1")) | avoiding(namespaces=["ml"])
    fields = {"nodeSelector": {"a": "b"}, "tolerations": [{"key": "gpu"}], "priorityClassName": "low", "nodeName": ""}
    rich = pod(GPU, labels={"tier": "dev"}, requests={"example.com/gpu": "1"}, affinity=affinity, **fields)[1]
    pick = random.Random(4)
    return [mutated(mutated(rich, pick), pick) for _ in range(count)]


def test_no_pod_makes_the_evaluator_raise_or_is_changed():
    evaluator = everything()
    for number, raw in enumerate(odd_pods(1500)):
        original = copy.deepcopy(raw)
        result = to_json(evaluator.decide(evaluator.read(raw, stored=number % 4 == 0)).result())
        assert len(result["trace"]) == len(evaluator.policies)
        if result["patch"] and number % 4:
            assert "a" in patched(raw, result["patch"])["spec"]["nodeSelector"]
        assert raw == original


def test_threads_that_share_an_evaluator_get_the_same_answers():
    shared, own, pods = everything(), everything(), odd_pods(200)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda raw: shared.decide(shared.read(raw)).result(), pods))
    assert results == [own.decide(own.read(raw)).result() for raw in reversed(pods)][::-1]
