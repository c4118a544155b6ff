"""Why a pool cannot take a pod, as a code, a sentence and facts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from allocator.kube.placement import Taint, taint_text
from allocator.nodes.node_pools import NodePool
from allocator.nodes.requirements import CAPACITY_TYPE, HOSTNAME, ZONE
from allocator.nodes.resources import Amounts, amount_text
from allocator.provisioning.capacity import PoolCapacity
from allocator.provisioning.pods import PendingPods, RelaxedPod
from allocator.provisioning.shapes import Shape, Shortfall
from allocator.values.prose import agree, listed, plural


@dataclass
class Reason:
    """Why a pool cannot take a pod."""

    code: str
    message: str
    facts: dict[str, Any]


Why = Callable[[], Reason]
"""Most refusals are never reported, so they are worded only on demand."""


def rests_on_types(code: str, facts: Mapping[str, Any]) -> bool:
    """Whether a refusal might not stand with other instance types in the catalogue."""
    if code == "IncompatibleRequirements":
        return bool(facts["key"]) and facts["pool"] is None
    if code == "TopologyUnsatisfiable":
        return bool(facts["key"] != HOSTNAME)
    return code in ("LimitsExceeded", "NoInstanceType", "MinValuesNotMet", "NoDevices", "NodeClaimInvalid")


def skipped(pool: NodePool) -> Reason:
    head = "The pool is invalid:" if pool.code == "PoolInvalid" else "The pool is passed over, since"
    return Reason(pool.code, f"{head} {pool.reason}.", {})


def dra_refused() -> Reason:
    message = "Karpenter ignores pods with ResourceClaims unless it runs with `--ignore-dra-requests=false`."
    return Reason("DRANotSupported", message, {})


def tainted(taints: Sequence[Taint]) -> Reason:
    texts = [taint_text(each) for each in taints]
    message = f"The pod does not tolerate the pool's {agree(len(texts), 'taint', 'taints')} {listed(texts)}."
    return Reason("TaintNotTolerated", message, {"taints": texts})


def incompatible(shape: Shape, form: RelaxedPod) -> Reason:
    if form.conflict:
        return Reason("IncompatibleRequirements", form.conflict, {"key": None})
    key = shape.clash(form.asked) or ""
    asked = dict(form.asked)[key].text(key)
    own = shape.requirements[key].text(key) if key in shape.requirements else None
    but = f"the pool has {own}" if own else "neither the pool nor any instance type defines that label"
    facts = {"key": key, "pod": asked, "pool": own}
    return Reason("IncompatibleRequirements", f"The pod needs {asked}, but {but}.", facts)


def no_such_domain(key: str | None) -> Reason:
    message = f"The pod's spread or affinity needs a value of {key}, which the pool's nodes do not get."
    return Reason("TopologyUnsatisfiable", message, {"key": key})


def over_limits(supply: PoolCapacity) -> Reason:
    left = _limits_left(supply, supply.shape.usable)
    message = f"No instance type fits what remains of the pool's limits: {_amounts(left)}."
    return Reason("LimitsExceeded", message, {"remaining": left})


def too_few_values(shortfalls: Sequence[Shortfall], moment: str) -> Reason:
    """`moment` is pool, pod or truncation."""
    which = {
        "pool": "the pool's instance types have",
        "pod": "the instance types that suit the pod have",
        "truncation": "the instance types left on the finished NodeClaim have",
    }[moment]
    key, wanted, found = shortfalls[0]
    message = f"minValues asks for {plural(wanted, 'value')} of {key}, and {which} {found or 'none'}."
    if others := [f"{each.key} ({each.found} of {each.wanted})" for each in shortfalls[1:]]:
        message += f" Also short: {listed(others)}."
    if moment == "truncation":
        message += " Karpenter tries no other pool at that point."
    facts = shortfalls[0]._asdict() | {"moment": moment, "keys": [each._asdict() for each in shortfalls]}
    return Reason("MinValuesNotMet", message, facts)


def no_type(supply: PoolCapacity, shape: Shape, among: int, pending: PendingPods | None) -> Reason:
    """`among` are the types that were tried. With no pod, it is the pool's own requirements that leave none."""
    requests = pending.requests if pending else {}
    blocked = supply.clashing(pending.ports) if pending else 0
    holding = supply.holding(requests) & ~blocked if pending else among
    removed = supply.shape.usable & ~among
    if not among & shape.meeting:
        message = _unmet(shape, among)
    elif not among & shape.usable:
        where = [shape.requirements[key].text(key) for key in (ZONE, CAPACITY_TYPE) if key in shape.requirements]
        message = f"No suitable instance type has an available offering{' for ' if where else ''}{listed(where)}."
    elif among & shape.usable & supply.holding(requests):
        message = "A DaemonSet takes one of the pod's host ports on every suitable instance type."
    else:
        message = _too_small(supply, among & shape.usable, requests)
    if wanted := removed & shape.usable & holding:
        message += (
            f" The pool's limits rule out {plural(wanted.bit_count(), 'type')} that would fit "
            f"(left: {_amounts(_limits_left(supply, wanted))})."
        )
    counts = {
        "tried": among,
        "meetRequirements": among & shape.meeting,
        "holdPod": among & holding,
        "haveOffering": among & shape.offered,
        "removedByLimits": removed,
    }
    return Reason("NoInstanceType", message, {name: types.bit_count() for name, types in counts.items()})


def none_in_domain(supply: PoolCapacity, suitable: Shape, shape: Shape, among: int, pending: PendingPods) -> Reason:
    """Some type is `suitable`, but none in the domains of `shape`."""
    reason = no_type(supply, shape, among, pending)
    domains = [each.text(key) for key, each in shape.requirements.items() if suitable.requirements.get(key) != each]
    reason.message = f"Topology spread or pod affinity allows only {listed(domains)}. {reason.message}"
    return reason


def _unmet(shape: Shape, among: int) -> str:
    narrowing = {key: shape.shapes.meeting(key, each) & among for key, each in sorted(shape.requirements.items())}
    keys = [key for key, types in narrowing.items() if not types][:1] or [
        key for key, types in narrowing.items() if types != among
    ]
    texts = listed((shape.requirements[key].text(key) for key in keys), 5)
    whose = (
        "No instance type" if among == shape.shapes.catalogue.everything else "No instance type that the pool allows"
    )
    return f"{whose} has {texts}{' together' if len(keys) > 1 else ''}."


def _too_small(supply: PoolCapacity, types: int, requests: Amounts) -> str:
    for name, amount in requests.items():
        if (most := supply.room(name).most(types)) < amount:
            spare = f"more than {amount_text(name, most)}" if most > 0 else "any"
            return (
                f"The pod needs {amount_text(name, amount)} of {name}, and no suitable instance type has {spare} "
                "left after overhead and DaemonSets."
            )
    asked = {name: amount_text(name, amount) for name, amount in requests.items() if name != "pods"}
    return f"No suitable instance type holds its DaemonSets and the pod{f' ({_amounts(asked)})' if asked else ''}."


def _limits_left(supply: PoolCapacity, types: int) -> dict[str, str]:
    biting = (name for name in supply.remaining if supply.over_limit(name) & types)
    return {name: amount_text(name, max(supply.remaining[name], 0)) for name in biting}


def _amounts(texts: dict[str, str]) -> str:
    return listed((f"{name} {text}" for name, text in texts.items()), 5)
