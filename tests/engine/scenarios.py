"""One small what-if for each cause, and for the variants of a cause that are worded differently."""

from tests.engine import builders as k
from tests.engine.builders import GPU, NIC, NUMA, ROOT

H100, XID = k.where("model", '== "H100"'), {"key": "example.com/xid", "value": "79", "effect": "NoSchedule"}
WEB = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SCENARIOS = {}


def scenario(name, cluster, *requests, constraints=(), options=None, **pod):
    wanted = k.claim("train", *(requests or [k.request("gpus")]), constraints=constraints)
    SCENARIOS[name] = cluster, [wanted, k.pod("job", wanted, **pod)], options or {}


def host(driver, *devices, **pool):
    return [k.node("node-1"), *k.pool("node-1", driver, devices, **pool)]


def nics(*roots):
    return k.pool("node-1", NIC, [k.device(f"nic-{i}", root=root) for i, root in enumerate(roots)])


def resident(name, node="node-1", **spec):
    return k.pod(name, nodeName=node, **spec)


def share(name, amount):
    return k.running(name, "node-1", NIC, "nic-0", shareID=name, consumedCapacity={"bandwidth": amount})


def bandwidth(amount, name="bandwidth", request="link"):
    return k.request(request, NIC, capacity={"requests": {name: amount}})


ONE = k.gpu_node("node-1")
LINK = host(NIC, k.device("nic-0", k.shareable(bandwidth="100G")))
HALVES = [
    k.device(f"half-{start}", k.consuming("card-0", {f"slice-{start}": 1, f"slice-{start + 1}": 1}), profile="half")
    for start in (0, 2)
]
QUARTERS = [k.device(f"quarter-{s}", k.consuming("card-0", {f"slice-{s}": 1}), profile="quarter") for s in range(4)]
CARD = host(GPU, *QUARTERS, *HALVES, counters={"card-0": {f"slice-{s}": 1 for s in range(4)}})
HALF, QUARTER = k.where("profile", '== "half"'), k.where("profile", '== "quarter"')
PAIR = k.request("gpu"), k.request("nic", NIC)

