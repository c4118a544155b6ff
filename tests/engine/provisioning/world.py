"""The catalogue of the worked cases, and short ways to ask what would be launched."""

import json

from benchmarks.provisioning import FAMILY, ZONE, gpus, instance_type, node_pool, requirement, run
from tests.engine import builders as k

OD = "on-demand"
BOUND = {
    "attribute": k.ROOT,
    "devices": [{"driver": k.GPU, "pool": "gpus", "device": name} for name in ("gpu-0", "gpu-1")],
}
CATALOGUE = [
    instance_type("c.small", 2, 4, (OD, "a", 0.1), (OD, "b", 0.1), ("spot", "a", 0.03)),
    instance_type("c.large", 8, 16, (OD, "a", 0.4), (OD, "b", 0.4), ("spot", "b", 0.12)),
    instance_type("m.large", 8, 32, (OD, "a", 0.5), (OD, "b", 0.5)),
    instance_type("g.xlarge", 16, 64, (OD, "a", 1.5), dynamicResources=gpus(1, 24, "a10")),
    instance_type("p.4xlarge", 32, 256, (OD, "b", 12), dynamicResources=gpus(4, 80) | {"attributeBindings": [BOUND]}),
]
ALL = [each["name"] for each in CATALOGUE]
BIG = ALL[3:]
POOL = node_pool("default")
MV3 = requirement(FAMILY, "Exists", minValues=3)
BEST = {"minValuesPolicy": "BestEffort"}


def launched(objects, *workload, kubernetes=None, key=None, **settings):
    return run(k.load(objects, kubernetes), list(workload), {"catalogue": CATALOGUE, "dra": "simulate"} | settings, key)


def ask(objects, *workload, **settings):
    """The result, which must be plain JSON."""
    result = launched(objects, *(workload or [pod()]), **settings)
    assert json.loads(json.dumps(result)) == result
    return result


def pod(name="app", *sources, cpu=1, **spec):
    return k.pod(name, *sources, requests={"cpu": str(cpu)}, **spec)


def replicas(count, *sources, cpu=1, name="app", **spec):
    return k.deployment(name, count, *sources, requests={"cpu": str(cpu)}, **spec)


def claiming(count=1, *selectors, pods=1, constraints=(), driver=k.GPU, **spec):
    template = k.template("devices", k.request("gpu", driver, count, *selectors), constraints=constraints)
    return template, replicas(pods, template, **spec)


def in_zone(zone):
    return {"nodeSelector": {ZONE: zone}}


def requiring(*requirements):
    """A term for each requirement."""
    terms = {"nodeSelectorTerms": [{"matchExpressions": [each]} for each in requirements]}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}


def preferring(*weighted):
    terms = [{"weight": weight, "preference": {"matchExpressions": [each]}} for weight, each in weighted]
    return {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}


def daemon_set(name, *sources, cpu=1, **spec):
    body = {"template": {"spec": k.pod_spec(*sources, requests={"cpu": str(cpu)}, **spec)}}
    return k.kube("DaemonSet", name, "apps/v1", spec=body)


def full_node(name, cpu, pool="default"):
    return k.node(name, {"karpenter.sh/nodepool": pool}, {"cpu": str(cpu)}, unschedulable=True)


def only(result):
    assert (result["outcome"], result["nodeClaimCount"]) == ("provisioned", 1), result["summary"]
    return result["nodeClaims"][0]


def launch_of(claim):
    return tuple(claim["launch"][key] for key in ("instanceType", "capacityType", "zone", "price"))


def reason(result, outcome="failed"):
    assert result["outcome"] == outcome, result["summary"]
    ((found,),) = (group["reasons"] for group in result["unplaced"])
    return found


def written(claim, key):
    return next(each for each in claim["manifest"]["spec"]["requirements"] if each["key"] == key)


def relaxed(claim):
    text = claim["manifest"]["metadata"]["annotations"]["karpenter.sh/nodeclaim-min-values-relaxed"]
    assert claim["metricLabels"] == {"reason": "provisioned", "nodepool": claim["pool"], "min_values_relaxed": text}
    assert claim["minValuesRelaxed"] == (text == "true")
    return text


def devices(claim):
    return [[each["device"] for each in found] for found in claim["devices"].values()]
