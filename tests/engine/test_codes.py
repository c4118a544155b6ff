"""The registry of codes: each is in the source, in a scenario and in the docs, and the source has no other."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

import allocator
from allocator import codes
from tests.engine import builders as k
from tests.engine import scenarios
from tests.engine.kueue import support as q
from tests.engine.provisioning import world

ROOT = Path(__file__).parents[2]
REGISTERED = {*codes.VERDICTS, *codes.CAUSES, *codes.CAVEATS, *codes.FINDINGS}
GPUS = k.request("gpus")
CLAIM, TEMPLATE, NODE = k.claim("train", GPUS), k.template("train", GPUS), k.gpu_node("node-1")
HELD = k.allocated("train", "node-1", k.GPU, "gpu-0")
NEW_NODES = {"settings": {"catalogue": world.CATALOGUE, "dra": "simulate"}}
QUEUES = [q.flavor(), q.local(), q.queue(), q.configuration(q.COUNTED)]


def what_if(objects, *workload, **options):
    return lambda: k.report(objects, *workload, **options)


def diagnosis(objects, **options):
    return lambda: allocator.diagnose(k.load(objects), **options).to_dict()


def devices(*each, **pool):
    return [k.node("node-1"), *k.pool("node-1", k.GPU, each, **pool)]


def bound_to_node_2():
    """A claim that is allocated on a cordoned node."""
    claim = k.allocated("train", "node-2", k.GPU, "gpu-0")
    selector = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node-2"]}]}
    claim["status"]["allocation"]["nodeSelector"] = {"nodeSelectorTerms": [selector]}
    return [*NODE, *k.gpu_node("node-2", unschedulable=True), claim, k.pod("job", claim)]


def launcher_and_workers():
    """The launcher fits no node that exists, and the worker after it does."""
    roles = {
        role: {"replicas": 1, "template": {"spec": k.pod_spec(requests={"cpu": cpu})}}
        for role, cpu in (("Launcher", "4"), ("Worker", "1"))
    }
    return k.kube("MPIJob", "train", "kubeflow.org/v2beta1", spec={"mpiReplicaSpecs": roles})


def out_of_steps_for_the_workers():
    job = launcher_and_workers()
    never = {"matchExpression": f'devices.map(d, d.attributes["{k.GPU}"].index).sum() == 1000'}
    hard = k.template("hard", k.request("gpus", k.GPU, 4), constraints=[never])
    job["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"] = k.pod_spec(hard)
    objects = [*k.gpu_node("node-1", 16, room={"cpu": "2"}), world.POOL]
    return k.report(objects, hard, job, control=allocator.Control(steps=500), **NEW_NODES)


LIST = k.claim("train", k.request("gpus", k.GPU, 1, k.where("numas", "== 0")))
BY_INDEX = k.claim("train", k.request("gpus", k.GPU, 1, k.where("index", "== 0")))
SLOW_TO_BIND = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
SMALL = [k.node("node-1", room={"cpu": "2"}), world.POOL]
DRAIN = [{"op": "drainNode", "node": "node-1"}]
TAINT = [{"op": "taintDevices", "taint": {"key": "example.com/xid", "effect": "NoSchedule"}}]
DAEMON = k.owned([k.pod("agent", nodeName="node-1")], "DaemonSet", "agent")
TOLERANT = k.template("gpus", k.request("gpu", tolerations=[{"operator": "Exists"}]))
EVERY_GPU = k.template("gpus", k.request("gpu", k.GPU, None, allocationMode="All"))
# The codes that no test of a feature expects.
SCENARIOS = {
    "UnsupportedRequest": diagnosis([*NODE, k.claim("train", k.request("gpus", k.GPU, None, allocationMode="Some"))]),
    "WorkloadInactive": what_if([*NODE, *QUEUES], q.gpus(), q.workload("train", (1, q.gpus()), active=False)),
    "NodeResourcesUnknown": what_if([k.kube("Node", "node-1", "v1")], k.pod("job")),
    "NoPods": what_if(NODE, CLAIM),
    "NoClaims": what_if(NODE, CLAIM),
    "NoClasses": lambda: allocator.simulate(allocator.load_cluster(NODE), [CLAIM]).to_dict(),
    "NoQueues": what_if(NODE, *q.shape(1, 1)),
    "NoBudgets": what_if([*NODE, k.pod("app", nodeName="node-1")], changes=DRAIN),
    "NodeNameSet": what_if(NODE, CLAIM, k.pod("job", CLAIM, nodeName="node-1")),
    "PriorityClassUnknown": what_if(NODE, k.pod("job", priorityClassName="high")),
    "BindingConditions": what_if(devices(k.device("gpu-0", SLOW_TO_BIND)), CLAIM),
    "ClaimNotGenerated": diagnosis([*NODE, TEMPLATE, k.pod("job", TEMPLATE)]),
    "AlreadyAllocated": what_if([*NODE, HELD], {name: part for name, part in HELD.items() if name != "status"}),
    "ClaimReplaced": what_if([*NODE, HELD], k.claim("train", k.request("other", k.GPU, 2))),
    "ClaimMayMove": diagnosis(bound_to_node_2()),
    "LatentSelectorError": what_if(devices(k.device("gpu-0", index=0), k.device("gpu-1")), BY_INDEX),
    "ListComparedToScalar": what_if(devices(k.device("gpu-0", numas=[0, 1])), LIST),
    "StuckAfterQuota": what_if([*k.gpu_node("node-1", 2), *QUEUES, q.queue(uses=7)], *q.shape(1, 4)),
    "ChangeHasNoEffect": what_if(NODE, CLAIM, changes=TAINT, kubernetes="1.34"),
    "LaterPodsFit": what_if(SMALL, launcher_and_workers(), **NEW_NODES),
    "PodsNotTried": out_of_steps_for_the_workers,
    "CatalogueWarning": what_if(
        SMALL, world.pod(cpu=4), settings={"catalogue": [each | {"colour": "red"} for each in world.CATALOGUE]}
    ),
    "BeyondKarpenter": what_if(SMALL, TOLERANT, world.pod("app", TOLERANT), **NEW_NODES),
    "KnownKarpenterDefect": what_if(SMALL, EVERY_GPU, world.pod("app", EVERY_GPU), **NEW_NODES),
    "NotEvaluated": what_if(
        SMALL, world.pod(cpu=4, volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "d"}}]), **NEW_NODES
    ),
    "DaemonSetsUnknown": what_if([*SMALL, *DAEMON], world.pod(cpu=4), **NEW_NODES),
    "NodeClaimsStarting": what_if([*SMALL, k.kube("NodeClaim", "n", "karpenter.sh/v1")], world.pod(cpu=4), **NEW_NODES),
}


@cache
def text_of(folder, *patterns):
    paths = (path for pattern in patterns for path in (ROOT / folder).rglob(pattern))
    return "\n".join(path.read_text() for path in paths if path.name != "codes.py")


@pytest.mark.parametrize("code", SCENARIOS)
def test_a_scenario_gives_its_code(code):
    report = SCENARIOS[code]()
    assert report["errors"] == []
    causes = [each["cause"] for each in report["workloads"] if each["cause"]]
    assert code in [each["code"] for each in (*report["caveats"], *causes)]


@pytest.mark.parametrize(("folder", "pattern", "written"), [("allocator", "*.py", '"{}"'), ("docs", "*.md", "`{}`")])
def test_each_code_is_named(folder, pattern, written):
    assert [code for code in REGISTERED if written.format(code) not in text_of(folder, pattern)] == []


def expected_by(tree):
    """What a test file expects: its assertions, but for those that deny something, and its tables of cases."""
    yield from (ast.unparse(node) for node in tree.body if isinstance(node, ast.Assign))
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) and not re.search(r"\bnot\b|!=", text := ast.unparse(node.test)):
            yield text
        elif isinstance(node, ast.FunctionDef):
            yield from map(ast.unparse, node.decorator_list)
        elif isinstance(node, ast.For):
            yield ast.unparse(node.iter)


def test_each_code_has_a_scenario():
    """The scenario is here, in `scenarios.py`, behind a pinned text, or in a test that expects the code."""
    trees = (ast.parse(path.read_text()) for path in (ROOT / "tests").rglob("test_*.py"))
    texts = [*SCENARIOS, *scenarios.SCENARIOS, *(text for tree in trees for text in expected_by(tree))]
    texts += (path.read_text() for path in (ROOT / "tests").rglob("*.txt") if path.name != "public_names.txt")
    assert REGISTERED - set(re.findall(r"\w+", "\n".join(texts))) == set()


def test_the_source_has_no_other_code():
    registries = {
        "Caveat": codes.CAVEATS,
        "Uncertainty": codes.CAVEATS,
        "Cause": codes.CAUSES,
        "FoundCause": codes.CAUSES,
        "RefusalReason": codes.CAUSES,
        "Occurrence": codes.FINDINGS,
    }
    # The notes of an export or an impact are not part of a report.
    paths = [path for path in (ROOT / "allocator").rglob("*.py") if {"export", "enforcement"}.isdisjoint(path.parts)]
    calls = [node for path in paths for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)]
    made = [
        (call.func.id, call.args[0].value)
        for call in calls
        if getattr(call.func, "id", "") in registries and call.args and isinstance(call.args[0], ast.Constant)
    ]
    assert len(made) > 100
    assert [(kind, code) for kind, code in made if code not in registries[kind]] == []


def test_only_a_profile_compares_versions():
    comparison = re.compile(r"minor *([<>]=?|[=!]=) *[\d.A-Z]|\d *[<>]=? *[\w.]*minor")
    paths = (path for path in (ROOT / "allocator").rglob("*.py") if path.name not in ("releases.py", "profile.py"))
    assert [path.name for path in paths if comparison.search(path.read_text())] == []
