"""Kueue's objects, and a short way to put workloads through the stage."""

from allocator import Control
from allocator.devices.context import RunContext
from allocator.kube import load_manifests
from allocator.kueue import faults
from allocator.pipeline.options import read_options
from allocator.pipeline.stages.kueue import KueueStage
from allocator.report.records import to_json
from allocator.scheduler.workloads import from_workload
from tests.engine import builders as k
from tests.engine.builders import GPU

API = "kueue.x-k8s.io/v1beta2"
LABEL = "kueue.x-k8s.io/queue-name"
MIG = "mig.example.com"
EVERY = {"cel": {"expression": "true"}}
COUNTED = {"name": "gpu", "deviceClassNames": [GPU, "gpu-large.example.com"]}
METERED = {
    "name": "gpu-memory",
    "deviceClassNames": [MIG],
    "sources": [{"counter": {"name": "memory", "driver": GPU, "deviceSelector": EVERY}}],
}
H100 = k.where("model", '== "H100"')


def kueue(kind, name, api=API, **body):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **body}


def flavor(name="f1", **spec):
    return kueue("ResourceFlavor", name, spec=spec)


def group(flavors, **limits):
    """`flavors` maps each flavor to its nominal quotas."""
    listed = [
        {"name": name, "resources": [{"name": each, "nominalQuota": size, **limits} for each, size in quotas.items()]}
        for name, quotas in flavors.items()
    ]
    return {"coveredResources": list(next(iter(flavors.values()))), "flavors": listed}


def usage(flavors):
    return [
        {"name": name, "resources": [{"name": each, "total": str(size)} for each, size in amounts.items()]}
        for name, amounts in flavors.items()
    ]


def queue(name="a", nominal=8, uses=0, cohort=None, limits=None, groups=None, status=None, **spec):
    groups = groups or [group({"f1": {"gpu": nominal}}, **limits or {})]
    spec = {"namespaceSelector": {}, "resourceGroups": groups, **({"cohortName": cohort} if cohort else {}), **spec}
    reserved = {"flavorsReservation": usage({"f1": {"gpu": uses}})}
    return kueue("ClusterQueue", name, spec=spec, status=reserved if status is None else status)


def cohort(name, parent=None, nominal=None):
    groups = {} if nominal is None else {"resourceGroups": [group({"f1": {"gpu": nominal}})]}
    return kueue("Cohort", name, spec={**({"parentName": parent} if parent else {}), **groups})


def local(name="team", points_to="a", **spec):
    return k.kube("LocalQueue", name, API, spec={"clusterQueue": points_to, **spec})


def configuration(*mappings, **fields):
    head = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    return head | {"resources": {"deviceClassMappings": list(mappings)}} | fields


def gpus(count=1, *selectors, name="gpus", **fields):
    return k.template(name, k.request("gpu", GPU, count, *selectors, **fields))


def labelled(workload, name="team"):
    metadata = workload["metadata"]
    return workload | {"metadata": metadata | {"labels": metadata.get("labels", {}) | {LABEL: name}}}


def job(pods, *sources, name="train", to="team", job=None, **spec):
    template = {"spec": k.pod_spec(*sources, restartPolicy="Never", **spec)}
    made = k.kube("Job", name, "batch/v1", spec={"parallelism": pods, "template": template, **(job or {})})
    return labelled(made, to) if to else made


def workload(name, *sets, status=None, owner=None, **spec):
    """Each set is a count and a template."""
    pod_sets = [
        {"name": f"set-{i}", "count": count, "template": {"spec": k.pod_spec(source)}}
        for i, (count, source) in enumerate(sets)
    ]
    owners = (
        {"ownerReferences": [{"apiVersion": "v1", "kind": owner[0], "name": owner[1], "uid": "1"}]} if owner else {}
    )
    made = k.kube("Workload", name, API, owners, spec={"queueName": "team", "podSets": pod_sets, **spec})
    return made | ({"status": status} if status else {})


def shape(pods, each, *selectors, **spec):
    """A Job of so many pods with so many GPUs each, and its template."""
    template = gpus(each, *selectors)
    return [template, job(pods, template, **spec)]


def load(*objects):
    """A cluster with four GPUs, flavor f1, and LocalQueue ml/team for ClusterQueue a."""
    return k.load([*k.gpu_node("node-1"), flavor(), local(), *objects])


def stage(cluster, settings=None):
    return KueueStage(RunContext(Control()), cluster, read_options(settings=settings))


def workloads_of(cluster, manifests):
    read = load_manifests(list(manifests), cluster.profile, cluster.namespaces)
    assert not read.errors
    assert not [fault for each in read.objects.others for fault in faults(each)]
    found = [from_workload(each, cluster) for each in read.workloads]
    return KueueStage.own_workloads(cluster, read.objects) or found


def stage_results(objects, manifests, **settings):
    cluster = load(*objects, *(each for each in manifests if each["kind"] == "ResourceClaimTemplate"))
    kueue_stage = stage(cluster, {"deviceClassMappings": [COUNTED]} | settings)
    return [kueue_stage.admit(each, cluster.state) for each in workloads_of(cluster, manifests)]


def stage_result(objects, manifests, **settings):
    (only,) = stage_results(objects, manifests, **settings)
    return only


def judge(objects, manifests, **settings):
    return to_json(stage_result(objects, manifests, **settings).report)


def outcome(result):
    return result["verdict"], *k.codes(result["findings"])


def line(result, resource="gpu", pod_set=0):
    return next(each for each in result["podSets"][pod_set]["resources"] if each["name"] == resource)


def charges(result):
    return {each["name"]: each["text"]["charge"] for each in result["podSets"][0]["resources"]}


def partitions(host="node-2", **pool):
    sizes = {"small-0": "5Gi", "small-1": "5Gi", "large": "20Gi"}
    devices = [k.device(name, k.consuming("card", {"memory": size}), size=size) for name, size in sizes.items()]
    slices = k.pool(host, GPU, devices, {"card": {"memory": "40Gi"}}, **pool)
    return [k.node(host), *slices, k.device_class(MIG, f'"size" in device.attributes["{GPU}"]')]
