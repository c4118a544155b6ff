"""The cost of SchedulingPolicies: for one pod with its full trace, and for an audit of a whole cluster."""

import json
import random
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import allocator
from allocator.pipeline.options import read_options
from allocator.pipeline.stages.policy import evaluator_for
from benchmarks import objects as k
from benchmarks.engine import Table, ms
from benchmarks.objects import Object

NODES, POLICIES, NAMESPACES, TEAMS, POOLS = 1000, 200, 400, 40, 25
PODS, SHAPES, DISTINCT = 50_000, 5000, 2000
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_COUNTS = (1, 2, 4, 8)


def _in(key: str, *values: str, operator: str = "In") -> Object:
    return {"key": key, "operator": operator, "values": list(values)}


def cluster() -> list[Object]:
    objects = [k.device_class(k.GPU, extendedResourceName="example.com/gpu")]
    for n in range(NODES):
        labels = {"pool": f"pool-{n % POOLS}", "region": f"region-{n % 7}", "rack": f"rack-{n // 20}"}
        taints = [{"key": "dedicated", "value": labels["pool"], "effect": "NoSchedule"}] if n % POOLS < 10 else []
        objects.append(k.node(f"node-{n:04}", labels, taints=taints))
    for n in range(NAMESPACES):
        objects.append(k.kube("Namespace", f"ns-{n}", "v1", {"labels": {"team": f"team-{n % TEAMS}"}}))
        for each in (k.template(f"gpus-{count}", k.request("gpus", count=count)) for count in _COUNTS):
            objects.append(each | {"metadata": each["metadata"] | {"namespace": f"ns-{n}"}})
    return objects + [k.kube("PriorityClass", f"class-{n}", "scheduling.k8s.io/v1", value=n) for n in range(30)]


def _spec(n: int) -> Object:
    """Twenty sorts of policy. Half apply to every namespace, and few match, so that most walks are long."""
    team = {"namespaceSelector": {"matchLabels": {"team": f"team-{n % 37}"}}}
    pool, rare = f"pool-{n % POOLS}", {"podSelector": {"matchLabels": {"app": f"app-{n}"}}}
    image = f"object.spec.containers.exists(c, c.image.startsWith('old-{n}.example.com/'))"
    label = f"'tier' in object.metadata.labels && object.metadata.labels['tier'] == 'tier-{n}'"
    denials: list[Object] = [
        team | {"reachableNodes": [_in("pool", pool)], "priorityClassNames": [f"class-{n % 30}"]},
        rare | {"reachableNodes": [_in("region", f"region-{n % 7}"), _in("rack", f"rack-{n % 50}", operator="NotIn")]},
        {"reachableNodes": {"pool": pool, "rack": f"rack-{n + 50}"}},
        {"condition": image},
        {"condition": label},
        team | {"condition": "claims.exists(c, c.spec.devices.requests.exists(r, r.exactly.count > 4))"},
        team | {"devices": {"classNames": [k.GPU], "minCount": 8}},
        {"devices": {"adminAccess": True, "minCount": 1 + n % 3}},
        {"tolerations": [{"key": "dedicated", "value": pool, "effect": "NoExecute"}]},
        {"nodeSelectors": [{"pool": pool}, {"disk": ""}]},
        {"nodeAffinities": {_REQUIRED: [_in("rack", f"rack-{n % 50}", "rack-0")]}},
        team | {"crossNamespaceAffinity": True, "podAntiAffinities": [{}]},
        {"schedulerNames": [f"scheduler-{n}"]},
    ]
    account = {"kind": "ServiceAccount", "namespace": f"ns-{n}", "name": "ci"}
    others: list[Object] = [
        {"priority": "exception", "action": "allow", "rules": team | {"subjects": [account]}},
        {"priority": "exception", "action": "allow", "rules": team | rare},
        {"priority": "cluster", "rules": team, "required": {"nodeSelectors": {"region": [f"region-{n % 7}"]}}},
        {"rules": team, "default": {"priorityClassName": "class-1", "tolerations": [{"key": "spot", "value": "y"}]}},
        {"allowed": {"tolerations": [{"key": "dedicated"}, {"key": "spot"}], "deviceClassNames": [k.GPU]}},
        {"enforcement": "warn", "action": "deny", "rules": team | {"reachableNodes": {"region": "region-0"}}},
        {"enforcement": "audit", "rules": team, "allowed": {"nodeSelectors": {"pool": [], "region": []}}},
    ]
    return [*({"action": "deny", "rules": rules} for rules in denials), *others][n % 20]


