"""The policy stage: fill in defaults, then walk the SchedulingPolicies."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

from allocator.kube import Caveat, Uncertainty
from allocator.kube.paths import Raw, render
from allocator.nodes.node_pools import read_pools
from allocator.nodes.table import NodeTable
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.extended import serving_classes
from allocator.pipeline.passage import Passage, Refusal
from allocator.pipeline.state import State
from allocator.pipeline.subjects import Replicas, Subject
from allocator.pipeline.work import Work
from allocator.policy import Judge, PolicySet, Ruling, Settings, merge_policies, read_requester
from allocator.policy.applicant import Applicant
from allocator.policy.filling import NOT_WRITTEN, apply_to
from allocator.policy.identity import controller_of, read_grants
from allocator.policy.reach import Reach
from allocator.policy.ruling import unpoliced
from allocator.policy.surroundings import Surroundings, default_class, priority_classes
from allocator.values.prose import listed

_JUDGES_KEPT = 4
_judges: WeakKeyDictionary[Cluster, dict[object, Judge]] = WeakKeyDictionary()
_SECOND_WALK = "This is the second walk, on the pod as Kueue changed it."
_AUDIT = "It was admitted already, so this only says what would happen if it were created now."
_STAND_IN = "A pod that only names it, and sets nothing else, was judged in its place."
_CLAIM_SPECS = {"ResourceClaim": "spec.devices.requests", "ResourceClaimTemplate": "spec.spec.devices.requests"}


def judge_for(cluster: Cluster, policies: PolicySet, settings: Settings, well_known: Collection[str] = ()) -> Judge:
    """The judge of these policies and the cluster's own. The last few are kept for as long as the cluster is.

    `well_known` are the node labels that the instance catalogue defines, which a NodePool may leave open.
    """
    key, known = (policies, settings, frozenset(well_known)), _judges.get(cluster, {})
    if key in known:
        return known[key]
    judge = Judge(merge_policies(policies, cluster.objects), _surroundings(cluster, key[2]), settings)
    # A new dict each time, so that no other thread sees one change.
    _judges[cluster] = dict([*known.items(), (key, judge)][-_JUDGES_KEPT:])
    return judge


def _surroundings(cluster: Cluster, well_known: Collection[str]) -> Surroundings:
    objects, inferred = cluster.objects, cluster.nodes_inferred and bool(cluster.objects.nodes)
    reach = Reach(NodeTable(()) if inferred else cluster.table, read_pools(objects), inferred, well_known)
    return Surroundings(
        namespaces=cluster.namespaces,
        claims=cluster.state.claims,
        templates=cluster.templates,
        serving=serving_classes(cluster),
        priority_classes=priority_classes(objects),
        default_class=default_class(objects),
        grants=read_grants(objects),
        reach=reach,
        missing_kinds=objects.record.missing,
    )


class Policing:
    """The cluster's own policies count beside `policies`. Raises InputError for a bad `requester`."""

    def __init__(
        self,
        work: Work,
        cluster: Cluster,
        policies: PolicySet,
        settings: Settings,
        requester: object = None,
        well_known: Collection[str] = (),
    ) -> None:
        self._work, self._requester = work, read_requester(requester)
        self._find_judge = partial(judge_for, cluster, policies, settings, well_known)
        self._stored = cluster.objects.raw
        self.idle = not (policies or policies.caveats or cluster.objects.of_kind("SchedulingPolicy")) and (
            settings.no_match_action == "allow"
        )

    @cached_property
    def _judge(self) -> Judge:
        return self._find_judge()

    def admit(self, subject: Subject, state: State) -> Passage:
        if self.idle:
            return Passage(subject, unpoliced())
        rulings = self._rule(subject, state, self._judge.decide)
        sets = (
            dataclasses.replace(replicas, pod=apply_to(replicas.pod, ruling.filling))
            for replicas, ruling in zip(subject.sets, rulings, strict=True)
        )
        filled = dataclasses.replace(subject, sets=tuple(sets))
        return self._passage(filled, _results(subject, rulings), self._doubts(subject, state, rulings))

    def recheck(self, subject: Subject, state: State, earlier: Passage) -> Passage:
        """Walk again, without filling in, after Kueue has changed the pods."""
        if self.idle or not subject.sets:
            return Passage(subject, earlier.result, None, earlier.caveats)
        rulings = self._rule(subject, state, self._judge.walk)
        results = _results(subject, rulings)
        first = {each["name"]: each for each in earlier.result.get("podSets", ())}
        for replicas, result in zip(subject.sets, results, strict=True):
            before = first.get(replicas.name, earlier.result)
            result |= {
                "patch": before["patch"],
                "filled": before["filled"],
                "note": _SECOND_WALK + " The patch is from the first." * bool(before["patch"]),
                "secondWalk": True,
            }
            unwritten = [each for each in before["warnings"] if NOT_WRITTEN in each]
            result["warnings"] = [*unwritten, *result["warnings"]]
            if result["decision"] == "deny":
                result["summary"] += " It passed until Kueue added its flavor's node selector and tolerations."
        return self._passage(subject, results, self._doubts(subject, state, rulings))

    def audit(self, subject: Subject, state: State) -> Passage:
        """What would happen to a stored pod if it were created now. It is neither refused nor changed."""
        if self.idle:
            return Passage(subject, unpoliced())
        results = _results(subject, self._rule(subject, state, self._judge.decide, stored=True))
        for result in results:
            result |= {"note": " ".join(filter(None, [_AUDIT, result["note"]])), "auditOnly": True}
            if result["decision"] == "deny":
                result["summary"] = f"It would be denied if it were created now. {result['summary']}"
        return Passage(subject, _combined(subject, results), None, self._judge.policies.caveats)

    def _rule(
        self, subject: Subject, state: State, step: Callable[[Applicant], Ruling], stored: bool = False
    ) -> list[Ruling]:
        self._work.control.stop_if_cancelled()
        read = partial(self._judge.read, requester=None if stored else self._requester, claims=state.claims)
        return [step(read(self._document(each, stored), stored=stored, typed=each.pod)) for each in subject.sets]

    def _document(self, replicas: Replicas, stored: bool) -> Raw:
        if stored:
            return replicas.written or self._stored.get(replicas.pod.key) or replicas.document()
        document = replicas.document()
        # The API server names the account before any webhook sees the pod.
        spec = document["spec"]
        account = spec.get("serviceAccountName") or spec.get("serviceAccount") or "default"
        return document | {"spec": spec | {"serviceAccountName": account}}

    def _passage(self, subject: Subject, results: list[Raw], doubts: list[Caveat]) -> Passage:
        result, caveats = _combined(subject, results), (*self._judge.policies.caveats, *doubts)
        if result["decision"] != "deny":
            return Passage(subject, result, None, caveats)
        facts = {"policy": result["decidingPolicy"], "rule": result["rule"], "field": result["field"]}
        refusal = Refusal("denied", result["reason"], result["summary"], result["summary"], False, facts)
        return Passage(dataclasses.replace(subject, sets=()), result, refusal, caveats)

    def _doubts(self, subject: Subject, state: State, rulings: Sequence[Ruling]) -> list[Caveat]:
        if not (self._requester and subject.kind != "Pod" and subject.document):
            return []
        names = dict.fromkeys(name for ruling in rulings for name in ruling.read_requester())
        message = (
            f"The pods of a {subject.kind} are created by a controller, which in a live cluster is the requester. "
            f"The one given here may change the outcome of {listed(names)}."
        )
        if not names:
            return []
        read = partial(self._judge.read, requester=controller_of(subject.kind), claims=state.claims)
        live = (self._judge.decide(read(self._document(each, False), typed=each.pod)) for each in subject.sets)
        if any(ruling.decision == "deny" for ruling in live):
            return [Uncertainty("ControllerIsRequester", f"{message} With the controller as requester, it is denied.")]
        return [Caveat("ControllerIsRequester", message)]


def _results(subject: Subject, rulings: Sequence[Ruling]) -> list[Raw]:
    return [
        ruling.to_dict(partial(_own_path, subject, replicas)) | ({} if replicas.path else {"note": _STAND_IN})
        for replicas, ruling in zip(subject.sets, rulings, strict=True)
    ]


def _own_path(subject: Subject, replicas: Replicas, field: str) -> str:
    """The path of a pod's field in the object that the user wrote."""
    if replicas.path is None:
        return _CLAIM_SPECS.get(subject.kind, field) if field.startswith("spec.resourceClaims") else field
    if field == "metadata.namespace" or not field.startswith(("spec", "metadata")):
        return field
    return render((*replicas.path[:-1], field))


def _combined(subject: Subject, results: list[Raw]) -> dict[str, Any]:
    """That of the first pod set that is denied, else of the first with something to say."""
    if len(results) < 2:
        return results[0] if results else unpoliced()
    named = [{"name": replicas.name} | result for replicas, result in zip(subject.sets, results, strict=True)]
    deciding = min(results, key=lambda r: (r["decision"] != "deny", not r["warnings"], not r["patch"], not r["rule"]))
    return deciding | {"podSets": named}
