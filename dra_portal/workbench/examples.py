"""An example of each feature of DRA, written with a snapshot's own classes, attributes and values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import yaml

import allocator
from dra_portal.workbench.manifests import PCIE_ROOT, Data, Example, claim, pod_spec, request, resource, template
from dra_portal.workbench.stage_examples import stage_examples

_NO_CLASS = {"name": "gpu.example.com", "devices": 0, "attributes": [], "capacities": []}
_TELLING = ("productName", "model", "profile", "architecture", "type")


def examples_for(
    cluster: allocator.Cluster, team_namespaces: Sequence[str] = (), terms: Mapping[str, Any] | None = None
) -> list[dict[str, str]]:
    """Leaves out those that the snapshot's devices give no meaning to, or that its API server would refuse."""
    classes = likeliest_first(allocator.vocabulary(cluster)["classes"]) or [_NO_CLASS]
    found = (*_basics(cluster, classes), *_constraints(cluster, classes), *_sharing(cluster, classes))
    staged = stage_examples(cluster, classes[0]["name"], team_namespaces, terms or {})
    return [
        {"title": title, "note": note, "yaml": yaml.safe_dump_all(objects, sort_keys=False, width=200)}
        for title, note, objects in (*found, *staged)
        if not allocator.validate(cluster, objects)
    ]


def likeliest_first(classes: list[Data]) -> list[Data]:
    """The classes that have devices: GPUs, then by size."""
    found = (each for each in classes if each["devices"])
    return sorted(found, key=lambda each: ("gpu" not in each["name"], -each["devices"]))


def _basics(cluster: allocator.Cluster, classes: list[Data]) -> Iterator[Example]:
    main = classes[0]
    name = main["name"]
    yield "One device", f"A claim for any device of `{name}`.", [claim(request(name))]
    labels = {"app": "example"}
    pods = {"metadata": {"labels": labels}, "spec": pod_spec("resourceClaimTemplateName")}
    spec = {"replicas": 3, "selector": {"matchLabels": dict(labels)}, "template": pods}
    objects = [template(claim(request(name))), resource("apps/v1", "Deployment", spec)]
    yield "Replicas", "A Deployment whose three pods each get a claim from a template.", objects
    terms = sorted(main["attributes"], key=lambda each: each["name"].rpartition("/")[2] not in _TELLING)
    for title, operator, found in (("A selector", "==", terms), ("Enough capacity", ">=", main["capacities"])):
        for term in found[:1]:
            condition = {"attribute": term["name"], "operator": operator, "value": term["values"][0]["value"]}
            form = {
                "kind": "ResourceClaim",
                "name": "example",
                "requests": [{"class": name, "conditions": [condition]}],
            }
            with suppress(allocator.InputError):
                wanted = yaml.safe_load(allocator.build_claim(cluster, form)["yaml"])
                yield title, f"CEL that asks for `{term['name']} {operator} {condition['value']}`.", [wanted]
    yield "A whole node", "Every device of the class on one node.", [claim(request(name, allocationMode="All"))]
    options = [{"name": key, "deviceClassName": name, "count": count} for key, count in (("four", 4), ("one", 1))]
    wanted = claim({"name": "devices", "firstAvailable": options})
    yield "A fallback", f"Four devices, or else one.{_needs(cluster, 'DRAPrioritizedList')}", [wanted]
    wanted = claim(request(name, tolerations=[{"operator": "Exists"}]))
    yield "Tainted devices", f"Tolerates every device taint.{_needs(cluster, 'DRADeviceTaints')}", [wanted]
    for each in [each for each in classes if _term(each, "profile")][:1]:
        yield "Partitions", f"Two devices of `{each['name']}`.", [claim(request(each["name"], count=2))]


def _constraints(cluster: allocator.Cluster, classes: list[Data]) -> Iterator[Example]:
    main = classes[0]
    rooted = [each for each in classes if any(term["name"] == PCIE_ROOT for term in each["attributes"])]
    nics = [each for each in rooted[1:] if _term(each, "ifName") or _term(each, "rdma")]
    if nics:
        wanted = claim(request(rooted[0]["name"]), request(nics[0]["name"], "nic"), matchAttribute=PCIE_ROOT)
        yield "Aligned with a NIC", f"`{rooted[0]['name']}` and `{nics[0]['name']}` on one PCIe root.", [wanted]
    pair = request(main["name"], count=2)
    common = sorted(_universal(main), key=lambda each: each["valueCount"])
    for term in common[:1]:
        yield "Two alike", f"Two devices with the same `{term['name']}`.", [claim(pair, matchAttribute=term["name"])]
    for term in [each for each in common if each["valueCount"] > 1][-1:]:
        note = f"Two devices that differ in `{term['name']}`.{_needs(cluster, 'DRAConsumableCapacity')}"
        yield "Two apart", note, [claim(pair, distinctAttribute=term["name"])]
    numbered = [(one, its) for one in classes for its in _universal(one) if its["type"] == "int"]
    for each, term in [(one, its) for one, its in numbered if its["valueCount"] > 1][:1]:
        values = f"devices.map(d, d{term['cel'].removeprefix('device')})"
        wanted = claim(request(each["name"], count=2), matchExpression=f"{values}.max() - {values}.min() <= 1")
        yield "Neighbours", f"`matchExpression` over `{term['name']}`. No Kubernetes release has it.", [wanted]
    for each, term in [(one, its) for one in classes for its in one["attributes"] if its["list"]][:1]:
        wanted = claim(request(each["name"], count=2), matchAttribute=term["name"])
        yield "A list attribute", f"Two devices whose `{term['name']}` have a value in common.", [wanted]


def _sharing(cluster: allocator.Cluster, classes: list[Data]) -> Iterator[Example]:
    name = classes[0]["name"]
    pods = [resource("v1", "Pod", pod_spec("resourceClaimName"), each) for each in ("first", "second")]
    yield "A shared claim", "Two pods that use the same device.", [claim(request(name)), *pods]
    for each, term in [(one, its) for one in classes for its in one["capacities"] if its["shareable"]][:1]:
        wanted = claim(request(each["name"], capacity={"requests": {term["key"]: "1"}}))
        yield "A share of a device", f"Consumes some `{term['key']}` of `{each['name']}`.", [wanted]
    namespace = {"name": "example-admin", "labels": {"resource.kubernetes.io/admin-access": "true"}}
    wanted = claim(request(name, allocationMode="All", adminAccess=True))
    wanted["metadata"]["namespace"] = namespace["name"]
    objects = [{"apiVersion": "v1", "kind": "Namespace", "metadata": namespace}, wanted]
    yield "Admin access", f"Devices even if they are in use.{_needs(cluster, 'DRAAdminAccess')}", objects


def _needs(cluster: allocator.Cluster, gate: str) -> str:
    return "" if cluster.feature_gates.get(gate) else f" Needs `{gate}`, which is off here."


def _universal(device_class: Data) -> list[Data]:
    """The attributes of which every device of the class has one value."""
    terms = device_class["attributes"]
    return [each for each in terms if each["devices"] == device_class["devices"] and not each["list"]]


def _term(device_class: Data, name: str) -> bool:
    return any(each["name"].endswith(f"/{name}") for each in device_class["attributes"])