def policies() -> list[Object]:
    head = {"apiVersion": "policy.k8s.io/v1alpha1", "kind": "SchedulingPolicy"}
    return [head | {"metadata": {"name": f"policy-{n:03}"}, "spec": _spec(n)} for n in range(POLICIES)]


def pod(shape: int, serial: int) -> Object:
    """Pods of one shape are the replicas of one controller."""
    pick = random.Random(shape)
    pool, count = f"pool-{pick.randrange(POOLS)}", pick.choice(_COUNTS)
    racks = _in("rack", *(f"rack-{n}" for n in pick.sample(range(50), 3)))
    term = {"topologyKey": "rack", "labelSelector": {"matchLabels": {"app": f"app-{shape}"}}}
    choices: list[Object] = [
        {"nodeSelector": {"pool": pool}},
        {"tolerations": [{"key": "dedicated", "value": pool}, {"key": "spot", "value": f"v{shape}"}]},
        {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [racks]}]}}}},
        {"affinity": {"podAntiAffinity": {_REQUIRED: [term]}}},
        {"priorityClassName": f"class-{pick.randrange(30)}"},
        {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": f"gpus-{count}"}]},
    ]
    spec = k.pod_spec(requests={"cpu": "100m"}, serviceAccountName=f"account-{shape}")
    spec["containers"][0]["image"] = f"example.com/app-{shape}"
    for each in pick.sample(choices, 3):
        spec |= each
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"app-{shape}", "controller": True}
    labels = {"app": f"app-{shape}", "tier": f"tier-{pick.randrange(2000)}"}
    metadata = {"namespace": f"ns-{pick.randrange(NAMESPACES)}", "labels": labels, "ownerReferences": [owner]}
    return k.kube("Pod", f"app-{shape}-{serial}", "v1", metadata, spec=spec)


def running(count: int, shapes: int) -> list[Object]:
    made = [pod(shape, 0) for shape in range(shapes)]
    return [
        each
        | {"metadata": each["metadata"] | {"name": f"pod-{n}"}, "status": {"phase": "Running"}}
        | {"spec": each["spec"] | {"nodeName": f"node-{n % NODES:04}"}}
        for n in range(count)
        for each in [made[n % shapes]]
    ]


def _timed(call: Callable[[], Any], clock: Callable[[], float]) -> tuple[float, Any]:
    start = clock()
    result = call()
    return clock() - start, result


def table(clock: Callable[[], float] = time.perf_counter) -> Table:
    yield f"{POLICIES} policies, {NODES:,} nodes", "Time", "Outcome"
    objects, compiled = cluster(), allocator.compile_policies(policies())
    evaluator = evaluator_for(allocator.load_cluster(objects), read_options(compiled))
    pods = [pod(shape, 0) for shape in range(DISTINCT)]
    took, decisions = _timed(lambda: Counter(evaluator.decide(evaluator.read(p)).result().reason for p in pods), clock)
    walked = f"{decisions['NoMatch']:,} of {DISTINCT:,} distinct pods walk every policy"
    yield "One pod, with its trace", f"{took / DISTINCT * 1e3:.2f} ms", walked
    dump = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects + running(PODS, SHAPES)}).encode()
    loaded = allocator.load_cluster(dump)
    took, audit = _timed(lambda: allocator.policy_impact(loaded, dump, compiled), clock)
    yield f"Auditing {PODS:,} pods of {SHAPES:,} shapes in {NAMESPACES} namespaces", ms(took), audit["summary"]
