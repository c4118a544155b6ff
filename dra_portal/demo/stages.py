"""The demo's policies and teams, Kueue's queues, and Karpenter's NodePools. No policy applies to `default`."""

from collections.abc import Iterator, Sequence
from typing import Any

from dra_portal.demo.hardware import GENERAL_POOL, INSTANCE_TYPE, MIG, NVIDIA, PCIE_ROOT
from dra_portal.demo.objects import Object, device, resource, selectors

TEAMS = {"demo-research": ("research", "notebooks"), "demo-vision": ("vision",)}
_HEAD = "apiVersion: policy.k8s.io/v1alpha1\nkind: SchedulingPolicy\nmetadata:\n  name: {}\nspec:"
_SPECS = {
    ("gpu-cap", None): f"""
  action: deny
  rules:
    namespaceSelector:
      matchExpressions:
        - {{key: kubernetes.io/metadata.name, operator: In, values: [training, serving]}}
    devices:
      classNames: [{NVIDIA}]
      minCount: 9  # no node has more than 8
""",
    ("critical-is-for-serving", None): """
  action: deny
  rules:
    priorityClassNames: [critical]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, serving]}
""",
    ("research-reserved-nodes", "demo-research"): """
  rules:
    podSelector:
      matchLabels: {tier: priority}
  default:
    tolerations:
      - {key: example.com/reserved, operator: Equal, value: research, effect: NoSchedule}
""",
    ("vision-near-its-data", "demo-vision"): """
  default:
    nodeSelector: {topology.kubernetes.io/zone: zone-a}
""",
}
POLICIES = [(_HEAD.format(name) + spec, team) for (name, team), spec in _SPECS.items()]
"""The text of each, and the team that owns it."""
PROFILE = "0.15"
CONFIGURATION = f"""\
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
featureGates:
  DynamicResourceAllocation: true
resources:
  deviceClassMappings:
  - name: gpu
    deviceClassNames: [{NVIDIA}]
  - name: gpu-partition
    deviceClassNames: [{MIG}]
"""
_FLAVORS = {"a100": "a100-8x", "h100": "h100-8x", "mig": "a100-2x"}
_QUEUE = "gpus"
# Processors, memory in GiB, and the hourly price on demand.
_GENERAL = {
    "cpu-16": (16, 62, 0.68),
    "cpu-32": (32, 125, 1.36),
    "cpu-64": (64, 250, 2.72),
    "highmem-32": (32, 250, 2.02),
    "highmem-64": (64, 500, 4.03),
}
_BURST = {"l40s-1x": (8, 62, 2.24), "l40s-4x": (48, 375, 10.49), "l40s-8x": (192, 1500, 30.13)}


def _quota(flavor: str, devices: int, **limits: int) -> Object:
    """Each device comes with its share of a node's processors and memory."""
    shares = {"gpu-partition" if flavor == "mig" else "gpu": (1, ""), "cpu": (12, ""), "memory": (128, "Gi")}
    figures = {"nominalQuota": devices, **limits}
    resources = [
        {"name": name} | {key: f"{count * share}{unit}" for key, count in figures.items()}
        for name, (share, unit) in shares.items()
    ]
    return {"name": flavor, "resources": resources}


def _use(namespace: str, quota: Object, running: Sequence[Object]) -> Object:
    """What the namespace's pods hold on the flavor's nodes, which are named after it."""
    own = [each for each in running if each["metadata"]["namespace"] == namespace]
    pods = [each for each in own if each["spec"].get("nodeName", "").startswith(f"{quota['name']}-")]
    names = {pod["spec"]["resourceClaims"][0]["resourceClaimName"] for pod in pods}
    held = [each["status"]["allocation"]["devices"]["results"] for each in own if each["metadata"]["name"] in names]
    cpu = sum(int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]) for pod in pods)
    totals = zip(quota["resources"], (sum(map(len, held)), cpu, f"{16 * len(pods)}Gi"), strict=True)
    return {"name": quota["name"], "resources": [{"name": each["name"], "total": str(total)} for each, total in totals]}


