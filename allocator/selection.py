"""Why one workload, or those of one namespace, have not started: the part of a diagnosis that a name selects."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from allocator.anonymizing.tenants import names_a_neighbour
from allocator.cluster.cluster import Cluster
from allocator.devices.budget import Control
from allocator.diagnosis import Diagnosis
from allocator.kube import InputError, Problem
from allocator.kube.core import Pod
from allocator.kube.kinds import kind_of
from allocator.kube.objects import ObjectKey, namespaced_key, object_text
from allocator.kube.paths import Raw, dig, list_at, text_at
from allocator.policy import Policies
from allocator.report.records import from_json
from allocator.report.whole import Report
from allocator.report.workloads import ReplicaCounts, WorkloadReport
from allocator.values.prose import did_you_mean, listed, plural

_SHORT_NAMES = {
    "po": "pod", "deploy": "deployment", "rs": "replicaset", "sts": "statefulset", "ds": "daemonset", "cj": "cronjob",
    "rc": "replicationcontroller", "wl": "workload", "lws": "leaderworkerset", "vcjob": "volcanojob",
    "vj": "volcanojob",
}  # fmt: skip
_WORD = r"[\w./-]"
_REQUIREMENT = re.compile(
    rf"\s*(?:(?P<absent>!)\s*)?(?P<key>{_WORD}+)\s*"
    rf"(?:(?P<equality>==?|!=)\s*(?P<value>{_WORD}*)|(?<=\s)(?P<membership>in|notin)\s*\((?P<values>[^()]*)\))?\s*"
)
Labels = Mapping[str, str]


def why(
    cluster: Cluster,
    target: str | None = None,
    *,
    namespace: str | Collection[str] | None = None,
    selector: str | None = None,
    policies: Policies = None,
    settings: Mapping[str, object] | None = None,
    diagnosed: Iterable[Mapping[str, Any]] | None = None,
    control: Control | None = None,
) -> Report:
    """Explain what has not started of `TYPE/NAME` or `NAME`, or else of everything. Raises InputError.

    `selector` is as kubectl's `-l`. Given the `workloads` of an earlier diagnosis as `diagnosed`, it explains nothing
    anew. A target of which nothing waits is listed too, with what became of its pods.
    """
    labels, within = _labels_of_all(cluster), [namespace] if isinstance(namespace, str) else namespace
    named = _named(cluster, labels, target, within) if target else None
    wanted = _requirements(selector) if selector else []
    roots = [key for key in named or labels if _matches(wanted, labels[key])]
    members = {root: _members(cluster, root) for root in roots} if target or selector else {}
    selected = set().union(*members.values())

    def is_selected(key: ObjectKey) -> bool:
        return (within is None or key[1] in within) and (key in selected or not (target or selector))

    diagnosis = Diagnosis(cluster, policies=policies, settings=settings, control=control)
    if diagnosed is None:
        keys = [(each.kind, each.namespace, each.name) for each in diagnosis.pending]
        stuck = [diagnosis.explain(number) for number, key in enumerate(keys) if is_selected(key)]
    else:
        rows = [row for row in diagnosed if is_selected((row["kind"], row["namespace"], row["name"]))]
        stuck = from_json(rows, list[WorkloadReport])
    waiting = {(each.kind, each.namespace, each.name) for each in stuck}
    settled = [_settled(cluster, root) for root in (roots if target else ()) if members[root].isdisjoint(waiting)]
    report = diagnosis.report([*stuck, *settled])
    report.findings = []
    return report


def _labels_of_all(cluster: Cluster) -> dict[ObjectKey, Labels | None]:
    """Everything that can be asked about. Of an owner that the snapshot lacks, only the name is known."""
    untyped = {namespaced_key(raw): raw for raw in cluster.objects.of_kind("Workload")} | cluster.controllers.by_key
    found: dict[ObjectKey, Labels | None] = dict.fromkeys(cluster.controllers.pods_by_owner)
    found |= {
        key: own if isinstance(own := dig(raw, "metadata", "labels"), dict) else {} for key, raw in untyped.items()
    }
    return found | {each.key: each.metadata.labels for each in (*cluster.objects.pods, *cluster.objects.claims)}


def _named(
    cluster: Cluster, known: Iterable[ObjectKey], target: str, within: Collection[str] | None
) -> list[ObjectKey]:
    written, _, name = target.rpartition("/")
    word = written.lower().partition(".")[0]
    word = _SHORT_NAMES.get(word, word)
    of_type = [key for key in known if not word or word in (key[0].lower(), f"{key[0].lower()}s")]
    in_reach = [key for key in of_type if within is None or key[1] in within]
    if found := [key for key in in_reach if key[2] == name]:
        # A bare name may be that of a pod and of its claim, and an unused claim is not what is meant.
        return [key for key in found if key[0] != "ResourceClaim"] or found
    elsewhere = sorted({key[1] for key in of_type if key[2] == name and not names_a_neighbour(key[1])})
    hint = f"; there is one in {listed(elsewhere)}" if elsewhere else did_you_mean(name, {key[2] for key in in_reach})
    gap = cluster.objects.record.gap(*cluster.objects.record.missing)
    message = f"there is no {written or 'workload'} `{name}`{f' in namespace {listed(within)}' if within else ''}{hint}"
    raise InputError(Problem("", "", None, f"{message}. {gap}" if gap else message))


def _members(cluster: Cluster, root: ObjectKey) -> set[ObjectKey]:
    """The keys under which a diagnosis may list what belongs to this object."""
    if root[0] in ("Pod", "ResourceClaim"):
        return {root}
    controllers, keys = cluster.controllers, [root]
    for each in keys:
        keys += (child for child in controllers.children.get(each, ()) if child not in keys)
    found = {*keys, controllers.top_owner(root), *(pod.key for pod in controllers.pods_of(root))}
    in_namespace = cluster.objects.in_namespace("Workload", root[1])
    return found | {namespaced_key(raw) for raw in in_namespace if not found.isdisjoint(_owners(raw, root[1]))}


def _owners(raw: Raw, namespace: str) -> list[ObjectKey]:
    return [(kind_of(each), namespace, text_at(each, "name")) for each in list_at(raw, "metadata", "ownerReferences")]


def _settled(cluster: Cluster, key: ObjectKey) -> WorkloadReport:
    """For an object of which nothing waits. It is only fine if it has pods that run, or that have all succeeded."""
    pods = cluster.controllers.pods_of(key)
    states = Counter(map(_state, pods))
    running = states["on a node"]
    report = WorkloadReport(*key, "schedulable", "", ReplicaCounts(running, running))
    if key[0] in ("ResourceClaim", "Workload"):
        report.summary = "It is not waiting. Ask about its pods to see whether they have started."
    elif pods:
        told = listed(f"{count:,} {state}" for state, count in states.items())
        report.summary = f"Nothing of it is waiting. It has {plural(len(pods), 'pod')}: {told}."
        report.running = bool(running)
        report.verdict = "schedulable" if running or states.keys() == {"succeeded"} else "unknown"
    else:
        reason = (
            "It is suspended" if dig(cluster.controllers.by_key.get(key), "spec", "suspend") else "It asks for none"
        )
        report.verdict, report.summary = "unknown", f"{object_text(key)} has no pods. {reason}, or it has ended."
    return report


def _state(pod: Pod) -> str:
    if pod.status.phase in ("Succeeded", "Failed"):
        return pod.status.phase.lower()
    return "on a node" if pod.spec.node_name else "being deleted"


def _requirements(selector: str) -> list[re.Match[str]]:
    found = [_REQUIREMENT.fullmatch(each) for each in re.split(r",(?![^()]*\))", selector)]
    if not all(each and not (each["absent"] and (each["equality"] or each["membership"])) for each in found):
        message = "write it as for kubectl, such as `app=web,tier!=test` or `team in (a,b)`"
        raise InputError(Problem("", "selector", None, message))
    return [each for each in found if each]


def _matches(requirements: list[re.Match[str]], labels: Labels | None) -> bool:
    return not requirements or (labels is not None and all(_holds(each, labels) for each in requirements))


def _holds(requirement: re.Match[str], labels: Labels) -> bool:
    value = labels.get(requirement["key"])
    if requirement["equality"]:
        return (value == requirement["value"]) == (requirement["equality"] != "!=")
    if requirement["membership"]:
        return (value in [each.strip() for each in requirement["values"].split(",")]) == (
            requirement["membership"] == "in"
        )
    return (value is None) == bool(requirement["absent"])
