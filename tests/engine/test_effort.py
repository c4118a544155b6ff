"""Speed, guarded by counting work instead of time; and what happens when the budget ends."""

import subprocess
import sys
from collections import Counter

import pytest

import allocator
from allocator import cel, diagnosis
from allocator.devices.allocated import AllocatedState
from allocator.devices.budget import Budget
from allocator.devices.node_search import NodeSearch
from allocator.nodes import affinity
from allocator.nodes.filters import PodFilters
from allocator.scheduler.cycle import SchedulingCycle
from benchmarks import cases
from tests import needs
from tests.engine import builders as k
from tests.engine.builders import GPU


@pytest.fixture
def work(monkeypatch):
    """Counts search steps, CEL evaluations, kinds of node, nodes judged and explanations."""
    counts = Counter()

    def count(owner, name, label):
        original = getattr(owner, name)

        def counting(*args, **kwargs):
            counts[label] += args[1] if label == "steps" and args[1:] else 1
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, counting)

    count(Budget, "spend", "steps")
    count(cel.Program, "evaluate", "cel")
    count(NodeSearch, "__init__", "kinds")
    count(SchedulingCycle, "filter_node", "nodes")
    count(diagnosis, "explain_result", "explanations")
    return counts


def run(case, workload=None, **options):
    cluster = allocator.load_cluster(case.cluster, feature_gates=case.gates)
    return allocator.simulate(cluster, workload or case.workload, **{"explain": False} | options).to_dict()[
        "workloads"
    ][0]


@pytest.mark.parametrize("scale", [-2, 0, 2])
@pytest.mark.parametrize("name", [name for name in cases.hard() if name != "consecutive"])
def test_hard_cases_take_few_steps_at_any_size_and_in_any_order(name, scale, work):
    case = cases.hard(scale)[name]
    for _ in ("as written", "reversed"):
        work.clear()
        assert run(case)["verdict"] == ("schedulable" if case.fits else "unschedulable")
        assert work["steps"] < 5_000
        case.workload[0]["spec"]["devices"]["requests"].reverse()


@pytest.mark.parametrize("mix", [cases.mig_mix, cases.pair_mix])
def test_nearly_full_packings_are_decided(mix):
    verdicts = Counter(run(mix(seed), control=allocator.Control(steps=300_000))["verdict"] for seed in range(25))
    assert verdicts.keys() == {"schedulable", "unschedulable"}


@pytest.mark.parametrize("name", cases.FLEETS)
def test_a_fleet_is_solved_by_kind_of_node_not_by_node(name, work):
    run(cases.fleet(name, 400))
    assert work["kinds"] <= 2
    assert work["cel"] <= 12
    assert work["steps"] < 15_000


def test_an_expression_runs_once_for_each_distinct_tuple_of_values(work):
    devices = [k.device(f"gpu-{i}", serial=i, side=i % 2) for i in range(12)]
    rule = k.match(f'devices.map(d, d.attributes["{GPU}"].side).sum() > 3', kind="matchExpression")
    claim = k.claim("three", k.request("gpus", GPU, 3), constraints=[rule])
    assert (
        k.answer([k.node("node-1"), *k.pool("node-1", GPU, devices)], claim, explain=False)["verdict"]
        == "unschedulable"
    )
    assert work["cel"] == 1 + 2**3


def test_after_a_placement_only_its_node_is_looked_at_again(work):
    one = k.template("one", k.request("gpu"))
    answer = run(cases.fleet("simple", 200), [one, k.deployment("job", 300, one)])
    assert answer["replicas"]["placed"] == 300
    assert work["nodes"] <= 200 + 300


@pytest.mark.parametrize("first", [0, 1], ids=["devices in use", "class missing"])
def test_pods_from_one_template_are_explained_once(first, work):
    objects = cases.fleet("full", 20).cluster[first:] + cases.pending(pods=60, templates=3)
    report = allocator.diagnose(allocator.load_cluster(objects)).to_dict()
    assert (len(report["workloads"]), work["explanations"]) == (60, 3)


def test_a_report_stays_small_on_a_big_cluster():
    answer = run(cases.fleet("full", 400), explain=True)
    assert sum(group["count"] for group in answer["nodeGroups"]) == 400
    assert len(str(answer)) < 12_000


@pytest.mark.parametrize("control", [allocator.Control(steps=2_000), allocator.Control(seconds=0)])
def test_running_out_is_unknown_never_unschedulable(control):
    answer = run(cases.hard()["consecutive"], explain=True, control=control)
    assert (answer["verdict"], answer["cause"]["code"], answer["waitingHelps"]) == ("unknown", "SearchIncomplete", None)
    assert answer["schedulerMessage"] is None


