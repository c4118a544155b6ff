"""What the stages around the nodes mean for a workload of a report. Older reports have none of their keys."""

from dra_portal.snapshots.tables import Row

_STOPPED = ("denied", "inadmissible", "queued")


def _simulated_verdict(workload: Row) -> str:
    """The verdict, or the one that an uncertainty has set aside."""
    facts = workload["cause"]["facts"] if workload["cause"] else {}
    return str(facts.get("simulatedVerdict") or workload["verdict"])


def _decided_elsewhere(workload: Row) -> bool:
    """Whether its verdict is that of policy, Kueue or Karpenter."""
    if (verdict := _simulated_verdict(workload)) != "unknown":
        return verdict in (*_STOPPED, "provisionable")
    policy, kueue, launch = (workload.get(stage) or {} for stage in ("policy", "kueue", "provisioning"))
    doubted = kueue.get("certain") is False and bool(kueue["findings"])
    return doubted or launch.get("outcome") == "unknown" or policy.get("decision") == "undetermined"


def reaches_nodes(workload: Row) -> bool:
    """Kueue may admit only some replicas, and those go on."""
    tried = workload["placements"] or workload["schedulerMessage"]
    return bool(workload["replicas"]["wanted"] and (tried or not _decided_elsewhere(workload)))


def verdict_on_nodes(workload: Row) -> str:
    """That of the pods which reach the nodes that exist."""
    if not _decided_elsewhere(workload):
        return _simulated_verdict(workload)
    return "unschedulable" if workload["schedulerMessage"] else "schedulable"


def gating_workload(workload: Row) -> str | None:
    """For a pod that Kueue's gate holds back, its Workload as `namespace/name`."""
    if workload["kind"] != "Pod" or workload["verdict"] != "queued" or not workload["cause"]:
        return None
    name: str | None = workload["cause"]["facts"].get("workload")
    return name


def with_workloads(workloads: list[Row]) -> list[Row]:
    """Marks each gated pod whose Workload is listed too, so that the two count as one."""
    listed = {f"{each['namespace']}/{each['name']}" for each in workloads if each["kind"] == "Workload"}
    return [each | {"countedWith": name} if (name := gating_workload(each)) in listed else each for each in workloads]
