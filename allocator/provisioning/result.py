"""The stage's result, for all the pods or for those of one workload."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from allocator.kube import Caveat
from allocator.kube.problems import distinct_caveats
from allocator.provisioning import notes
from allocator.provisioning.devices import Devices
from allocator.provisioning.entries import number
from allocator.provisioning.inflight import Member
from allocator.provisioning.node_claims import NodeClaim
from allocator.provisioning.packing import Unplaced
from allocator.provisioning.placeholders import id_of
from allocator.provisioning.pods import PendingPods, WorkloadKey
from allocator.provisioning.reasons import rests_on_types
from allocator.provisioning.settings import Settings
from allocator.provisioning.starting import StartingNode
from allocator.report.provisioning import (
    AwaitedNodeClaim,
    Instance,
    InstanceCount,
    LoweredMinValues,
    NewNodeDevice,
    NodeClaimMetric,
    PlannedNodeClaim,
    PoolRefusal,
    ProvisioningResult,
    UnplacedPods,
)
from allocator.values.prose import listed, plural, sentences

MOST_CLAIMS = 20
MOST_PODS = 120
_MOST_UNPLACED = 100
_MOST_NAMES = 20
# The later a check comes, the nearer the pool was to taking the pod.
_NEARNESS = (
    "TaintNotTolerated", "IncompatibleRequirements", "LimitsExceeded", "TopologyUnsatisfiable", "NoInstanceType",
    "MinValuesNotMet", "NoDevices",
)  # fmt: skip


@dataclass
class Launch:
    """What Karpenter would do for a batch of pods. `halt` is the outcome and summary of a run that gave no answer.

    Each note concerns one workload, or with None all of them.
    """

    settings: Settings
    wanted: Counter[WorkloadKey]
    halt: tuple[str, str] | None = None
    missing: str | None = None
    claims: Sequence[NodeClaim] = ()
    unplaced: Sequence[Unplaced] = ()
    notes: Sequence[tuple[WorkloadKey | None, Caveat]] = ()
    devices: Devices | None = field(default=None, repr=False)
    starting: Sequence[StartingNode] = ()

    def outcome(self, key: WorkloadKey | None) -> str:
        """For the pods of one workload, or with None for all."""
        if self.halt:
            return self.halt[0]
        if done := self._provisioned(key):
            return "provisioned" if done == self._wanted(key) else "partial"
        return "skipped" if all(each.pending.blocked for each in self.unplaced_of(key)) else "failed"

    def unplaced_of(self, key: WorkloadKey | None) -> list[Unplaced]:
        return [each for each in self.unplaced if key in (None, each.pending.workload)]

    def _provisioned(self, key: WorkloadKey | None) -> int:
        waiting = (len(_waiting(node, key)) for node in self.starting if not node.is_overdue)
        return sum(waiting) + sum(len(_members(claim, key)) for claim in self._claims_of(key))

    def _wanted(self, key: WorkloadKey | None) -> int:
        return self.wanted[key] if key else self.wanted.total()

    def _claims_of(self, key: WorkloadKey | None) -> Sequence[NodeClaim]:
        return list(self._by_workload.get(key, ())) if key else self.claims

    @cached_property
    def _by_workload(self) -> dict[WorkloadKey, dict[NodeClaim, None]]:
        found: dict[WorkloadKey, dict[NodeClaim, None]] = {}
        for claim in self.claims:
            for pending in claim.inflight.kinds:
                found.setdefault(pending.workload, {})[claim] = None
        return found

    def result(self, key: WorkloadKey | None) -> ProvisioningResult:
        """For the pods of one workload, or with None for all. A NodeClaim that others share is priced in full."""
        claims = self._claims_of(key)
        remarks = [note for owner, note in self.notes if key is None or owner in (None, key)]
        if claims:
            remarks.append(notes.ESTIMATE)
        metrics = Counter((claim.inflight.supply.pool.name, claim.relaxed) for claim in claims)
        result = ProvisioningResult(
            outcome=self.outcome(key),
            summary="",
            missing=self.missing,
            settings=self.settings.to_dict(),
            wanted=self._wanted(key),
            provisioned=self._provisioned(key),
            node_claim_count=len(claims),
            node_claims=[self._claim(claim, key) for claim in _shown(claims)],
            launches=list(_launches(claims)),
            hourly_price=_total(claim.launch.offering.price for claim in claims) if claims else None,
            metrics=[NodeClaimMetric(_metric_labels(*labels), count) for labels, count in metrics.items()],
            shared_with=_others((pending for claim in claims for pending in claim.inflight.kinds), key),
            unplaced=_unplaced(self.unplaced_of(key)),
            notes=distinct_caveats(remarks),
            starting=[_awaited(node, pods) for node in self.starting if (pods := _waiting(node, key))][:MOST_CLAIMS],
        )
        result.summary = self.halt[1] if self.halt else _summary(result)
        return result

    def _claim(self, claim: NodeClaim, key: WorkloadKey | None) -> PlannedNodeClaim:
        inflight, members = claim.inflight, _members(claim, key)
        devices = {each.pending.full_name(each.replica): self._devices(claim, each) for each in members[:MOST_PODS]}
        return PlannedNodeClaim(
            name=claim.name,
            pool=inflight.supply.pool.name,
            pods=list(devices),
            pod_count=len(members),
            shared_with=_others(inflight.kinds, key),
            instance_types=list(dict.fromkeys(each.type.name for each in claim.options.kept)),
            launch=Instance(*_instance(claim)),
            devices={pod: found for pod, found in devices.items() if found},
            relaxations=list(dict.fromkeys(text for each in members for text in each.form.relaxations)),
            min_values_relaxed=bool(inflight.lowered),
            lowered=[LoweredMinValues(*each) for each in inflight.lowered],
            metric_labels=_metric_labels(inflight.supply.pool.name, claim.relaxed),
            manifest=claim.manifest({result.driver for load in inflight.loads.values() for result in load.taken}),
        )

    def _devices(self, claim: NodeClaim, member: Member) -> list[NewNodeDevice]:
        """A pod's devices on the predicted launch. A template's pool is named after the NodeClaim."""
        found = []
        for each in member.pending.claims:
            assert self.devices
            if each.allocation:
                allocation = each.allocation
            else:
                served = self.devices.served.get(each.shared)
                inflight, step, place = (
                    served[:3] if served else (claim.inflight, member.step, member.wanted.index(each))
                )
                # A claim that was allocated for another node has the same devices on all of that node's types.
                hardware = claim.launch.type.hardware if inflight is claim.inflight else next(iter(inflight.loads))
                allocation = inflight.loads[hardware].steps[step][place]
            for result in allocation.devices.results:
                own = not each.allocation and self.devices.is_own(id_of(result))
                pool = f"{claim.name}/{result.pool.partition('/')[2]}" if own else result.pool
                found.append(NewNodeDevice(each.label, result.request, result.driver, pool, result.device))
        return found


def _shown(claims: Sequence[NodeClaim]) -> list[NodeClaim]:
    """In order. If there are too many, one of each kind is sure of a place before any repeat."""
    seen: Counter[object] = Counter()
    ranks = []
    for place, claim in enumerate(claims):
        seen[_kind(claim)] += 1
        ranks.append((seen[_kind(claim)] > 1, place))
    return [claims[place] for place in sorted(place for _, place in sorted(ranks)[:MOST_CLAIMS])]


def _kind(claim: NodeClaim) -> object:
    return claim.inflight.supply, claim.launch, claim.relaxed


def _members(claim: NodeClaim, key: WorkloadKey | None) -> list[Member]:
    return [each for each in claim.inflight.members if key in (None, each.pending.workload)]


def _waiting(node: StartingNode, key: WorkloadKey | None) -> list[str]:
    return [pending.full_name(replica) for pending, replica in node.pods if key in (None, pending.workload)]


def _awaited(node: StartingNode, pods: list[str]) -> AwaitedNodeClaim:
    claim = node.claim
    return AwaitedNodeClaim(
        name=claim.name,
        node=claim.status.node_name or None,
        created=claim.metadata.creation_timestamp or None,
        condition=node.unmet.type,
        message=node.state,
        overdue=node.is_overdue,
        pods=pods[:MOST_PODS],
        pod_count=len(pods),
    )


def _others(kinds: Iterable[PendingPods], key: WorkloadKey | None) -> list[str]:
    others = dict.fromkeys(each.workload for each in kinds if key not in (None, each.workload))
    return [_title(each) for each in others][:MOST_PODS]


def _title(key: WorkloadKey) -> str:
    return f"{key[0]} {key[1]}/{key[2]}"


def _instance(claim: NodeClaim) -> tuple[str, str, str, float | None]:
    _, type_, offering = claim.launch
    return type_.name, offering.zone, offering.capacity_type, number(offering.price)


def _launches(claims: Sequence[NodeClaim]) -> Iterator[InstanceCount]:
    groups: dict[object, list[NodeClaim]] = {}
    for claim in claims:
        groups.setdefault(_kind(claim), []).append(claim)
    for first, *rest in groups.values():
        yield InstanceCount(
            *_instance(first), first.inflight.supply.pool.name, len(rest) + 1, bool(first.inflight.lowered)
        )


def _total(prices: Iterable[Decimal | None]) -> float | None:
    listed = list(prices)
    return None if None in listed else float(sum(filter(None, listed)))


def _metric_labels(pool: str, relaxed: str) -> dict[str, str]:
    return {"reason": "provisioned", "nodepool": pool, "min_values_relaxed": relaxed}


def _unplaced(failures: Sequence[Unplaced]) -> list[UnplacedPods]:
    """Pods that fail for the same reasons are one group, whichever workloads they belong to."""
    groups: dict[str, UnplacedPods] = {}
    for pending, replicas, reasons, relaxations in failures:
        refusals = [PoolRefusal(pool, reason.code, reason.message, reason.facts) for pool, reason in reasons]
        empty = UnplacedPods(0, [], [], refusals, list(relaxations))
        group = groups.setdefault(repr(empty), empty)
        group.count += len(replicas)
        group.pods += map(pending.full_name, replicas[: _MOST_NAMES - len(group.pods)])
        group.workloads = list(dict.fromkeys([*group.workloads, _title(pending.workload)]))[:_MOST_NAMES]
    return list(groups.values())[:_MOST_UNPLACED]


def price_text(price: float | None) -> str:
    if price is None:
        return "unknown"
    text = f"{price:,.4f}"
    return text[:-2] + text[-2:].rstrip("0")


def _summary(result: ProvisioningResult) -> str:
    wanted, done = result.wanted, result.provisioned
    if not wanted:
        return "No pod needs a new node."
    if not done:
        return f"Karpenter would launch no node. {_nearest(result)}"
    awaited = [each for each in result.starting if not each.overdue]
    waiting = sum(each.pod_count for each in awaited) if result.node_claim_count else done
    on_its_way = awaited and (
        f"Karpenter has asked for {plural(len(awaited), 'node')} already, with room for {plural(waiting, 'pod')}. "
        f"{awaited[0].message}"
    )
    launching = result.node_claim_count and _launching(result, done - waiting)
    return sentences(on_its_way, launching, done < wanted and _nearest(result))


def _launching(result: ProvisioningResult, done: int) -> str:
    wanted, price = result.wanted, result.hourly_price
    types: Counter[str] = Counter()
    for each in result.launches:
        types[each.instance_type] += each.count
    nodes = listed(name if result.node_claim_count == 1 else f"{count:,} of {name}" for name, count in types.items())
    pods = plural(done, "pod") if done == wanted else f"{done:,} of {wanted:,} pods"
    summary = f"Karpenter would launch {plural(result.node_claim_count, 'node')} ({nodes}) for {pods}, "
    summary += "at a price that is not known" if price is None else f"at about {price_text(price)} an hour"
    if any(each.min_values_relaxed for each in result.launches):
        summary += ", with minValues lowered"
    if result.shared_with:
        summary += f", shared with {listed(result.shared_with, 2)}"
    return f"{summary}."


def _nearest(result: ProvisioningResult) -> str:
    reasons = result.unplaced[0].reasons
    best = max(reasons, key=lambda each: _NEARNESS.index(each.code) if each.code in _NEARNESS else -1)
    if best.pool is None:
        return best.message
    others = f", the nearest of {len(reasons)}" if len(reasons) > 1 else ""
    text = f"Pool {best.pool}{others}: {best.message}"
    learned = any(each.code == notes.LEARNED for each in result.notes)
    if learned and any(rests_on_types(each.code, each.facts) for each in reasons):
        text += " That is based on instance types learned from nodes, and Karpenter may have others."
    return text