def _queue(namespace: str, running: Sequence[Object], *quotas: Object, **spec: Any) -> Iterator[Object]:
    group = {"coveredResources": [each["name"] for each in quotas[0]["resources"]], "flavors": list(quotas)}
    spec |= {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "resourceGroups": [group],
    }
    status = {"flavorsReservation": [_use(namespace, each, running) for each in quotas]}
    yield resource("ClusterQueue", namespace, spec) | {"status": status}
    yield resource("LocalQueue", _QUEUE, {"clusterQueue": namespace}, namespace=namespace)


def _template(namespace: str, name: str, request: Object | None = None, **devices: Any) -> Object:
    requests = [{"name": "gpus"} | (request or _exactly())]
    spec = {"spec": {"devices": {"requests": requests, **devices}}}
    return resource("ResourceClaimTemplate", name, spec, namespace=namespace)


def _exactly(**fields: Any) -> Object:
    return {"exactly": {"deviceClassName": NVIDIA, **fields}}


def _pod_spec(namespace: str, **claim: str) -> Object:
    resources = {"requests": {"cpu": "4", "memory": "16Gi"}, "claims": [{"name": "devices"}]}
    container = {"name": "main", "image": f"example.com/{namespace}:1", "resources": resources}
    return {"containers": [container], "resourceClaims": [{"name": "devices", **claim}], "restartPolicy": "Never"}


def _workload(namespace: str, name: str, pod: Object, count: int = 1, **metadata: Any) -> Object:
    spec = {"queueName": _QUEUE, "podSets": [{"name": "main", "count": count, "template": {"spec": pod}}]}
    return resource("Workload", name, spec, namespace=namespace, **metadata)


def _job(namespace: str, name: str, request: Object | None = None, count: int = 1, **devices: Any) -> Iterator[Object]:
    """A suspended Job has no pods, so its Workload is all that shows of it."""
    yield _template(namespace, name, request, **devices)
    yield _workload(namespace, f"job-{name}", _pod_spec(namespace, resourceClaimTemplateName=name), count)


def _refused() -> Iterator[Object]:
    ampere = selectors(f"device.attributes['{NVIDIA}'].architecture == 'Ampere'")
    sharing = {"apiVersion": "resource.nvidia.com/v1beta1", "kind": "GpuConfig", "sharing": {"strategy": "TimeSlicing"}}
    options = [{"name": key, "deviceClassName": NVIDIA, "count": count} for key, count in (("two", 2), ("one", 1))]
    yield from _job("research", "all-gpus", _exactly(allocationMode="All"))
    yield from _job("research", "ampere-only", _exactly(selectors=ampere))
    yield from _job("research", "same-root", _exactly(count=2), constraints=[{"matchAttribute": PCIE_ROOT}])
    yield from _job("research", "time-sliced", config=[{"opaque": {"driver": NVIDIA, "parameters": sharing}}])
    yield from _job("research", "two-or-one", {"firstAvailable": options})
    yield from _job("research", "gpu-monitor", _exactly(adminAccess=True))
    yield _workload("vision", "job-shared-claim", _pod_spec("vision", resourceClaimName="labeller-devices"))


def _waiting() -> Iterator[Object]:
    yield from _job("training", "distil", _exactly(count=2), count=8)
    # A pod is held back by a gate, so both it and its Workload are in the snapshot.
    spec = _pod_spec("notebooks", resourceClaimTemplateName="partition")
    gates = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}
    pod = resource("Pod", "scratch", spec | gates, namespace="notebooks", labels={"kueue.x-k8s.io/queue-name": _QUEUE})
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "scratch", "uid": pod["metadata"]["uid"]}
    yield _template("notebooks", "partition", {"exactly": {"deviceClassName": MIG}})
    yield pod | {"status": {"phase": "Pending"}}
    yield _workload("notebooks", "pod-scratch", spec, ownerReferences=[owner])


