"""Causes as typed data. Each says what was seen; `explain.causes` turns it into sentences.

`everywhere` marks a fact that holds on every node, not only on `node`. `holders` are pods, or claims where there is
no single pod.
"""

from typing import Literal

import msgspec


class Fact(msgspec.Struct, frozen=True, kw_only=True, rename="camel", tag_field="type", tag=True):
    """What was seen of one cause. The class's name is public, as the `type` of a cause's `facts`."""


class Part(msgspec.Struct, frozen=True, rename="camel"):
    """A part of a fact."""


class Names(Part, frozen=True):
    """The first few of `count` names."""

    first: tuple[str, ...] = ()
    count: int = 0


class Tally(Part, frozen=True):
    """How many devices have one value of an attribute."""

    value: str
    devices: int


class Gated(Fact, frozen=True, kw_only=True):
    """The pod has these scheduling gates."""

    gates: str


class ObjectMissing(Fact, frozen=True, kw_only=True):
    """An object that is absent or cannot be used. `user` is the request or claim entry that names it."""

    kind: str
    name: str
    user: str
    state: Literal["absent", "deleted", "foreign"] = "absent"
    meant: str = ""
    existing: Names = Names()


class Refused(Fact, frozen=True, kw_only=True):
    """The scheduler does not understand a stored claim. It would with `gate` turned on."""

    text: str
    gate: str = ""


class FullyReserved(Fact, frozen=True, kw_only=True):
    """A claim has as many consumers as it can have."""

    claim: str
    limit: int


class NoNodes(Fact, frozen=True, kw_only=True):
    """There is no node to try, or none that `spec.nodeName` has `named`."""

    named: str = ""


class Undecided(Fact, frozen=True, kw_only=True):
    """The search on these nodes reached its limit."""

    nodes: Names


class OverLimit(Fact, frozen=True, kw_only=True):
    """A claim needs more devices than one allocation can hold."""

    claim: str
    count: int
    limit: int
    all_on: str = ""


class SelectorFailure(Fact, frozen=True, kw_only=True):
    """A selector fails with an error. `having` of the `reached` devices have the attribute. `rewrite` adds a guard."""

    request: str
    device_class: str
    expression: str
    device: str
    node: str
    error: str
    attribute: str = ""
    having: int = 0
    reached: int = 0
    look_alikes: tuple[str, ...] = ()
    rewrite: str = ""
    derived_attribute: str = ""


class ExpressionFailure(Fact, frozen=True, kw_only=True):
    """A `matchExpression` constraint fails with an error."""

    expression: str
    node: str
    error: str


class RequestFact(Fact, frozen=True, kw_only=True):
    """A request that has fewer devices on `node` than it needs."""

    request: str
    node: str
    need: int = 1
    have: int = 0
    takes_all: bool = False
    everywhere: bool = False


class NoDevices(RequestFact, frozen=True, kw_only=True):
    """No device is in the class. Its `clause` removed the last of the `published` ones, which had these `values`."""

    device_class: str
    published: int
    clause: str = ""
    attribute: str = ""
    values: tuple[Tally, ...] = ()
    other_classes: tuple[str, ...] = ()


class BrokenPool(RequestFact, frozen=True, kw_only=True):
    """The scheduler skips a pool that the request needs."""

    pool: str
    found: int
    expected: int
    flaw: str
    matching: int = 0
    aborts: bool = False
    gate: str = ""


class Mismatch(RequestFact, frozen=True, kw_only=True):
    """A selector's `clause` removed the last `candidates`. `values` are theirs, and `near` is the one likely meant."""

    clause: str
    candidates: int
    attribute: str = ""
    values: tuple[Tally, ...] = ()
    value_count: int = 0
    near: str = ""
    look_alikes: tuple[str, ...] = ()


class TooFew(RequestFact, frozen=True, kw_only=True):
    """Too few devices match on any one node. The cluster has `total`."""

    total: int


class Disabled(RequestFact, frozen=True, kw_only=True):
    """The devices that match need a feature gate that is off, or one that is on and `undeclared` by the node."""

    gate: str
    feature: str
    undeclared: bool = False


