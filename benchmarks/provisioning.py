"""The figures of the provisioning stage, and short ways to write its inputs."""

import itertools
import json
import random
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import allocator
from allocator.cluster.changes import apply_changes
from allocator.devices.context import RunContext
from allocator.explain.new_nodes import provisioning_result
from allocator.pipeline.options import read_options
from allocator.pipeline.whatif import WhatIf
from allocator.report.records import to_json
from benchmarks import objects as k
from benchmarks.engine import Table, ms
from benchmarks.timing import REPEATS, seconds

FAMILY, ZONE = "karpenter.kwok.sh/instance-family", "topology.kubernetes.io/zone"
TYPES, PODS = 800, 100
_GPUS = {"t4": 16, "l4": 24, "a10": 24, "l40s": 48, "a100": 40, "a100x": 80, "h100": 80, "h200": 141}
_serial = itertools.count()


def requirement(key: str, operator: str, *values: str, **fields: Any) -> k.Object:
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {}), **fields}


def node_pool(name: str, *requirements: k.Object, taints: Sequence[k.Object] = (), **spec: Any) -> k.Object:
    claim = {
        "requirements": list(requirements),
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
    } | ({"taints": list(taints)} if taints else {})
    body = {"template": {"spec": claim}, **spec}
    return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": body}


def instance_type(name: str, cpu: int, gib: int, *offerings: tuple[str, str, float | None], **fields: Any) -> k.Object:
    """Each offering is a capacity type, a zone and a price."""
    return {
        "name": name,
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": str(cpu), "memory": f"{gib}Gi"},
        "offerings": [{"capacityType": kind, "zone": zone, "price": price} for kind, zone, price in offerings],
        **fields,
    }


def gpus(count: int, gib: int, model: str = "h100") -> k.Object:
    """An instance type's `dynamicResources`."""
    attributes = {"model": {"string": model}, "index": {"int": "{i}"}}
    device = {
        "name": "gpu-{i}",
        "repeat": count,
        "attributes": attributes,
        "capacity": k.amounts({"memory": f"{gib}Gi"}),
    }
    return {"resourceSliceTemplates": [{"driver": k.GPU, "pool": "gpus", "devices": [device]}]}


def run(
    cluster: allocator.Cluster, workload: Any, settings: Mapping[str, Any], key: Any = None, **control: Any
) -> dict[str, Any]:
    """What Karpenter would launch for a what-if's workloads, or for the one with this key."""
    context = RunContext(allocator.Control(**control))
    whatif = WhatIf(context, apply_changes(cluster, ()), workload, None, read_options(settings=settings))
    if whatif.manifests.errors:
        raise allocator.InputError(whatif.manifests.errors)
    return dict(to_json(provisioning_result(context, whatif.run().launch, key)))


def catalogue() -> list[k.Object]:
    """A hundred families in eight sizes and four zones. Every fourth has GPUs, in 32 arrangements."""
    types = []
    for family, size in itertools.product(range(TYPES // 8), range(8)):
        cpu, ratio, fields = 2 << size, 2 << family % 3, {}
        price = cpu * (0.02 + ratio * 0.004 + family * 0.0001)
        if family % 4 == 0:
            (model, gib), count = list(_GPUS.items())[family // 4 % 8], 1 << size // 2
            fields, price = {"dynamicResources": gpus(count, gib, model)}, price + count * gib * 0.03
        prices = (("on-demand", round(price, 4)), ("spot", round(price * 0.4, 4)))
        offerings = [(kind, zone, each) for zone in "abcd" for kind, each in prices]
        types.append(instance_type(f"f{family}.{cpu}xlarge", cpu, cpu * ratio, *offerings, **fields))
    return types


def pods(claims: bool) -> list[k.Object]:
    """No two are alike: in what they request, and in the selectors of their claims."""
    chance, found = random.Random(1), []
    for index in range(PODS):
        least = f'device.capacity["{k.GPU}"].memory.compareTo(quantity("{8000 + index * 600}Mi")) >= 0'
        own = [k.template(f"gpus-{index}", k.request("gpu", k.GPU, chance.choice((1, 1, 2, 4)), least))] * claims
        requests = {"cpu": f"{500 + index * 130}m", "memory": f"{chance.randint(1, 48)}Gi"}
        selector = {ZONE: chance.choice("abcd")} if index % 2 else {}
        found += [*own, k.pod(f"pod-{index}", *own, requests=requests, nodeSelector=selector)]
    return found


def _provision(
    cluster: allocator.Cluster, workload: list[k.Object], text: str, explain: bool, found: list[int]
) -> None:
    # Trailing blanks make the text new, so that the catalogue is read every time.
    settings = {"catalogue": text + " " * next(_serial), "dra": "simulate"}
    report = allocator.simulate(cluster, workload, settings=settings, explain=explain).to_dict()
    if report["verdict"] != "provisionable":
        raise RuntimeError(report["workloads"][0]["summary"])
    found.append(report["provisioning"]["nodeClaimCount"])


def table() -> Table:
    yield f"{TYPES} instance types, reading them included", "NodeClaims", "Verdict", "Explained"
    pool = node_pool("default", requirement(FAMILY, "Exists", minValues=3))
    nodes = [k.node(f"small-{number}", room={"cpu": "250m", "memory": "1Gi", "pods": "110"}) for number in range(10)]
    cluster, text = allocator.load_cluster([k.device_class(k.GPU), pool, *nodes]), json.dumps(catalogue())
    one = k.template("one", k.request("gpu"))
    cases = {
        f"{PODS} distinct pods": pods(claims=False),
        f"{PODS} distinct pods with claims": pods(claims=True),
        "5,000 replicas with claims": [one, k.deployment("job", 5000, one, requests={"cpu": "4"})],
    }
    for name, workload in cases.items():
        found: list[int] = []
        calls = (partial(_provision, cluster, workload, text, explain, found) for explain in (False, True))
        times = [ms(min(seconds(call) for _ in range(REPEATS))) for call in calls]
        yield name, found[0], *times