def _batch_queue() -> Iterator[Object]:
    """A queue with a topology, in which an urgent job preempts one that still waits for an admission check."""
    zone = "topology.kubernetes.io/zone"
    yield resource("Topology", "zones", {"levels": [{"nodeLabel": zone}, {"nodeLabel": "kubernetes.io/hostname"}]})
    flavor = {"nodeLabels": {INSTANCE_TYPE: _FLAVORS["a100"]}, "topologyName": "zones"}
    yield resource("ResourceFlavor", "a100-by-zone", flavor)
    usage = {"gpu": "2", "cpu": "8", "memory": "32Gi"}
    reserved = [
        {"name": "a100-by-zone", "resources": [{"name": name, "total": total} for name, total in usage.items()]}
    ]
    spec = {
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": list(usage), "flavors": [_quota("a100-by-zone", 2)]}],
        "preemption": {"withinClusterQueue": "LowerPriority"},
    }
    yield resource("ClusterQueue", "batch", spec) | {"status": {"flavorsReservation": reserved}}
    yield resource("LocalQueue", "batch", {"clusterQueue": "batch"}, namespace="vision")
    yield _template("vision", "batch-gpu")
    pod = _pod_spec("vision", resourceClaimTemplateName="batch-gpu")
    pod_set = {"name": "main", "count": 2, "template": {"spec": pod}, "topologyRequest": {"required": zone}}
    assignment = {"name": "main", "count": 2, "flavors": dict.fromkeys(usage, "a100-by-zone"), "resourceUsage": usage}
    status = {
        "admission": {"clusterQueue": "batch", "podSetAssignments": [assignment]},
        "conditions": [{"type": "QuotaReserved", "status": "True", "reason": "QuotaReserved"}],
        "admissionChecks": [{"name": "dataset-staged", "state": "Pending", "message": "Copying the data set"}],
    }
    job = {"queueName": "batch", "podSets": [pod_set]}
    yield resource("Workload", "job-relabel", job | {"priority": 0}, namespace="vision") | {"status": status}
    yield resource("Workload", "job-hotfix", job | {"priority": 1000}, namespace="vision")


def queues(age: int, running: Sequence[Object]) -> Iterator[Object]:
    for name, instance in _FLAVORS.items():
        yield resource("ResourceFlavor", name, {"nodeLabels": {INSTANCE_TYPE: instance}})
    yield from _queue("training", running, _quota("a100", 56, borrowingLimit=24), cohortName="a100-fleet")
    yield from _queue("vision", running, _quota("a100", 16), cohortName="a100-fleet")
    yield from _queue("research", running, _quota("a100", 16, lendingLimit=8), cohortName="a100-fleet")
    yield from _queue("serving", running, _quota("h100", 4), _quota("a100", 8))
    yield from _queue("notebooks", running, _quota("mig", 8), stopPolicy="None" if age else "Hold")
    if not age:
        yield from _refused()
        yield from _waiting()
        yield from _batch_queue()


def _pool(name: str, types: Object, rule: Object, **spec: Any) -> Object:
    requirements = [{"key": INSTANCE_TYPE, "operator": "In", "values": list(types), **rule}]
    node_class = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
    return resource(
        "NodePool", name, {"template": {"spec": {"nodeClassRef": node_class, "requirements": requirements, **spec}}}
    )


def node_pools() -> Iterator[Object]:
    yield _pool(GENERAL_POOL, _GENERAL, {"minValues": 3})
    yield _pool("gpu-burst", _BURST, {}, taints=[{"key": "example.com/burst", "effect": "NoSchedule"}])


def _type(name: str, cpu: int, memory: int, price: float) -> Object:
    offerings = [
        {"capacityType": kind, "zone": zone, "price": round(price * share, 2)}
        for kind, zone, share in (("on-demand", "zone-a", 1), ("on-demand", "zone-c", 1), ("spot", "zone-c", 0.4))
    ]
    return {
        "name": name,
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": str(cpu), "memory": f"{memory}Gi"},
        "offerings": offerings,
    }


def _gpus(name: str) -> Object:
    attributes = {"type": "gpu", "productName": "NVIDIA L40S", "brand": "Nvidia", "architecture": "Ada Lovelace"}
    gpus = device("gpu-{i}", attributes, {"memory": "46068Mi"}, repeat=int(name[-2]))
    return {"dynamicResources": {"resourceSliceTemplates": [{"driver": NVIDIA, "devices": [gpus]}]}}


def catalogue() -> list[Object]:
    """The fleet's other types are learned from its nodes, without prices."""
    general = [_type(name, *figures) for name, figures in _GENERAL.items()]
    return general + [_type(name, *figures) | _gpus(name) for name, figures in _BURST.items()]