def test_an_undecided_node_does_not_hide_one_that_fits():
    case = cases.hard()["consecutive"]
    answer = k.answer(case.cluster + k.gpu_node("node-1"), *case.workload, control=allocator.Control(steps=2_000))
    assert (answer["verdict"], answer["feasibleNodes"]) == ("schedulable", ["node-1"])
    assert "SearchIncomplete" in k.codes(answer["caveats"])


def test_fixes_found_before_the_budget_ends_are_kept(monkeypatch):
    monkeypatch.setattr("allocator.pipeline.rerun._MOST_RERUNS", 1)
    answer = run(cases.fleet("full", 5), explain=True)
    assert ([fix["kind"] for fix in answer["fixes"]], answer["fixesComplete"]) == (["release"], False)
    assert "reached its limit" in allocator.render_workload(answer)


def test_a_search_can_be_cancelled_halfway(work):
    with pytest.raises(allocator.Cancelled):
        run(cases.hard()["consecutive"], control=allocator.Control(cancelled=lambda: work["steps"] > 1_000))
    assert work["steps"] < 2_000


def test_a_pod_is_compared_only_with_the_pods_that_its_rules_can_select(monkeypatch):
    def service(app, node):
        term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "kubernetes.io/hostname"}
        apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        return k.owned([k.pod(f"{app}-{node}", nodeName=f"n{node}", affinity=apart)], name=app)[0]

    def comparisons(apps):
        pods = [service(f"app-{app}", node) for app in range(apps) for node in ((0, 1) if app == 0 else (1, 2))]
        calls, real = [], affinity.term_matches
        with monkeypatch.context() as patch:
            patch.setattr(affinity, "term_matches", lambda *arguments: calls.append(1) or real(*arguments))
            report = k.report(
                [*(k.node(f"n{n}") for n in range(3)), *pods], changes=[{"op": "drainNode", "node": "n0"}]
            )
        assert [each["to"] for each in report["displaced"]] == ["n2"]
        return len(calls)

    assert 0 < comparisons(2) == comparisons(50)


@pytest.mark.parametrize("fits", [True, False])
def test_pods_that_differ_in_a_volume_that_the_dump_leaves_out_are_explained_once_under_their_own_names(fits, work):
    template = k.template("gpus", k.request("gpus", GPU, 1 if fits else 9))
    volumes = [[{"name": "home", "persistentVolumeClaim": {"claimName": f"home-{n}"}}] for n in range(3)]
    pods = k.owned([k.pod(f"db-{n}", template, volumes=volumes[n]) for n in range(3)], "StatefulSet")
    cluster = k.load([*k.gpu_node("node-1"), template, *pods])
    together = allocator.diagnose(cluster).to_dict()["workloads"]
    assert work["explanations"] == 1 and "ml/home-2" in str(together[2]["caveats"])
    assert together == [allocator.diagnose(cluster, pod=f"ml/db-{n}").to_dict()["workloads"][0] for n in range(3)]


def test_a_trial_looks_again_only_at_the_nodes_that_it_changes(monkeypatch):
    """Each of 30 evicted pods is a cycle over all nodes."""
    template = k.template("one", k.request("gpu", GPU))
    pods = [each for n in range(30) for each in k.owned(k.running(f"app-{n}", "n0", GPU, f"gpu-{n}"))]
    counts = Counter()
    for owner, name in ((PodFilters, "_of_the_node"), (PodFilters, "_of_its_pods"), (AllocatedState, "usage")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, real=real, name=name: counts.update([name]) or real(*given))
    nodes = [each for n in range(400) for each in k.gpu_node(f"n{n}", count=4 if n else 30)]
    report = k.report([*nodes, template, *pods], changes=[{"op": "drainNode", "node": "n0"}])
    assert report["displacedCounts"]["outcomes"]["moved"] == 30
    assert len(counts) == 3 and max(counts.values()) < 4 * 400


def test_what_a_cluster_remembers_changes_no_answer(monkeypatch):
    """The same questions with every node judged on its own, on a cluster with spread, affinity and taints."""
    dump = subprocess.check_output([sys.executable, needs.shared("tools/big-cluster"), "40"])
    drain = [{"op": "drainNode", "node": "cpu-00014"}, {"op": "drainNode", "node": "l4-00009"}]

    def answers():
        cluster = allocator.load_cluster(dump)
        return allocator.simulate(cluster, [], changes=drain).to_dict(), allocator.diagnose(cluster).to_dict()

    remembered = answers()
    for module in ("nodes.filters", "devices.solver", "scheduler.cycle"):
        monkeypatch.setattr(f"allocator.{module}.is_few", lambda nodes, of: True)
    assert answers() == remembered and remembered[0]["displacedCounts"]["evicted"] > 20