scenario("SchedulingGated", ONE, schedulingGates=[{"name": "example.com/quota"}])
scenario("ClassNotFound", ONE, k.request("gpus", "gpu.exmaple.com"))
SCENARIOS["ClaimNotFound"] = [*ONE, k.claim("train", k.request("gpus"))], [k.pod("job", k.claim("trian"))], {}
SCENARIOS["TemplateNotFound"] = ONE, [k.pod("job", k.template("one-gpu"))], {}
scenario(
    "SelectorError",
    host(GPU, k.device("gpu-0"), k.device("gpu-1", ecc=True)),
    k.request("gpus", GPU, 1, k.where("ecc", "== true")),
)
scenario("SelectorError, wrong domain", ONE, k.request("gpus", GPU, 1, k.where("pcieRoot", '== "pci-0"')))
scenario("ResultLimit", ONE, k.request("gpus", GPU, 40))
scenario("NoDevices", ONE, k.request("nic", NIC))
scenario("PoolIncomplete", host(GPU, k.device("gpu-0"), resourceSliceCount=2))
scenario(
    "PoolIncomplete, under All", ONE + k.pool("node-1", NIC, [], resourceSliceCount=2), k.request("gpus", GPU, None)
)
scenario("PoolInvalid", host(GPU, k.device("gpu-0"), k.device("gpu-0")))
scenario(
    "SelectorMismatch",
    k.gpu_node("node-1", model="H100 80GB") + k.gpu_node("node-2", 2, "L4"),
    k.request("gpus", GPU, 1, f"{k.where('index', '< 2')} && {H100}"),
)
scenario(
    "SelectorMismatch, on a list",
    host(GPU, k.device("gpu-0", rails=[0, 1])),
    k.request("gpus", GPU, 1, k.where("rails", "== 1")),
)
scenario(
    "SelectorMismatch, no node has both",
    k.gpu_node("node-1", model="L4") + nics("pci-0") + k.gpu_node("node-2"),
    k.request("gpu", GPU, 1, H100),
    PAIR[1],
)
scenario("TooFewDevices", ONE + k.gpu_node("node-2", 2), k.request("gpus", GPU, 5))
scenario(
    "FeatureDisabled",
    host(GPU, k.device("gpu-0", {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]})),
    options={"gates": {"DRADeviceBindingConditions": False}},
)
scenario("DeviceTainted", host(GPU, k.device("gpu-0"), k.device("gpu-1", {"taints": [XID]})), k.request("gpus", GPU, 2))
scenario(
    "DeviceTainted, by a rule",
    [
        *ONE,
        k.kube(
            "DeviceTaintRule",
            "recall",
            "resource.k8s.io/v1beta2",
            spec={"deviceSelector": {"driver": GPU}, "taint": XID},
        ),
    ],
)
scenario(
    "DevicesInUse",
    ONE
    + k.gpu_node("node-2")
    + k.running("a", "node-1", GPU, "gpu-0")
    + k.running("b", "node-1", GPU, "gpu-1")
    + k.running("c", "node-2", GPU, "gpu-0")
    + k.running("d", "node-2", GPU, "gpu-1")
    + k.running("e", "node-2", GPU, "gpu-2"),
    k.request("gpus", GPU, 4),
)
scenario("CapacityExhausted", LINK + share("a", "50G") + share("b", "30G"), bandwidth("40G"))
scenario("CapacityExhausted, misnamed", LINK, bandwidth("40G", f"{NIC}/bandwidth"))
scenario("CapacityExhausted, too small", LINK, bandwidth("200G"))
scenario(
    "CountersExhausted",
    CARD + k.running("a", "node-1", GPU, "quarter-0") + k.running("b", "node-1", GPU, "quarter-3"),
    k.request("mig", GPU, 1, HALF),
)
scenario("CountersExhausted, by each other", CARD, k.request("mig", GPU, 5))
scenario(
    "AttributeMissing",
    ONE + k.pool("node-1", NIC, [k.device("nic-0", pcieRoot="pci-0")]),
    *PAIR,
    constraints=[k.match(ROOT)],
)
scenario("RequestsCompete", ONE + nics("pci-0"), k.request("a", GPU, 3), PAIR[1], k.request("b", GPU, 2))
scenario("RequestsCompete, for counters", CARD, k.request("big", GPU, 1, HALF), k.request("small", GPU, 3, QUARTER))
scenario("RequestsCompete, for capacity", LINK, bandwidth("60G", request="a"), bandwidth("60G", request="b"))
scenario("ConstraintUnsatisfied, never meet", ONE + nics("pci-8", "pci-9"), *PAIR, constraints=[k.match(ROOT)])
scenario(
    "ConstraintUnsatisfied, taken",
    ONE + nics("pci-0", "pci-9") + k.running("a", "node-1", NIC, "nic-0"),
    *PAIR,
    constraints=[k.match(ROOT)],
)
scenario("ConstraintUnsatisfied, too few", ONE, k.request("gpus", GPU, 3), constraints=[k.match(ROOT)])
scenario(
    "ConstraintUnsatisfied, distinct",
    ONE,
    k.request("gpus", GPU, 3),
    constraints=[k.match(ROOT, kind="distinctAttribute")],
)
scenario(
    "ConstraintUnsatisfied, two together",
    host(
        GPU,
        k.device("gpu-0", root="a", numa=0),
        k.device("gpu-1", root="a", numa=1),
        k.device("gpu-2", root="b", numa=1),
    ),
    k.request("gpus", GPU, 2),
    constraints=[k.match(ROOT), k.match(NUMA)],
)
scenario(
    "ConstraintUnsatisfied, expression",
    ONE + k.running("a", "node-1", GPU, "gpu-1"),
    k.request("gpus", GPU, 3),
    constraints=[k.match(f'devices.map(d, d.attributes["{GPU}"].index).sum() == 3', kind="matchExpression")],
)
scenario("ConstraintUnsatisfied, under All", ONE, k.request("gpus", GPU, None), constraints=[k.match(ROOT)])
scenario(
    "NodeUnschedulable",
    k.gpu_node(
        "node-1", unschedulable=True, taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]
    ),
)
scenario("NodeTainted", k.gpu_node("node-1", taints=[{"key": "team", "value": "vision", "effect": "NoSchedule"}]))
scenario(
    "NodeAffinity",
    [*k.gpu_node("node-1", labels={"zone": "a"}), k.node("cpu-1", {"zone": "b"})],
    nodeSelector={"zone": "b"},
)
PORT = [{"name": "main", "image": "example/app", "ports": [{"containerPort": 80, "hostPort": 8080}]}]
scenario("HostPort", [*ONE, resident("web", containers=PORT)], containers=PORT)
scenario("InsufficientResources", [*ONE, resident("web", requests={"cpu": "60"})], requests={"cpu": "8"})
scenario(
    "TopologySpread",
    [*ONE, k.node("cpu-1"), resident("web", labels={"app": "web"})],
    labels={"app": "web"},
    topologySpreadConstraints=[WEB | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
)
scenario("PodAffinity", ONE, affinity={"podAffinity": {REQUIRED: [WEB]}})
scenario(
    "PodAffinity, anti", [*ONE, resident("web", labels={"app": "web"})], affinity={"podAntiAffinity": {REQUIRED: [WEB]}}
)
HELD = k.running("a", "node-1", GPU, "gpu-0")
SCENARIOS["ClaimUnavailableOnNode"] = ONE + k.gpu_node("node-2") + HELD, [k.pod("job", HELD[0])], {"node": "node-2"}
SCENARIOS["ReservationLimit"] = (
    k.gpu_node("node-1", room={"pods": "500"}) + HELD,
    [k.deployment("job", 300, HELD[0])],
    {},
)
TWO = k.template("two", k.request("gpus", GPU, 2))
SCENARIOS["DevicesInUse, some replicas fit"] = ONE + k.gpu_node("node-2") + HELD, [TWO, k.deployment("job", 4, TWO)], {}
SCENARIOS["TooFewDevices, for all its replicas"] = ONE, [TWO, k.deployment("job", 3, TWO)], {}
scenario(
    "TooFewDevices, only a pair of fixes helps", k.gpu_node("node-1", unschedulable=True), k.request("gpus", GPU, 5)
)
scenario("NoNodes", [])
scenario(
    "fits, after two alternatives",
    ONE + nics("pci-1") + HELD,
    k.first_available("gpus", four=k.ask(GPU, 4), three=k.ask(GPU, 3), one=k.ask()),
    PAIR[1],
    constraints=[k.match(ROOT)],
)
scenario(
    "fits, with a latent error",
    host(GPU, k.device("gpu-0", ecc=True), k.device("gpu-1")),
    k.request("gpus", GPU, 1, k.where("ecc", "== true")),
)
scenario(
    "NodeUnschedulable, and busy too",
    k.gpu_node("node-1", 1, unschedulable=True) + HELD,
)
SCENARIOS["TooFewDevices, of an extended resource"] = (
    [*ONE, k.device_class(GPU, extendedResourceName="example.com/gpu")],
    [k.pod("job", requests={"example.com/gpu": "8"})],
    {},
)
scenario(
    "TooFewDevices, for every alternative",
    ONE,
    k.first_available("gpus", big=k.ask(GPU, 1, k.where("model", '== "B200"')), many=k.ask(GPU, 6)),
)

# Before the scheduler
DEVICES = f"{GPU}.deviceclass.resource.k8s.io/devices"
scenario("QuotaExceeded", [*ONE, k.quota("team", {"requests.cpu": "8"}, {"requests.cpu": "6"})], requests={"cpu": "4"})
scenario("QuotaExceeded, no request is set", [*ONE, k.quota("team", {"requests.cpu": "8"})])
SCENARIOS["QuotaExceeded, for devices"] = (
    [*ONE, k.quota("gpus", {DEVICES: "3"})],
    [TWO, k.deployment("job", 2, TWO)],
    {},
)
scenario("LimitRangeViolated", [*ONE, k.limit_range("bounds", min={"cpu": "2"})], requests={"cpu": "1"})
scenario("PriorityClassNotFound", [*ONE, k.priority_class("urgent", 1000)], priorityClassName="urgnet")

# Volumes
ZONES = [*k.gpu_node("node-1", labels={k.ZONE: "a"}), k.node("cpu-1", {k.ZONE: "b"}), k.storage_class("disk")]
DATA = k.mounting("data")
scenario("VolumeNotFound", [*ZONES, *k.bound_volume("dataset")], volumes=k.mounting("datset"))
scenario("VolumeUnbound", [*ZONES, k.storage_class("slow", "Immediate"), k.volume_claim("data", "slow")], volumes=DATA)
scenario("VolumeUnbound, no such class", [*ZONES, k.volume_claim("data", "disks")], volumes=DATA)
scenario("VolumeNodeConflict", [*ZONES, *k.bound_volume("data", "b")], volumes=DATA)
scenario(
    "VolumeLimit",
    [
        *ZONES,
        k.csi_node("node-1", 1),
        *k.bound_volume("data"),
        *k.bound_volume("logs"),
        resident("web", volumes=k.mounting("logs")),
    ],
    volumes=DATA,
)
scenario(
    "VolumeInUse",
    [*ZONES, *k.bound_volume("data", mode="ReadWriteOncePod"), resident("web", volumes=DATA)],
    volumes=DATA,
)

# Preemption, gangs and updates
PRIORITIES = [k.priority_class("urgent", 1000), k.priority_class("spare", -10)]
scenario(
    "InsufficientResources, by preemption",
    [*ONE, *PRIORITIES, resident("batch", requests={"cpu": "60"}, priorityClassName="spare")],
    requests={"cpu": "8"},
    priorityClassName="urgent",
)
scenario(
    "DevicesInUse, by pods of lower priority",
    [*ONE, *PRIORITIES, *HELD],
    k.request("gpus", GPU, 4),
    priorityClassName="urgent",
)
GANG = k.kube("PodGroup", "gang", "scheduling.x-k8s.io/v1alpha1", spec={"minMember": 2})
MEMBERS = {"scheduling.x-k8s.io/pod-group": "gang"}
SCENARIOS["GangDoesNotFit"] = ONE + HELD, [TWO, GANG, k.job("job", 2, TWO, labels=MEMBERS)], {}
FOUR = k.template("four", k.request("gpus", GPU, 4))
SERVING = k.owned(k.running("serve-5d9c-x7k2p", "node-1", GPU, "gpu-0", "gpu-1", "gpu-2", "gpu-3"), "Deployment")
SERVING[1] = k.changed(SERVING[1], conditions=[{"type": "Ready", "status": "True"}])
SCENARIOS["RolloutDeadlock"] = ONE + SERVING, [FOUR, k.deployment("serve", 1, FOUR)], {"replace": True}
