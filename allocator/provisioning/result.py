"""The stage's result as plain JSON, for all the pods or for those of one workload."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from allocator.kube import Caveat
from allocator.kube.paths import Raw
from allocator.provisioning import notes, summaries
from allocator.provisioning.devices import Devices
from allocator.provisioning.draft import Member
from allocator.provisioning.node_claims import NodeClaim
from allocator.provisioning.offerings import number
from allocator.provisioning.packing import Unplaced
from allocator.provisioning.pods import Pending, WorkloadKey
from allocator.provisioning.settings import Settings
from allocator.provisioning.yard import id_of

MOST_CLAIMS = 20
MOST_PODS = 120
_MOST_UNPLACED = 100
_MOST_NAMES = 20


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

    @cached_property
    def result(self) -> Raw:
        return self._result(None, self.claims)

    def of(self, subject_key: WorkloadKey) -> Raw:
        """Only the workload's pods and their claims. A claim that others share is priced in full."""
        return self._result(subject_key, list(self._by_workload.get(subject_key, ())))

    @cached_property
    def _by_workload(self) -> dict[WorkloadKey, dict[NodeClaim, None]]:
        found: dict[WorkloadKey, dict[NodeClaim, None]] = {}
        for claim in self.claims:
            for pending in claim.draft.kinds:
                found.setdefault(pending.workload, {})[claim] = None
        return found

    def _result(self, key: WorkloadKey | None, claims: Sequence[NodeClaim]) -> Raw:
        unplaced = [each for each in self.unplaced if key in (None, each.pending.workload)]
        remarks = [note for owner, note in self.notes if key is None or owner in (None, key)]
        metrics = Counter((claim.draft.supply.pool.name, claim.relaxed) for claim in claims)
        result: Raw = {
            "outcome": "",
            "summary": "",
            "missing": self.missing,
            "settings": self.settings.to_dict(),
            "wanted": self.wanted[key] if key else self.wanted.total(),
            "provisioned": sum(len(_members(claim, key)) for claim in claims),
            "nodeClaimCount": len(claims),
            "nodeClaims": [self._claim(claim, key) for claim in _shown(claims)],
            "launches": list(_launches(claims)),
            "hourlyPrice": _total(claim.launch.offering.price for claim in claims) if claims else None,
            "metrics": [{"labels": _metric_labels(*labels), "count": count} for labels, count in metrics.items()],
            "sharedWith": _others((pending for claim in claims for pending in claim.draft.kinds), key),
            "unplaced": _unplaced(unplaced),
            "notes": [each.to_dict() for each in dict.fromkeys([*remarks, *[notes.ESTIMATE] * bool(claims)])],
        }
        blocked = all(each.pending.blocked for each in unplaced)
        result["outcome"], result["summary"] = self.halt or summaries.conclusion(result, blocked)
        return result

    def _claim(self, claim: NodeClaim, key: WorkloadKey | None) -> Raw:
        draft, members = claim.draft, _members(claim, key)
        devices = {each.pending.full_name(each.replica): self._devices(claim, each) for each in members[:MOST_PODS]}
        return {
            "name": claim.name,
            "pool": draft.supply.pool.name,
            "pods": list(devices),
            "podCount": len(members),
            "sharedWith": _others(draft.kinds, key),
            "instanceTypes": list(dict.fromkeys(each.type.name for each in claim.options.kept)),
            "launch": _launch(claim),
            "devices": {pod: found for pod, found in devices.items() if found},
            "relaxations": list(dict.fromkeys(text for each in members for text in each.form.relaxations)),
            "minValuesRelaxed": bool(draft.lowered),
            "lowered": [each._asdict() for each in draft.lowered],
            "metricLabels": _metric_labels(draft.supply.pool.name, claim.relaxed),
            "manifest": claim.manifest({result.driver for load in draft.loads.values() for result in load.taken}),
        }

    def _devices(self, claim: NodeClaim, member: Member) -> list[Raw]:
        """A pod's devices on the predicted launch. A template's pool is named after the NodeClaim."""
        found: list[Raw] = []
        for each in member.pending.claims:
            assert self.devices
            if each.allocation:
                allocation = each.allocation
            else:
                served = self.devices.served.get(each.shared)
                draft, step, place = served[:3] if served else (claim.draft, member.step, member.wanted.index(each))
                # A claim that was allocated for another node has the same devices on all of that node's types.
                hardware = claim.launch.type.hardware if draft is claim.draft else next(iter(draft.loads))
                allocation = draft.loads[hardware].steps[step][place]
            for result in allocation.devices.results:
                own = not each.allocation and self.devices.is_own(id_of(result))
                pool = f"{claim.name}/{result.pool.partition('/')[2]}" if own else result.pool
                entry = {"claim": each.label, "request": result.request, "driver": result.driver, "pool": pool}
                found.append(entry | {"device": result.device})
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
    return claim.draft.supply, claim.launch, claim.relaxed


def _members(claim: NodeClaim, key: WorkloadKey | None) -> list[Member]:
    return [each for each in claim.draft.members if key in (None, each.pending.workload)]


def _others(kinds: Iterable[Pending], key: WorkloadKey | None) -> list[str]:
    others = dict.fromkeys(each.workload for each in kinds if key not in (None, each.workload))
    return [_title(each) for each in others][:MOST_PODS]


def _title(key: WorkloadKey) -> str:
    return f"{key[0]} {key[1]}/{key[2]}"


def _launch(claim: NodeClaim) -> Raw:
    _, type_, offering = claim.launch
    where = {"zone": offering.zone, "capacityType": offering.capacity_type}
    return {"instanceType": type_.name} | where | {"price": number(offering.price)}


def _launches(claims: Sequence[NodeClaim]) -> Iterator[Raw]:
    groups: dict[object, list[NodeClaim]] = {}
    for claim in claims:
        groups.setdefault(_kind(claim), []).append(claim)
    for first, *rest in groups.values():
        head = {"pool": first.draft.supply.pool.name, "count": len(rest) + 1}
        yield head | _launch(first) | {"minValuesRelaxed": bool(first.draft.lowered)}


def _total(prices: Iterable[Decimal | None]) -> float | None:
    listed = list(prices)
    return None if None in listed else float(sum(filter(None, listed)))


def _metric_labels(pool: str, relaxed: str) -> dict[str, str]:
    return {"reason": "provisioned", "nodepool": pool, "min_values_relaxed": relaxed}


def _unplaced(failures: Sequence[Unplaced]) -> list[Raw]:
    """Pods that fail for the same reasons are one group, whichever workloads they belong to."""
    groups: dict[str, Raw] = {}
    for pending, replicas, reasons, relaxations in failures:
        written = [{"pool": pool} | reason._asdict() for pool, reason in reasons]
        empty = {"count": 0, "pods": [], "workloads": [], "reasons": written, "relaxations": list(relaxations)}
        group = groups.setdefault(repr(empty), empty)
        group["count"] += len(replicas)
        group["pods"] += map(pending.full_name, replicas[: _MOST_NAMES - len(group["pods"])])
        group["workloads"] = list(dict.fromkeys([*group["workloads"], _title(pending.workload)]))[:_MOST_NAMES]
    return list(groups.values())[:_MOST_UNPLACED]
