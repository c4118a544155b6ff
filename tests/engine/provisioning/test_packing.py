"""Pods on NodeClaims, beyond the worked cases, and the shape of the result."""

import json
import random
from functools import partial

import pytest

import allocator
from allocator.output.provisioning import section, side_by_side
from allocator.report.provisioning import ProvisioningResult
from allocator.report.records import from_json
from benchmarks.provisioning import FAMILY, ZONE, instance_type, node_pool, requirement, run
from tests.engine import builders as k
from tests.engine.provisioning import world as w
from tests.engine.provisioning.world import ALL, BEST, BIG, POOL, ask, only, pod, reason, replicas
from tests.needs import shared

HOSTNAME = "kubernetes.io/hostname"


def plain_packing(types, pods, least, limit):
    """The rules with no index and no shortcut, for cpu, zones, minValues on the family and a cpu limit."""

    def fitting(among, zones, cpu):
        kept = [each for each in among if each[1] * 1000 - 100 >= cpu and each[2] & zones]
        return kept if len({each[0].partition(".")[0] for each in kept}) >= least else []

    claims, opened = [], []
    for name, cpu, zones in sorted(pods, key=lambda each: -each[1]):
        fresh = {"pods": [], "types": [each for each in types if each[1] <= limit], "zones": set("abc"), "cpu": 0}
        claims.sort(key=lambda each: len(each["pods"]))
        for claim in [*claims, fresh]:
            if kept := fitting(claim["types"], claim["zones"] & zones, claim["cpu"] + cpu):
                claim.update(pods=[*claim["pods"], name], types=kept, zones=claim["zones"] & zones)
                claim["cpu"] += cpu
                if claim is fresh:
                    claims.append(fresh)
                    opened.append(fresh)
                    limit -= max(each[1] for each in kept)
                break
    return [(each["pods"], sorted(one[0] for one in each["types"])) for each in opened]


@pytest.mark.parametrize("seed", range(40))
def test_packing_agrees_with_the_plain_rules(seed):
    chance = random.Random(seed)
    types = [
        (f"{f}.{cpu}", cpu, set(chance.sample("abc", 2))) for f in "pqrs" for cpu in chance.sample([2, 4, 8, 16], 2)
    ]
    least, limit = chance.randint(1, 3), chance.choice([30, 70, 1000])
    sets = [
        (f"w{i}", chance.randint(1, 4), chance.randrange(500, 6000, 500), chance.sample("abc", 2)) for i in range(5)
    ]
    result = ask(
        [node_pool("default", requirement(FAMILY, "Exists", minValues=least), limits={"cpu": limit})],
        *(
            replicas(n, name=name, cpu=f"{cpu}m", **w.requiring(requirement(ZONE, "In", *z)))
            for name, n, cpu, z in sets
        ),
        catalogue=[instance_type(name, cpu, 8, *(("spot", z, cpu) for z in zones)) for name, cpu, zones in types],
    )
    pods = [(f"ml/{name}-{i}", cpu, set(zones)) for name, count, cpu, zones in sets for i in range(count)]
    found = [(each["pods"], sorted(each["instanceTypes"])) for each in result["nodeClaims"]]
    assert found == plain_packing(types, pods, least, limit)
    assert result["provisioned"] + sum(each["count"] for each in result["unplaced"]) == len(pods)


def test_skipping_says_what_is_missing():
    for objects, missing in (([], "nodePools"), ([POOL], "catalogue")):
        result = ask(objects, catalogue=None)
        assert (result["outcome"], result["missing"], result["wanted"]) == ("skipped", missing, 1)
    assert ask([POOL, k.node("roomy")])["summary"] == "No pod needs a new node."


def test_only_the_pods_that_are_left():
    result = ask([POOL, k.node("old", room={"cpu": "2"})], replicas(5))
    assert only(result)["pods"] == ["ml/app-2", "ml/app-3", "ml/app-4"]


def test_later_pod_sets_come_along():
    group = {"size": 3, "workerTemplate": {"spec": k.pod_spec(requests={"cpu": "1"})}}
    result = ask(
        [POOL], k.kube("LeaderWorkerSet", "s", "leaderworkerset.x-k8s.io/v1", spec={"leaderWorkerTemplate": group})
    )
    assert only(result)["pods"] == ["ml/s-0", "ml/s-0-1", "ml/s-0-2"]
    assert k.codes(result["notes"]) == ["LaunchEstimated"]


