"""The four plans: against brute force on seeded clusters, and on the cases that an operator meets."""

import itertools
import random
from collections import Counter

import pytest

import allocator
from tests.engine import builders as k
from tests.engine.fleets import fleet, gpus, member, most_freed, packs, random_nodes

SEEDS = range(60)
NO_TIME = allocator.Control(seconds=1e-9)


def budget(app, allowed):
    spec = {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": allowed}
    return k.kube("PodDisruptionBudget", app, "policy/v1", spec=spec)


def test_defragmentation_frees_as_many_nodes_as_brute_force_and_its_changes_replay():
    seen = Counter()
    for nodes in map(random_nodes, range(150)):
        cluster = k.load(fleet(*nodes))
        plan = allocator.plan_defragmentation(cluster, k.GPU)
        assert len(plan["freedNodes"]) == most_freed(nodes) <= plan["upperBound"], nodes
        freed = len(plan["freedNodes"])
        seen[freed] += 1
        seen["from a node that stays"] += any(move["from"] not in plan["freedNodes"] for move in plan["moves"])
        if freed:
            whole = [gpus(8), k.deployment("whole", freed, gpus(8))]
            report = allocator.simulate(cluster, whole, changes=plan["changes"]).to_dict()
            assert report["verdict"] == "schedulable"
            went = {f"ml/{each['name']}": each["to"] for each in report["displaced"]}
            assert went == {move["pod"]: move["to"] for move in plan["moves"]}
    assert all(seen[each] for each in (0, 1, 2, "from a node that stays")), seen


def test_the_moves_for_a_workload_are_as_few_as_brute_force_finds():
    found = 0
    for nodes in map(random_nodes, SEEDS):
        plan = allocator.plan_defragmentation(k.load(fleet(*nodes)), workload=[gpus(6), k.pod("big", gpus(6))])
        options = [
            len(some)
            for index, counts in enumerate(nodes)
            for size in range(len(counts) + 1)
            for some in itertools.combinations(counts, size)
            if 8 - sum(counts) + sum(some) >= 6
            and packs(some, [8 - sum(other) for i, other in enumerate(nodes) if i != index])
        ]
        assert (len(plan["moves"]) if plan["fits"] else None) == min(options, default=None), nodes
        assert not plan["fits"] or plan["lowerBound"] <= len(plan["moves"])
        found += bool(plan["moves"])
    assert found > 10


@pytest.mark.parametrize(
    ("fields", "more", "arguments", "reason"),
    [
        ({"kind": None}, [], {}, "no controller"),
        ({"kind": "DaemonSet"}, [], {}, "belongs to its node"),
        ({"kind": "Job"}, [], {}, "is not in the snapshot"),
        ({}, [budget("p0-0", 0)], {}, "PodDisruptionBudget"),
        ({}, [], {"keep": ["ml/p0-0"]}, "pods to keep"),
        ({"metadata": {"annotations": {"dra-portal.io/do-not-move": "true"}}}, [], {}, "do-not-move"),
        ({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}, [], {}, "do-not-disrupt"),
        ({}, k.owned([k.pod("sibling", gpus(8))], name="p0-0"), {}, "has a pending pod"),
    ],
)
def test_defragmentation_leaves_alone_what_must_not_move(fields, more, arguments, reason):
    objects = allocator.read_snapshot([*k.CLASSES, *fleet([1], [5], p0_0=fields), *more]).objects
    plan = allocator.plan_defragmentation(allocator.load_cluster(objects), k.GPU, **arguments)
    assert plan["moves"] == [{"pod": "ml/p1-0", "from": "n1", "to": "n0"}]
    ((name, why),) = [each.values() for each in plan["keptNodes"]]
    assert name == "n0" and reason in why


def test_defragmentation_keeps_free_nodes_free_and_leaves_a_cordon_as_it_is():
    objects = fleet([1], [5], [], [])
    objects = [
        each | {"spec": {"unschedulable": True}} if each["metadata"]["name"] == "n3" else each for each in objects
    ]
    plan = allocator.plan_defragmentation(k.load(objects), k.GPU)
    assert plan["freedNodes"] == ["n0"]
    assert (plan["commands"][0], plan["commands"][-1]) == (
        "kubectl cordon node/n0 node/n2",
        "kubectl uncordon node/n0 node/n2",
    )


def test_a_node_that_a_later_pod_needs_is_cordoned_until_its_turn():
    """With a tie, the pod of 2 GPUs could take the only room for the one that asks for much cpu."""
    objects = fleet([2, 1], [6], [6], p0_1={"cpu": 40}, p1_0={"kind": None, "cpu": 30}, p2_0={"kind": None})
    plan = allocator.plan_defragmentation(k.load(objects), k.GPU)
    assert [(move["pod"], move["to"]) for move in plan["moves"]] == [("ml/p0-1", "n2"), ("ml/p0-0", "n1")]
    plan = allocator.plan_defragmentation(
        k.load(fleet([2, 2], [6], [6], p1_0={"kind": None}, p2_0={"kind": None})), k.GPU
    )
    assert [each["cordon"] for each in plan["changes"]] == [["n0", "n2"], ["n0"]]


def test_capacity_is_the_least_number_with_which_a_what_if_fits():
    for seed in SEEDS[:30]:
        rng, cluster = random.Random(seed), k.load(fleet(*random_nodes(seed)))
        sizes = rng.sample(range(1, 9), rng.randint(1, 2))
        workload = [each for n in sizes for each in (gpus(n), k.deployment(f"of-{n}", rng.randint(1, 5), gpus(n)))]
        plan = allocator.plan_capacity(cluster, workload, like="n0", spares=1)
        changes = ([{"op": "addNodes", "like": "n0", "count": count}] if count else [] for count in range(11))
        verdicts = (allocator.simulate(cluster, workload, changes=each, explain=False).verdict for each in changes)
        assert plan["nodes"] - 1 == next(n for n, verdict in enumerate(verdicts) if verdict == "schedulable"), seed
        assert plan["lowerBound"] == plan["nodes"] if len(sizes) == 1 else plan["lowerBound"] <= plan["nodes"]


def test_capacity_for_the_backlog_says_whom_more_nodes_cannot_help():
    nine = k.template("nine", k.request("r", k.GPU, 9))
    backlog = [k.pod(f"waits-{n}", gpus(4)) for n in range(3)]
    plan = allocator.plan_capacity(k.load([*fleet([8]), nine, *backlog, k.pod("huge", nine)]), like="n0")
    assert (plan["nodes"], plan["lowerBound"], plan["pods"]) == (2, 2, 3)
    assert [(each["name"], each["cause"]["code"]) for each in plan["notHelped"]] == [("huge", "TooFewDevices")]
    assert [each["name"] for each in plan["fleet"] if each["mark"] == "added"] == ["n0-copy-1", "n0-copy-2"]
    plan = allocator.plan_capacity(k.load(fleet([8])), [nine, k.pod("huge", nine)], like="n0")
    assert plan["nodes"] is None and "cannot help" in plan["summary"] and "9 devices" in plan["summary"]
    assert allocator.plan_capacity(k.load(fleet([8])), like="n0")["nodes"] == 0


def test_capacity_in_nodes_of_a_catalogue_type():
    devices = [k.device(f"gpu-{n}") for n in range(4)]
    entry = {
        "name": "g4",
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": "32", "memory": "64Gi", "pods": "110"},
        "offerings": [{"zone": "a", "capacityType": "on-demand", "price": 1}],
        "dynamicResources": {"resourceSliceTemplates": [{"driver": k.GPU, "pool": "gpus", "devices": devices}]},
    }
    workload = [gpus(3), k.deployment("serve", 4, gpus(3))]
    plan = allocator.plan_capacity(k.load(fleet([5])), workload, like="g4", settings={"catalogue": [entry]})
    assert plan["nodes"] == 3


def drain(cluster, names):
    return allocator.simulate(cluster, [], changes=[{"op": "drainNode", "node": name} for name in names]).verdict


def test_a_node_is_safe_exactly_when_a_what_if_drains_it():
    seen = Counter()
    for seed in SEEDS:
        rng = random.Random(seed)
        objects = fleet(*random_nodes(seed), p0_0={"kind": rng.choice(["ReplicaSet", "ReplicaSet", None, "Job"])})
        term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
        apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        web = [k.pod(f"web-{n}", nodeName=f"n{n}", affinity=apart) for n in range(rng.randint(0, 3))]
        cluster = k.load([*objects, *k.owned(web, name="web"), budget("p1-0", rng.choice([0, 1, 1]))])
        nodes = allocator.plan_drains(cluster)["nodes"]
        assert [each["safe"] for each in nodes] == [drain(cluster, [each["name"]]) == "schedulable" for each in nodes]
        harms = [(not each["safe"], each["devices"]) for each in nodes]
        assert harms == sorted(harms)
        seen.update(each["outcome"] for each in nodes)
    assert seen.keys() == {"moved", "stranded", "lost", "blocked", "unknown"}


def fewest_waves(pods, chosen):
    """For pods of one GPU, a wave is safe if the other nodes can hold them all."""
    at_once = len(pods) - -(-sum(pods) // 8)
    return -(-len(chosen) // at_once) if at_once else 0


def test_the_waves_are_as_few_as_can_be():
    for seed in SEEDS[:25]:
        rng = random.Random(seed)
        pods = [rng.randint(2, 8) for _ in range(rng.randint(3, 4))]
        chosen = [f"n{n}" for n in rng.sample(range(len(pods)), rng.randint(2, len(pods)))]
        plan = allocator.plan_drains(k.load(fleet(*([1] * count for count in pods))), chosen)
        assert len(plan["waves"]) == plan["lowerBound"] == fewest_waves(pods, chosen), (pods, chosen)
        assert sorted(itertools.chain(*plan["waves"], plan["leftOut"])) == sorted(chosen)


def test_a_node_that_cannot_be_drained_is_in_no_wave():
    plan = allocator.plan_drains(k.load(fleet([1], [1], [], p0_0={"kind": None})), ["n0", "n1"])
    assert (plan["waves"], plan["leftOut"]) == ([["n1"]], ["n0"])
    assert plan["summary"].startswith("n0 cannot be drained safely")


def test_a_job_s_failures_add_up_over_the_waves():
    def waves(limit):
        job = k.kube("Job", "train", "batch/v1", spec={"backoffLimit": limit})
        worker = {"kind": "Job", "owner": "train"}
        plan = allocator.plan_drains(k.load([*fleet([8], [8], [], p0_0=worker, p1_0=worker), job]), ["n0", "n1"])
        return plan["waves"], plan["leftOut"]

    assert waves(2) == ([["n0"], ["n1"]], [])
    assert waves(1) == ([["n0"]], ["n1"])


def regressions(plan):
    return {f"{each['kind']} {each['name']}": each["cause"]["code"] for each in plan["regressions"]}


def test_a_new_driver_that_renames_a_value_breaks_pods_templates_and_idle_controllers():
    picky = k.template("picky", k.request("r", k.GPU, 1, k.where("model", '== "H100"')))
    claim, pod = member("picky", "n0", 4, 1)
    objects = [*fleet([2]), picky, claim | {"spec": picky["spec"]["spec"]}, pod, k.deployment("paused", 0, picky)]
    new = [each | {"metadata": {"name": "new"}} for each in k.gpu_node("n0", 8, "NVIDIA H100")[1:]]
    plan = allocator.plan_upgrade(k.load([*objects, k.deployment("fine", 0, gpus(1))]), objects=new)
    names = ("Pod picky", "ResourceClaimTemplate picky", "Deployment paused")
    assert regressions(plan) == dict.fromkeys(names, "SelectorMismatch")
    assert allocator.plan_upgrade(k.load(objects), objects=k.gpu_node("n0", 8)[1:])["regressions"] == []


def test_pods_that_each_fit_a_smaller_pool_but_not_together_are_a_regression():
    plan = allocator.plan_upgrade(k.load(fleet([3, 3], size=8)), objects=k.gpu_node("n0", 4)[1:])
    assert (
        regressions(plan).items()
        >= {"Pod p0-1": "DevicesInUse", "ResourceClaimTemplate gpus-5": "TooFewDevices"}.items()
    )
    assert "Pod p0-0" not in regressions(plan)


def test_another_version_finds_what_only_it_refuses():
    tainted = k.device("gpu-0", {"taints": [{"key": "example.com/reserved", "effect": "NoSchedule"}]})
    objects = [k.node("n0"), *k.pool("n0", k.GPU, [tainted]), gpus(1), gpus(2)]
    cluster = k.load(objects, "1.34", {"DRADeviceTaints": False})
    plan = allocator.plan_upgrade(cluster, "1.36", feature_gates={"DRADeviceTaints": True})
    assert regressions(plan) == {"ResourceClaimTemplate gpus-1": "DeviceTainted"}


PLANS = {
    "defragmentation": lambda cluster, **more: allocator.plan_defragmentation(cluster, k.GPU, **more),
    "capacity": lambda cluster, **more: allocator.plan_capacity(
        cluster, [gpus(8), k.pod("big", gpus(8))], like="n0", **more
    ),
    "drains": lambda cluster, **more: allocator.plan_drains(cluster, ["n0"], **more),
    "upgrade": lambda cluster, **more: allocator.plan_upgrade(cluster, "1.36", **more),
}


@pytest.mark.parametrize("make", PLANS.values(), ids=PLANS)
def test_a_plan_says_when_time_ran_out_or_the_snapshot_lacks_something(make):
    cluster = k.load(fleet([1], [5]))
    whole, cut = make(cluster), make(cluster, control=NO_TIME)
    assert whole["complete"] and not whole["uncertainty"]
    assert not cut["complete"] and "time limit" in cut["summary"]
    for format in ("text", "markdown", "html"):
        assert whole["summary"][:20] in allocator.render_plan(whole, format)
    blind = make(k.load([*fleet([1], [5]), k.record(forbidden="DeviceTaintRule")]))
    assert blind["summary"].startswith("This plan may not hold.")
    with pytest.raises(allocator.Cancelled):
        make(cluster, control=allocator.Control(cancelled=lambda: True))


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda c: allocator.plan_defragmentation(c, "gpu.exmaple.com"), "did you mean `gpu.example.com`"),
        (lambda c: allocator.plan_defragmentation(c), "give a device class"),
        (lambda c: allocator.plan_defragmentation(c, k.GPU, keep=["ml/nobody"]), "no running pod or namespace"),
        (lambda c: allocator.plan_defragmentation(c, pod="ml/p0-0"), "no pending pod"),
        (lambda c: allocator.plan_capacity(c, like="n9"), "no node or instance type"),
        (lambda c: allocator.plan_capacity(c, like="n0", spares=-1), "whole number"),
        (lambda c: allocator.plan_drains(c, "n0"), "list of names"),
        (lambda c: allocator.plan_upgrade(c), "give a version"),
        (lambda c: allocator.plan_upgrade(c, objects=[k.pod("app")]), "not workloads"),
    ],
)
def test_bad_arguments_are_refused_by_name(ask, words):
    with pytest.raises(allocator.InputError, match=words):
        ask(k.load(fleet([1])))
