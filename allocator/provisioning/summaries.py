"""A result's outcome in a sentence, and the settings that might change it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from allocator.provisioning.notes import LEARNED
from allocator.provisioning.reasons import rests_on_types
from allocator.values.prose import listed, plural

Data = Mapping[str, Any]
# The later a check comes, the nearer the pool was to taking the pod.
_NEARNESS = (
    "TaintNotTolerated", "IncompatibleRequirements", "LimitsExceeded", "NoInstanceType", "MinValuesNotMet", "NoDevices",
)  # fmt: skip
_UNSEEN = " That rests on instance types learned from nodes, and Karpenter may have others."


def price_text(price: float | None) -> str:
    if price is None:
        return "unknown"
    text = f"{price:,.4f}"
    return text[:-2] + text[-2:].rstrip("0")


def conclusion(result: Data, blocked: bool) -> tuple[str, str]:
    """The outcome and the summary. `blocked` says that no unplaced pod is one that Karpenter would be asked about."""
    wanted, done = result["wanted"], result["provisioned"]
    if not wanted:
        return "skipped", "No pod needs a new node."
    if not done:
        return "skipped" if blocked else "failed", f"Karpenter would launch no node. {_nearest(result)}"
    types: Counter[str] = Counter()
    for each in result["launches"]:
        types[each["instanceType"]] += each["count"]
    nodes = listed(name if result["nodeClaimCount"] == 1 else f"{count:,} of {name}" for name, count in types.items())
    pods = plural(done, "pod") if done == wanted else f"{done:,} of {wanted:,} pods"
    price = result["hourlyPrice"]
    cost = "at a price that is not known" if price is None else f"at about {price_text(price)} an hour"
    relaxed = ", with minValues lowered" * any(each["minValuesRelaxed"] for each in result["launches"])
    shared = f", shared with {listed(result['sharedWith'], 2)}" if result["sharedWith"] else ""
    summary = f"Karpenter would launch {plural(result['nodeClaimCount'], 'node')} ({nodes}) for {pods}, {cost}"
    summary += f"{relaxed}{shared}."
    return ("provisioned", summary) if done == wanted else ("partial", f"{summary} {_nearest(result)}")


def _nearest(result: Data) -> str:
    reasons = result["unplaced"][0]["reasons"]
    best = max(reasons, key=lambda each: _NEARNESS.index(each["code"]) if each["code"] in _NEARNESS else -1)
    if best["pool"] is None:
        return str(best["message"])
    others = f", the nearest of {len(reasons)}" * (len(reasons) > 1)
    learned = any(each["code"] == LEARNED for each in result["notes"])
    doubt = _UNSEEN * (learned and any(rests_on_types(each["code"], each["facts"]) for each in reasons))
    return f"Pool {best['pool']}{others}: {best['message']}{doubt}"


def setting_proposals(result: Data) -> Iterator[tuple[str, dict[str, Any]]]:
    """Settings under which unplaced pods might get a node, the smaller change first. Only a re-run proves one."""
    codes = {reason["code"] for group in result["unplaced"] for reason in group["reasons"]}
    relax, simulate = {"minValuesPolicy": "BestEffort"}, {"dra": "simulate"}
    relaxing = "`--min-values-policy=BestEffort`"
    simulating = "`--ignore-dra-requests=false` (v1.14 or later, with a provider that supplies slice templates)"
    strict = result["settings"]["minValuesPolicy"] == "Strict"
    if strict and "MinValuesNotMet" in codes:
        yield f"Run Karpenter with {relaxing}, so that it lowers minValues on the NodeClaim.", relax
    if "DRANotSupported" in codes:
        yield f"Run Karpenter with {simulating}, so that it launches nodes for pods with claims.", simulate
        if strict:
            yield f"Run Karpenter with {relaxing} and {simulating}.", relax | simulate