def leader_and_workers(leader, worker):
    group = {"size": 4, "leaderTemplate": {"spec": leader}, "workerTemplate": {"spec": worker}}
    return k.kube("LeaderWorkerSet", "s", "leaderworkerset.x-k8s.io/v1", spec={"leaderWorkerTemplate": group})


def test_later_pod_sets_try_the_nodes_that_exist_first():
    group = leader_and_workers(k.pod_spec(requests={"cpu": "5"}), k.pod_spec(requests={"cpu": "2"}))
    result = ask([POOL, k.node("old", room={"cpu": "4"})], group)
    assert (only(result)["pods"], result["wanted"], result["hourlyPrice"]) == (["ml/s-0", "ml/s-0-3"], 2, 0.12)
    assert result["notes"][0]["message"].endswith("2 pods after it fit on old and need no new node.")


def test_later_pod_sets_do_not_take_the_same_room_twice():
    group = leader_and_workers(k.pod_spec(requests={"cpu": "5"}), k.pod_spec(requests={"cpu": "1"}))
    other = group | {"metadata": group["metadata"] | {"name": "t"}}
    assert only(ask([POOL, k.node("old", room={"cpu": "4"})], group, other))["pods"] == [
        "ml/s-0", "ml/t-0", "ml/t-0-2", "ml/t-0-3",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("workload", "outcome", "text"),
    [
        (pod(schedulingGates=[{"name": "wait"}]), "skipped", "scheduling gate wait"),
        (pod("app", k.template("gone")), "skipped", "ResourceClaimTemplate ml/gone is missing"),
        (k.claim("bare", k.request("gpu")), "skipped", "no pod uses this claim"),
        (pod(nodeName="gone"), "failed", "bound to node gone"),
        (pod(nodeSelector={HOSTNAME: "n"}), "failed", HOSTNAME),
        (
            pod(**w.requiring(requirement("karpenter.sh/nodepool", "DoesNotExist"))),
            "failed",
            "leave no value for karpenter.sh/nodepool",
        ),
    ],
)
def test_pods_that_get_no_node(workload, outcome, text):
    found = reason(ask([POOL], workload), outcome)
    assert (found["pool"], found["code"]) == (None, "PodNotProvisionable")
    assert text in found["message"]


def test_a_contradiction_is_not_an_absent_label():
    torn = pod(nodeSelector={"team": "x"}, **w.requiring(requirement("team", "In", "y")))
    assert "exclude each other" in reason(ask([POOL], torn))["message"]


def test_one_reason_for_each_pool_in_order_and_like_pods_together():
    pools = [
        node_pool("tainted", taints=[{"key": "gpu", "effect": "NoSchedule"}], weight=9),
        node_pool("static", replicas=1),
        node_pool("full", limits={"nodes": 1}),
        node_pool("empty", requirement(ZONE, "In", "z")),
        node_pool("arm", requirement(FAMILY, "In", "c")),
    ]
    wish = {"nodeSelector": {FAMILY: "m"}, **w.preferring((1, requirement(ZONE, "In", "a")))}
    (group,) = ask([*pools, w.full_node("old", 1, "full")], replicas(30, **wish), pod("twin", **wish))["unplaced"]
    assert [(each["pool"], each["code"]) for each in group["reasons"]] == [
        ("tainted", "TaintNotTolerated"),
        ("static", "PoolStatic"),
        ("full", "LimitsExceeded"),
        ("empty", "NoInstanceType"),
        ("arm", "IncompatibleRequirements"),
    ]
    assert (group["count"], len(group["pods"]), len(group["relaxations"])) == (31, 20, 1)


def test_preferences_go_heaviest_first_unless_ignored():
    choosy = pod(**w.preferring((1, requirement(FAMILY, "In", "m")), (9, requirement(ZONE, "In", "z"))))
    assert only(ask([POOL], choosy))["instanceTypes"] == ["m.large"]
    assert only(ask([POOL], choosy, preferencePolicy="Ignore"))["instanceTypes"] == ALL


