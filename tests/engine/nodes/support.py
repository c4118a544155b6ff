"""Builders for placement rules, and the scheduler's two kinds of answer."""

from tests.engine.builders import answer, pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOSTNAME = "kubernetes.io/hostname"
ALPHA_GATES = ("DRADeviceBindingConditions", "DRADeviceTaints", "DRAExtendedResource", "DRAPartitionableDevices")
ON_1_34 = {"kubernetes": "1.34.3", "gates": dict.fromkeys(ALPHA_GATES, True)}


def feasible(objects, *workload, **options):
    return answer(objects, *workload, explain=False, **options)["feasibleNodes"]


def message(objects, *workload, **options):
    """The scheduler's message, without its count of nodes."""
    return answer(objects, *workload, **options)["schedulerMessage"].removesuffix(".").partition(": ")[2]


def hosts_of(workload):
    return [each["node"] for each in workload["placements"]]


def container(name, limits=None, **fields):
    return {"name": name, "image": "example/app", "resources": {"limits": limits or {}}, **fields}


def sidecar(name, limits=None, **fields):
    return container(name, limits, restartPolicy="Always", **fields)


def resident(name, host, labels=None, metadata=None, phase="Running", **spec):
    written = pod(name, labels=labels, nodeName=host, **spec)
    return written | {"metadata": written["metadata"] | (metadata or {}), "status": {"phase": phase}}


def requirement(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def named(*names, operator="In"):
    return {"matchFields": [requirement("metadata.name", operator, name) for name in names]}


def node_affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def term(app, key=HOSTNAME, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}
