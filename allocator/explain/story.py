"""What the stages before and after the nodes add to a workload's part of a report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from allocator.explain.uncertain import with_certainty
from allocator.explain.wording.phrases import lower, sentences
from allocator.pipeline.certainty import certainty_of
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.road import VERDICTS, Journey
from allocator.values.prose import listed

Answer = dict[str, Any]
STAGES = ("policy", "kueue", "provisioning")
_NO_CATALOGUE = "Karpenter may add a node, but without an instance catalogue that cannot be told."
_STOCK = "A stock Karpenter adds no node for claims."
_UNCOUNTED = "Kueue's quota is not counted in that."


def with_stages(answer: Answer, journey: Journey, cluster: Cluster) -> Answer:
    """A workload's whole answer, from that for the pods that got to the nodes."""
    return with_certainty(_as_simulated(answer, journey), certainty_of(journey, cluster))


def _as_simulated(answer: Answer, journey: Journey) -> Answer:
    admission, refusal = journey.admission, journey.admission.refusal
    kueue = admission.kueue.result if admission.kueue else None
    caveats = [each.to_dict() for each in admission.caveats]
    if journey.placing.stuck and journey.provisioning:
        caveats += _doubts(journey.provisioning)
    told: Answer = answer | {
        "verdict": journey.verdict,
        "summary": _placing_summary(answer, journey),
        "replicas": answer["replicas"] | {"wanted": admission.subject.wanted},
        "caveats": answer["caveats"] + [each for each in caveats if each not in answer["caveats"]],
        "policy": admission.policy.result,
        "kueue": kueue,
        "provisioning": journey.provisioning,
    }
    if told.get("headroom") and kueue and kueue["verdict"] != "notManaged":
        told["headroom"] = told["headroom"] | {"summary": sentences(told["headroom"]["summary"], _UNCOUNTED)}
    told["summary"] = sentences(told["summary"], *_said(told, "LaterPodsFit"))
    if refusal is None:
        return told
    some = journey.placing.subject.wanted
    told["summary"] = sentences(refusal.summary, some and f"Of those admitted, {lower(told['summary'])}")
    if journey.verdict == refusal.verdict:
        told["cause"] = {"code": refusal.code, "message": refusal.message, "facts": refusal.facts}
        told["summary"] = sentences(told["summary"], *_said(told, "StuckAfterQuota"))
    return told


def _said(answer: Answer, code: str) -> list[str]:
    """A caveat without which the summary would mislead."""
    return [each["message"] for each in answer["caveats"] if each["code"] == code]


def _placing_summary(answer: Answer, journey: Journey) -> str:
    summary, launch = answer["summary"], journey.provisioning
    if not journey.placing.stuck:
        return str(summary)
    if journey.placing_verdict == "provisionable":
        assert launch
        bare = not journey.placing.nodes
        return sentences(
            launch["summary"], "There is no node yet." if bare else f"On the nodes that exist, {lower(summary)}"
        )
    return sentences(summary, _added_selectors(answer, journey), _holds_quota(journey), no_launch(launch))


def _doubts(launch: Answer) -> list[dict[str, str]]:
    if launch["missing"] == "catalogue":
        return [{"code": "NoCatalogue", "message": _NO_CATALOGUE}]
    return [] if is_stock(launch) else [each for each in launch["notes"] if each["code"] != "LaunchEstimated"]


def is_stock(launch: Answer) -> bool:
    """Whether Karpenter fails only because it passes over pods with claims."""
    codes = {reason["code"] for group in launch["unplaced"] for reason in group["reasons"]}
    return launch["outcome"] == "failed" and codes == {"DRANotSupported"}


def no_launch(launch: Answer | None) -> str:
    """Why Karpenter adds no node for pods that fit on none; empty if the cluster does not use it."""
    if launch and launch["missing"] == "catalogue":
        return _NO_CATALOGUE
    if not launch or launch["outcome"] == "skipped":
        return ""
    return _STOCK if is_stock(launch) else str(launch["summary"])


def _added_selectors(answer: Answer, journey: Journey) -> str:
    """The user will look in vain in their own manifest for a node selector that a stage added."""
    stuck, admission = journey.placing.stuck_set, journey.admission
    if not (stuck and answer["cause"] and answer["cause"]["code"] == "NodeAffinity"):
        return ""
    written = next(each for each in admission.subject.sets if each.name == stuck.name).pod.spec.node_selector
    policy = admission.policy.result
    filled = [each for result in policy.get("podSets", [policy]) for each in result["filled"]]
    added: dict[str, list[str]] = {}
    for key, value in stuck.pod.spec.node_selector.items():
        if key not in written:
            by = (f"Policy {each['policy']}" for each in filled if each["field"].endswith(f"nodeSelector[{key}]"))
            added.setdefault(next(by, "Its Kueue flavor"), []).append(f"`{key}={value}`")
    return sentences(*(f"{who} adds {listed(labels)} to its node selector." for who, labels in added.items()))


def _holds_quota(journey: Journey) -> str:
    kueue = journey.admission.kueue
    if not kueue or journey.placing.verdict == "unknown" or kueue.result["verdict"] == "notManaged":
        return ""
    queue = kueue.result["clusterQueue"]
    subject = journey.admission.subject
    where = f" in ClusterQueue {queue}" if queue else ""
    if subject.stored and subject.kind == "Workload":
        return f"Once admitted, it would hold quota{where} while it is pending."
    return f"It holds quota{where} while it is pending."


def deciding(workloads: Sequence[Answer]) -> Answer:
    """The report's own keys for the stages: those of the first workload with the worst verdict."""
    if not workloads:
        return dict.fromkeys(STAGES)
    worst = min(workloads, key=lambda each: VERDICTS.index(each["verdict"]))
    return {stage: worst.get(stage) for stage in STAGES}