def test_daemons_count_only_where_they_would_run():
    objects = [
        node_pool("default", taints=[{"key": "gpu", "effect": "NoSchedule"}]),
        w.daemon_set("barred", cpu=50),
        w.daemon_set("on-m", cpu=7, nodeSelector={FAMILY: "m"}, tolerations=[{"operator": "Exists"}]),
        w.daemon_set("claims", k.template("t"), cpu=7, tolerations=[{"operator": "Exists"}]),
    ]
    tolerant = pod(tolerations=[{"operator": "Exists"}])
    assert only(ask(objects, tolerant, dra="refuse"))["instanceTypes"] == ["c.small", "c.large", *BIG]
    assert only(ask(objects, tolerant))["instanceTypes"] == BIG


def test_host_ports_keep_pods_apart():
    def listening(each):
        each["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        return each

    assert ask([POOL], listening(replicas(3)))["nodeClaimCount"] == 3
    assert "host ports" in reason(ask([POOL, listening(w.daemon_set("d"))], listening(replicas(1))))["message"]


def test_labels_availability_and_huge_pages():
    catalogue = [
        instance_type("plain", 4, 8, ("spot", "a", 1)),
        instance_type("fast", 4, 8, ("spot", "a", 2), ("spot", "b", 3), labels={"disk": "ssd"}),
    ]
    catalogue[1]["offerings"][0]["available"] = False
    catalogue[0]["resources"]["hugepages-2Mi"] = "4Gi"
    assert w.launch_of(only(ask([POOL], pod(nodeSelector={"disk": "ssd"}), catalogue=catalogue)))[::2] == ("fast", "b")
    without = pod(**w.requiring(requirement("disk", "DoesNotExist")))
    assert only(ask([POOL], without, catalogue=catalogue))["instanceTypes"] == ["plain"]
    assert only(ask([POOL], k.pod("app", requests={"memory": "5Gi"}), catalogue=catalogue))["instanceTypes"] == ["fast"]


def test_unknown_prices_sort_last_and_stay_unknown():
    catalogue = [instance_type("a", 8, 8, ("spot", "a", None)), instance_type("b", 2, 8, ("spot", "b", 0))]
    result = ask([POOL], catalogue=catalogue)
    assert (only(result)["instanceTypes"], result["hourlyPrice"]) == (["b", "a"], 0)
    result = ask([POOL], pod("one", **w.in_zone("a")), pod("two", **w.in_zone("b")), catalogue=catalogue)
    assert (result["nodeClaimCount"], result["hourlyPrice"]) == (2, None)
    assert "price that is not known" in result["summary"]


def test_the_manifest():
    pool = node_pool(
        "p", requirement("team", "In", "y", "x"), requirement("rank", "Gt", "1"), requirement("rank", "Lt", "5")
    )
    pool["spec"]["template"]["metadata"] = {"labels": {"tier": "1"}, "annotations": {"note": "hi"}}
    startup = pool["spec"]["template"]["spec"]["startupTaints"] = [{"key": "boot", "effect": "NoSchedule"}]
    manifest = only(ask([pool], pod(cpu=20)))["manifest"]
    own = {"karpenter.kwok.sh/kwoknodeclass": "default", "karpenter.sh/nodepool": "p"}
    assert manifest["metadata"] == {
        "generateName": "p-",
        "labels": own | {"team": "x", "tier": "1"},
        "annotations": {"note": "hi", "karpenter.sh/nodeclaim-min-values-relaxed": "false"},
    }
    assert manifest["spec"]["startupTaints"] == startup
    assert [
        (each["key"].rpartition("/")[2], each["operator"], *each["values"]) for each in manifest["spec"]["requirements"]
    ] == [
        ("kwoknodeclass", "In", "default"),
        ("capacity-type", "In", "on-demand"),
        ("nodepool", "In", "p"),
        ("instance-type", "In", "p.4xlarge"),
        ("rank", "Gte", "2"),
        ("rank", "Lte", "4"),
        ("team", "In", "x", "y"),
        ("tier", "In", "1"),
    ]


def test_each_workload_has_its_own_part():
    launched = partial(w.launched, [POOL], replicas(2, name="a"), replicas(3, name="b"), pod("huge", cpu=99))
    assert [launched()[name] for name in ("outcome", "wanted", "provisioned")] == ["partial", 6, 5]
    own = launched(key=("Deployment", "ml", "a"))
    assert own.keys() == launched().keys()
    assert (only(own)["pods"], only(own)["sharedWith"], own["unplaced"]) == (
        ["ml/a-0", "ml/a-1"],
        ["Deployment ml/b"],
        [],
    )
    assert own["summary"].endswith("shared with Deployment ml/b.")
    huge = launched(key=("Pod", "ml", "huge"))
    assert (reason(huge)["code"], huge["nodeClaims"], huge["hourlyPrice"]) == ("NoInstanceType", [], None)


def test_thousands_of_replicas_give_a_small_result():
    result = ask([POOL], *w.claiming(1, pods=5001))
    assert (result["nodeClaimCount"], result["hourlyPrice"]) == (1251, 1250 * 12 + 1.5)
    assert [(each["instanceType"], each["count"]) for each in result["launches"]] == [
        ("p.4xlarge", 1250),
        ("g.xlarge", 1),
    ]
    assert [each["count"] for each in result["metrics"]] == [1251]
    assert result["nodeClaims"][-1]["name"] == "default-1251"
    assert len(json.dumps(result)) < 50_000


@pytest.mark.parametrize("control", [{"seconds": -1}, {"steps": 0}])
def test_out_of_budget_is_unknown(control):
    settings = {"catalogue": w.CATALOGUE, "dra": "simulate"}
    result = run(k.load([POOL]), list(w.claiming(2)), settings, **control)
    assert (result["outcome"], result["unplaced"]) == ("unknown", [])


def test_proposals_and_the_comparison():
    objects, workload = [node_pool("default", w.MV3)], w.claiming(1, cpu=10)
    settings = {"catalogue": w.CATALOGUE, "dra": "simulate"}
    (both,) = [
        each["settings"] for each in k.answer(objects, *workload, settings=settings | {"dra": "refuse"})["fixes"]
    ]
    answer = k.answer(objects, *workload, settings=settings)
    (fix,) = [each for each in answer["fixes"] if "settings" in each]
    assert (both, fix["settings"]) == (BEST | {"dra": "simulate"}, BEST)
    before, after = (from_json(each["provisioning"], ProvisioningResult) for each in (answer, fix))
    assert (before.outcome, after.outcome) == ("failed", "provisioned")
    table = side_by_side(before, after)
    assert table.head[1:] == ("minValuesPolicy: Strict", "minValuesPolicy: BestEffort")
    assert ("minValues", "none", f"{FAMILY}: 2 (lowered from 3)") in table.rows
    assert (section(after).role, section(after).badge) == ("provisioning", "provisioned")
    assert f"minValues lowered: {FAMILY} from 3 to 2" in repr(section(after))
    assert "Pool default, MinValuesNotMet" in repr(section(before))


AWS = [
    instance_type(
        f"{family}.2xlarge",
        8,
        gib,
        ("spot", "a", gib / 100),
        ("on-demand", "a", gib / 50),
        labels={
            f"karpenter.k8s.aws/instance-{key}": value
            for key, value in (("category", family[0]), ("family", family), ("generation", family[1]))
        },
    )
    for family, gib in (("t3", 8), ("m2", 8), ("c5", 16), ("c6i", 16), ("m5", 32), ("r5", 64), ("r6i", 64))
]


@pytest.mark.parametrize(
    ("name", "kind", "lowered"),
    [
        ("general-purpose", "on-demand", []),
        ("min-values-family", "spot", [2]),
        ("min-values-multiple-keys", "spot", [1, 2]),
    ],
)
def test_the_aws_examples(name, kind, lowered):
    cluster = allocator.load_cluster(shared(f"public/aws-karpenter-provider-aws/examples/v1/{name}.yaml"))
    claim = only(run(cluster, [pod()], {"catalogue": AWS}))
    assert (len(claim["instanceTypes"]), w.launch_of(claim)[:2]) == (5, ("c5.2xlarge", kind))
    big = [k.pod("big", requests={"memory": "40Gi"})]
    assert run(cluster, big, {"catalogue": AWS})["outcome"] == ("failed" if lowered else "provisioned")
    assert [each["found"] for each in only(run(cluster, big, {"catalogue": AWS} | BEST))["lowered"]] == lowered
    assert "LabelNotInCatalogue" in k.codes(run(cluster, [pod()], {"catalogue": w.CATALOGUE})["notes"])