class TaintOn(Part, frozen=True):
    """A taint, the devices that have it, and the DeviceTaintRule that adds it, if any."""

    taint: str
    devices: Names
    rule: str


class Tainted(RequestFact, frozen=True, kw_only=True):
    """The request does not tolerate the taints of the devices that match."""

    taints: tuple[TaintOn, ...]


class InUse(RequestFact, frozen=True, kw_only=True):
    """Other claims hold the devices that match."""

    free_in_all: int
    matching: int
    holders: Names


class CapacityShort(RequestFact, frozen=True, kw_only=True):
    """The nearest `device` has too little capacity. `asked` is after rounding, and `implied` if none was named."""

    reason: Literal["absent", "policy", "small", "used", "repeated"]
    capacity: str
    device: str
    asked: str = ""
    implied: bool = False
    left: str = ""
    total: str = ""
    others: tuple[str, ...] = ()
    holders: Names = Names()


class CounterGap(Part, frozen=True):
    """A counter that keeps `device` from being allocated."""

    device: str
    counter_set: str
    counter: str
    needed: str
    left: str
    total: str
    holders: Names


class CountersShort(RequestFact, frozen=True, kw_only=True):
    """Shared counters are used up. With no `gaps`, the devices only exclude each other, over `contested`."""

    candidates: int
    gaps: tuple[CounterGap, ...]
    contested: str = ""
    series: str = ""
    slots: tuple[int, int] = (0, 0)


class DeviceGroups(Part, frozen=True):
    """A device's compatibility groups on one counter set."""

    device: str
    groups: tuple[str, ...]


class Incompatible(Fact, frozen=True, kw_only=True):
    """Devices of a counter set have no compatibility group in common. `in_use` are those of the allocated ones."""

    node: str
    requests: tuple[str, ...]
    counter_set: str
    devices: tuple[DeviceGroups, ...]
    in_use: tuple[str, ...]
    holders: Names


class AttributeAbsent(RequestFact, frozen=True, kw_only=True):
    """Devices lack the attribute that a constraint names."""

    constraint: str
    attribute: str
    lacking: Names
    look_alikes: tuple[str, ...] = ()
    aborts: bool = False


class Side(Part, frozen=True):
    """A request in a conflict, and the values of the attribute at issue among its free devices."""

    request: str
    need: int
    free: int
    values: tuple[Tally, ...] = ()
    value_count: int = 0
    capacity: str = ""


class Competing(Fact, frozen=True, kw_only=True):
    """Requests that each fit alone. They have `available` devices between them, or run out of `contested`."""

    node: str
    sides: tuple[Side, ...]
    available: int
    contested: str
    contested_left: str
    minimal: bool
    holders: Names


class Rule(Part, frozen=True):
    """A constraint of a claim."""

    kind: str
    text: str
    requests: tuple[str, ...]


class Unaligned(Fact, frozen=True, kw_only=True):
    """Constraints that cannot hold together with these requests. `sides` has the values for the first of them."""

    node: str
    reason: Literal["never-meet", "too-few", "taken", "unsettled"]
    constraints: tuple[Rule, ...]
    sides: tuple[Side, ...]
    minimal: bool
    holders: Names = Names()
    tainted: int = 0
    aborts: bool = False


class Shortfall(Part, frozen=True):
    """A resource that a node has too little of. `of_devices` is the part of `asked` that the pod's devices take."""

    resource: str
    asked: str
    free: str
    allocatable: str
    of_devices: str = ""


class NodeRefusal(Fact, frozen=True, kw_only=True):
    """A node filter fails. `wanted` and `found` are the rule that failed and what the node has instead."""

    node: str
    filter: str
    subjects: tuple[str, ...]
    alike: int
    has_devices: bool
    wanted: str = ""
    found: str = ""
    shortfalls: tuple[Shortfall, ...] = ()
    holders: Names = Names()


