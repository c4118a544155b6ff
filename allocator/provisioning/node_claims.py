"""Finishing a NodeClaim: its types in price order, the last checks, and the object that Karpenter would create."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from allocator.devices.search.bits import union
from allocator.kube.paths import Raw, dig
from allocator.kube.reading.entries import plain
from allocator.nodes.node_pools import MATCHING_ONLY
from allocator.nodes.requirements import (
    CAPACITY_TYPE,
    HOSTNAME,
    INSTANCE_TYPE,
    WELL_KNOWN,
    Requirement,
    Requirements,
    intersection,
    one_of,
)
from allocator.nodes.resources import amount_text
from allocator.provisioning import reasons
from allocator.provisioning.inflight import InflightNodeClaim
from allocator.provisioning.packing import Unplaced
from allocator.provisioning.pods import PendingPods, RelaxedPod
from allocator.provisioning.reasons import Reason
from allocator.provisioning.settings import Settings
from allocator.provisioning.shapes import Priced, Shape
from allocator.values.prose import plural

RELAXED = "karpenter.sh/nodeclaim-min-values-relaxed"
DRIVERS = "karpenter.sh/requested-dra-drivers"
_FROM_TEMPLATE = ("nodeClassRef", "taints", "startupTaints", "expireAfter", "terminationGracePeriod")


class NodeClaimOptions(NamedTuple):
    """The types that a claim keeps, cheapest first, and its final requirements."""

    kept: list[Priced]
    requirements: Requirements


@dataclass(frozen=True, eq=False)
class NodeClaim:
    """A NodeClaim that Karpenter would create. `name` stands in for the one that the API server would make up."""

    name: str
    inflight: InflightNodeClaim
    options: NodeClaimOptions

    @property
    def launch(self) -> Priced:
        return self.options.kept[0]

    @property
    def relaxed(self) -> str:
        return "true" if self.inflight.lowered else "false"

    def manifest(self, drivers: Collection[str]) -> Raw:
        inflight, requirements = self.inflight, self.options.requirements
        pool, declared = inflight.supply.pool, inflight.supply.catalogue.declared
        custom = {
            key: min(each.values)
            for key, each in requirements.items()
            if each.values and not (each.inverted or key in WELL_KNOWN or key in declared)
        }
        annotations = (dig(pool.template, "metadata", "annotations") or {}) | {RELAXED: self.relaxed}
        requests = Counter(inflight.requests) + Counter(inflight.supply.least_overhead(inflight.types))
        written = pool.template.get("spec", {})
        return {
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodeClaim",
            "metadata": {
                "generateName": f"{pool.name}-",
                "labels": dict(sorted({**pool.labels, **custom}.items())),
                "annotations": annotations | ({DRIVERS: ",".join(sorted(drivers))} if drivers else {}),
            },
            "spec": {name: plain(written[name]) for name in _FROM_TEMPLATE if name in written}
            | {
                "requirements": [entry for key in sorted(requirements) for entry in _written(key, requirements[key])],
                "resources": {"requests": {name: amount_text(name, requests[name]) for name in sorted(requests)}},
            },
        }


def _written(key: str, requirement: Requirement) -> Iterator[Raw]:
    """Karpenter leaves out the `NotIn` of a key that has a bound."""
    is_bounded = requirement.low is not None or requirement.high is not None
    return (requirement._replace(values=frozenset()) if is_bounded else requirement).expressions(key)


def finish(inflight_claims: Sequence[InflightNodeClaim], settings: Settings) -> tuple[list[NodeClaim], list[Unplaced]]:
    """The claims that pass truncation and validation, and the pods of those that do not."""
    options_of = cache(_options)
    claims: list[NodeClaim] = []
    numbers: Counter[str] = Counter()
    failed: dict[tuple[PendingPods, RelaxedPod, str, str], tuple[list[int], Reason]] = {}
    for inflight in inflight_claims:
        pool, options = inflight.supply.pool.name, options_of(inflight.shape, inflight.types, settings)
        if isinstance(options, NodeClaimOptions):
            numbers[pool] += 1
            claims.append(NodeClaim(f"{pool}-{numbers[pool]}", inflight, options))
            continue
        for pending, replica, form, *_ in inflight.members:
            failed.setdefault((pending, form, pool, options.message), ([], options))[0].append(replica)
    return claims, [
        Unplaced(pending, sorted(replicas), [(pool, reason)], form.relaxations)
        for (pending, form, pool, _), (replicas, reason) in failed.items()
    ]


def _options(shape: Shape, types: int, settings: Settings) -> NodeClaimOptions | Reason:
    kept = shape.by_price(types)[: settings.max_instance_types]
    mask, on_offer = union(each.bit for each in kept), shape.shapes.catalogue.on_offer
    if settings.strict and (short := shape.shortfalls(mask)):
        return reasons.too_few_values(short, "truncation")
    chosen = {
        INSTANCE_TYPE: one_of(*(each.type.name for each in kept)),
        CAPACITY_TYPE: one_of(*(market[1] for market in shape.markets if on_offer[market] & mask)),
    }
    own = {key: each for key, each in shape.requirements.items() if key != HOSTNAME and key not in MATCHING_ONLY}
    requirements = intersection(own, chosen)
    return next(_invalid(requirements), None) or NodeClaimOptions(kept, requirements)


def _invalid(requirements: Requirements) -> Iterator[Reason]:
    for key, each in sorted(requirements.items()):
        if each.min_values == 0:
            fault = "would have `minValues: 0`, since no suitable instance type declares that label"
        elif each.min_values and not each.inverted and 0 < len(each.values) < each.min_values:
            fault = f"would list {plural(len(each.values), 'value')} with `minValues: {each.min_values}`"
        else:
            continue
        facts = {"key": key, "minValues": each.min_values, "values": None if each.inverted else len(each.values)}
        message = f"The API server would refuse the NodeClaim: its requirement on {key} {fault}."
        yield Reason("NodeClaimInvalid", message, facts)
