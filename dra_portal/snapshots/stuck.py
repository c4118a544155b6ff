"""A snapshot's stuck workloads: which reach the nodes, which count as one, and their totals by cause."""

from collections.abc import Mapping, Sequence
from typing import Any

from dra_portal.snapshots.listings import COUNTS
from dra_portal.snapshots.tables import Row, Table

MAX_EXAMPLES = 3
MAX_CLASSES = 100
MANY = 3


def reaches_nodes(workload: Row) -> bool:
    """Whether nodes are tried for it. Kueue or a quota may admit only some replicas, and those go on."""
    if workload["verdict"] == "notStarted":
        return False
    tried = workload["placements"] or workload["schedulerMessage"]
    return bool(workload["replicas"]["wanted"] and (tried or workload["decidedBy"] in ("scheduler", None)))


def verdict_on_nodes(workload: Row) -> str:
    """That of the pods which reach the nodes that exist."""
    if workload["decidedBy"] not in ("scheduler", None) or workload["verdict"] == "preempting":
        return "unschedulable" if workload["schedulerMessage"] else "schedulable"
    facts = workload["cause"]["facts"] if workload["cause"] else {}
    return str(facts.get("simulatedVerdict") or workload["verdict"])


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


def really_stuck(workloads: Sequence[Row]) -> list[Row]:
    """A pending workload that fits is not stuck: the scheduler may not have reached it yet."""
    return [each for each in workloads if "countedWith" not in each and each["verdict"] != "schedulable"]


def digest(workloads: Sequence[Row], by_class: Sequence[Row]) -> dict[str, Any]:
    stuck, gated = really_stuck(workloads), sum("countedWith" in each for each in workloads)
    classes = [{key: row[key] for key in ("name", *COUNTS)} for row in busiest_first(by_class)[:MAX_CLASSES]]
    return {"stuck": len(stuck), "gated": gated, "causes": _by_cause(stuck), "classes": classes}


def by_owner(table: Table, query: Mapping[str, Any]) -> list[list[int]]:
    """The numbers of the rows, with an owner's pods together if they have the same answer.

    What waiting cannot help comes first, and then what has waited longest.
    """
    owner, summary, helps, since = map(table.column, ("owner", "summary", "waitingHelps", "since"))
    verdict = table.column("verdict")
    groups: dict[object, list[int]] = {}
    for number in sorted(table.numbers(query), key=lambda each: since[each] or ("~",)):
        groups.setdefault((owner[number], summary[number]) if owner[number] else number, []).append(number)
    ranks = {("false",): 0, (): 1, ("true",): 2}
    return sorted(groups.values(), key=lambda group: (verdict[group[0]] == ("schedulable",), ranks[helps[group[0]]]))


def shared_causes(table: Table) -> list[Row]:
    """The sentences that explain several owners at once, where waiting cannot help."""
    owner, summary, helps, cause = map(table.column, ("owner", "summary", "waitingHelps", "cause.code"))
    owners: dict[tuple[str, ...], set[object]] = {}
    for number in (each for each in range(len(table)) if helps[each] == ("false",) and cause[each]):
        owners.setdefault(cause[number] + summary[number], set()).add(owner[number] or number)
    largest = sorted(owners.items(), key=lambda pair: -len(pair[1]))[:MAX_EXAMPLES]
    return [{"cause": code, "summary": text, "count": len(own)} for (code, text), own in largest if len(own) >= MANY]


def busiest_first(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (-row["held"], -row["total"]))


def _by_cause(stuck: Sequence[Row]) -> list[Row]:
    groups: dict[str | None, list[Row]] = {}
    for each in stuck:
        groups.setdefault(each["cause"]["code"] if each["cause"] else None, []).append(each)
    return [
        {
            "cause": cause,
            "count": len(group),
            "waitingHelps": sum(each["waitingHelps"] is True for each in group),
            "waitingUnknown": sum(each["waitingHelps"] is None for each in group),
            "provisionable": sum(each["verdict"] == "provisionable" for each in group),
            "examples": [{key: each[key] for key in ("kind", "namespace", "name")} for each in group[:MAX_EXAMPLES]],
        }
        for cause, group in sorted(groups.items(), key=lambda pair: -len(pair[1]))
    ]