class Uncertain(Fact, frozen=True, kw_only=True):
    """Why an answer is not certain, and the verdict that this sets aside."""

    reasons: tuple[str, ...]
    simulated_verdict: str | None = None


class PolicyDenial(Fact, frozen=True, kw_only=True):
    """The policy, rule and field that deny a pod. All are null under `noMatchAction: deny`."""

    policy: str | None
    rule: str | None
    field: str | None


class KueueRefusal(Fact, frozen=True, kw_only=True):
    """The queues of a workload that Kueue does not admit, and the path of the first finding in its Workload."""

    cluster_queue: str | None
    local_queue: str | None
    path: str


class KueueGate(Fact, frozen=True, kw_only=True):
    """The Workload of a pod that Kueue's scheduling gate holds back."""

    local_queue: str | None
    workload: str | None


class QuotaShortage(Part, frozen=True):
    """A key of a ResourceQuota that one more object would exceed."""

    key: str
    requested: str
    used: str
    hard: str


class QuotaDenial(Fact, frozen=True, kw_only=True):
    """A ResourceQuota or a LimitRange refuses an object, with the API server's `message`."""

    kind: Literal["ResourceQuota", "LimitRange"]
    name: str
    message: str
    shortages: tuple[QuotaShortage, ...] = ()


class PodsMissing(Fact, frozen=True, kw_only=True):
    """A controller has fewer pods than it wants. `said` is the reason that the cluster gave at `time`, if any."""

    controller: str
    wanted: int
    existing: int
    said: str = ""
    time: str = ""


class VolumeProblem(Fact, frozen=True, kw_only=True):
    """A PersistentVolumeClaim that keeps a pod from every node. It `is_new` if the what-if creates it."""

    claim: str
    problem: Literal["absent", "lost", "deleted", "foreign", "not-created", "no-class", "unknown-class", "unbound"]
    volume: str = ""
    storage_class: str = ""
    meant: str = ""
    is_new: bool = False


class JobTooLarge(Fact, frozen=True, kw_only=True):
    """The pods that must run together `need` more devices than the idle cluster can give them. It has `total`."""

    device_class: str
    pods: int
    need: int
    total: int
    gang: str = ""


class GangShort(Fact, frozen=True, kw_only=True):
    """Fewer than `minCount` of a gang's `members` exist, or `fit`. `reason` is why the next one does not fit."""

    gang: str
    problem: Literal["absent", "too-few", "no-room"]
    min_count: int = 0
    members: int = 0
    fit: int = 0
    reason: str = ""
    reason_code: str = ""


class RolloutStuck(Fact, frozen=True, kw_only=True):
    """A Deployment keeps its old pods until a new one is ready, and that one needs their room, for `reason`."""

    deployment: str
    replicas: int
    max_unavailable: int
    old_pods: Names
    reason: str


class NotStarted(Fact, frozen=True, kw_only=True):
    """A pod that has a node or devices and does not start. `said` is the node's own message, from `time`."""

    node: str
    claim: str = ""
    container: str = ""
    reason: str = ""
    said: str = ""
    time: str = ""


class NodeClaimOverdue(Fact, frozen=True, kw_only=True):
    """A NodeClaim that Karpenter counts on for the pod, and the first of its conditions that is not true."""

    node_claim: str
    node: str | None
    condition: str


AnyFact = (
    Gated | ObjectMissing | Refused | FullyReserved | NoNodes | Undecided | OverLimit | SelectorFailure
    | ExpressionFailure | NoDevices | BrokenPool | Mismatch | TooFew | Disabled | Tainted | InUse | CapacityShort
    | CountersShort | AttributeAbsent | Competing | Unaligned | NodeRefusal | Uncertain | PolicyDenial
    | KueueRefusal | KueueGate | QuotaDenial | PodsMissing | VolumeProblem | JobTooLarge | GangShort | RolloutStuck
    | NotStarted | NodeClaimOverdue | Incompatible
)  # fmt: skip


def names(every: list[str], most: int = 8) -> Names:
    return Names(tuple(every[:most]), len(every))
