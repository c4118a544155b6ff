"""Answering the AdmissionReviews of a mutating and a validating webhook."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any

from allocator.cluster.cluster import Cluster
from allocator.enforcement.review import Review
from allocator.enforcement.seen import (
    ObjectName,
    Seen,
    decoded,
    name_of_object,
    names_in,
    possible_cluster_infos,
    with_object,
)
from allocator.kube import Objects
from allocator.kube.kinds import USED_KINDS
from allocator.kube.manifests import CLAIM_KINDS
from allocator.kube.meta import KubeObject
from allocator.kube.paths import Raw, text_at
from allocator.kube.provenance import CollectionRecord
from allocator.kube.reading.text import Unreadable
from allocator.kube.redaction import redact
from allocator.kube.resource import ResourceClaim, ResourceClaimTemplate
from allocator.pipeline.options import read_options
from allocator.pipeline.stages.policy import evaluator_for
from allocator.policy import Decision, Evaluator, Identity, Policies, Policy, PolicySet
from allocator.policy.admission_request import AdmissionRequest
from allocator.policy.cluster_info import ClusterInfo
from allocator.policy.conditions import NOT_KEPT
from allocator.policy.decision import PolicyOutcome
from allocator.policy.outcomes import UNKNOWN
from allocator.values.prose import listed, sentences

_FAILS = "the condition fails"
_NOT_SEEN_YET = "The portal may not have seen that yet: create it first if it is missing, and retry shortly."
_SEVERAL_VERSIONS = (
    "Its namespace, claim or template has had several versions since the last snapshot, and the portal cannot tell "
    "which is stored. Retry after the next snapshot."
)
_NOT_FILLED = "The portal's mutating webhook did not fill that in, so a retry may help."


class _WithDeadline(AdmissionRequest):
    """A request that checks the time before each condition, since only conditions can take long."""

    deadline = math.inf

    def variables(self, names: frozenset[str]) -> Raw:
        if time.monotonic() >= self.deadline:
            raise TimeoutError
        return super().variables(names)


class Admission:
    """A cluster, policies and settings, prepared for any number of reviews and threads. Raises InputError.

    With no cluster, only the rules that need nothing but the pod can be decided. `annotations` are the keys whose
    values a remembered object keeps, as for `read_snapshot`.
    """

    def __init__(
        self,
        cluster: Cluster | None,
        policies: Policies,
        settings: Mapping[str, Any] | None = None,
        annotations: Collection[str] = (),
    ) -> None:
        options = read_options(policies, settings)
        self._cluster = cluster or Cluster(
            Objects(record=CollectionRecord(missing=dict.fromkeys(USED_KINDS, "unread")))
        )
        self._evaluator = evaluator_for(self._cluster, options)
        self._has_snapshot, self._annotations = cluster is not None, annotations
        self._reads_claims = any(map(_reads_claims, self._evaluator.policies))

    def review(
        self, review: Any, mode: str, *, seconds: float | None = None, seen: Sequence[Seen] = ()
    ) -> dict[str, Any]:
        """See `admission_review`."""
        asked = Review(review, mode)
        if asked.stored_kind:
            answer = self._review_object(asked, seconds, seen)
        elif asked.policed:
            answer = self._review_pod(asked, seconds, seen)
        else:
            answer = {"response": asked.reply(), "record": None}
        may_be_stored = mode == "validate" and not asked.dry_run and answer["response"]["response"]["allowed"]
        return answer | {"remember": self._to_remember(asked) if may_be_stored else []}

    def _review_pod(self, asked: Review, seconds: float | None, seen: Sequence[Seen]) -> Raw:
        possible = list(possible_cluster_infos(self._evaluator.around, names_in(asked.object, asked.namespace), seen))

        def pods() -> list[AdmissionRequest]:
            deadline = _deadline(seconds)
            return [_read(asked.object, each, asked.namespace, asked.requester, deadline) for each in possible]

        with suppress(TimeoutError):
            if asked.mode == "mutate":
                return self._mutate(asked, pods()[0])
            return self._validate(self._evaluator, asked, pods())
        # A team must not get round an admin's deny by writing slow conditions.
        with suppress(TimeoutError):
            answer = self._of_admins and self._validate(self._of_admins, asked, pods())
            if answer and answer["record"]["decision"] == "deny":
                return answer
        return self._too_slow(asked, seconds)

    def _too_slow(self, asked: Review, seconds: float | None) -> Raw:
        why = f"the policies' conditions took more than {seconds:g} s"
        return _unchecked(asked, "Deadline", why, deny=self._evaluator.settings.on_unknown == "deny")

    def _review_object(self, asked: Review, seconds: float | None, seen: Sequence[Seen]) -> Raw:
        """A pod takes its devices from whichever object has the name when it is scheduled, not when it was admitted."""
        name = name_of_object(asked)
        version = decoded(asked.object) if name.kind in CLAIM_KINDS and self._reads_claims else None
        if version is None:
            return {"response": asked.reply(), "record": None}
        deadline, empty = _deadline(seconds), type(version)(metadata=version.metadata)
        namespaces = list(
            possible_cluster_infos(self._evaluator.around, [ObjectName("Namespace", asked.namespace)], seen)
        )
        for (pod, requester), around in product(self._pods_that_name(name, seen), namespaces):
            try:
                new, without = (
                    self._evaluator.walk(
                        _read(pod, _only(around, pod, name, each), asked.namespace, requester, deadline)
                    )
                    for each in (version, empty)
                )
            except TimeoutError:
                return self._too_slow(asked, seconds)
            if new.decision == "deny" and without.decision != "deny":
                label = text_at(pod, "metadata", "name") or text_at(pod, "metadata", "generateName")
                message = (
                    f"Pod {asked.namespace}/{label} was admitted with another {name.kind} of this name, and may still "
                    f"be waiting for it. With this one: {_for_others(new).message()} Use another name."
                )
                policy = new.deciding.policy.name if new.deciding else None
                record = asked.record("deny", "WaitingPodDenied", message, policy=policy)
                return {"response": asked.reply(message, decision="deny", policy=policy), "record": record}
        return {"response": asked.reply(), "record": None}

    def _pods_that_name(self, name: ObjectName, seen: Sequence[Seen]) -> Iterator[tuple[Raw, Identity | None]]:
        for each in seen:
            if each.key == name.key_of_pods:
                yield each.document["pod"], Identity(each.document["user"], tuple(each.document["groups"]))
        yield from ((pod, None) for pod in self._pending.get(name, ()))

    @cached_property
    def _pending(self) -> dict[ObjectName, list[Raw]]:
        """The snapshot's pods that have no node, by the claims and templates that they name."""
        found: dict[ObjectName, list[Raw]] = {}
        for (kind, namespace, _), raw in self._cluster.objects.raw.items():
            if kind == "Pod" and text_at(raw, "status", "phase") not in ("Succeeded", "Failed"):
                for name in names_in(raw, namespace)[1:]:
                    found.setdefault(name, []).append(raw)
        return found

    def _to_remember(self, asked: Review) -> list[Seen]:
        with suppress(Unreadable):
            if asked.stored_kind:
                return [Seen(name_of_object(asked).key, redact(asked.object, self._annotations))]
            if asked.policed and asked.operation == "CREATE" and self._reads_claims:
                names = names_in(asked.object, asked.namespace)[1:]
                pod = redact({**asked.object, "apiVersion": "v1", "kind": "Pod"}, self._annotations) if names else {}
                document = {"pod": pod, "user": asked.requester.username, "groups": list(asked.requester.groups)}
                return [Seen(name.key_of_pods, document) for name in names]
        return []

    @cached_property
    def _of_admins(self) -> Evaluator | None:
        """What it denies, the whole set denies too, since teams' allows come last. None if it is the whole set."""
        whole = self._evaluator
        own = PolicySet.of(policy for policy in whole.policies if not policy.team)
        return Evaluator(own, whole.around, whole.settings) if len(own) < len(whole.policies) else None

    def _mutate(self, asked: Review, pod: AdmissionRequest) -> Raw:
        defaulting = self._evaluator.fill(pod)
        filled = [{"policy": each.policy, "field": each.slot.path, "value": each.text} for each in defaulting.taken]
        names = list(dict.fromkeys(each.policy for each in defaulting.taken))
        response = asked.reply("", defaulting.patch, defaulting.warnings, decision="allow", policy=", ".join(names))
        message = f"Filled in {listed(dict.fromkeys(each['field'] for each in filled))}." if filled else ""
        record = asked.record(
            "allow",
            "Filled" if filled else "Unchanged",
            message or "Nothing is filled in.",
            policy=next(iter(names), None),
            policies=sorted({*names, *(each.policy for each in defaulting.unwritten)}),
            filled=filled,
            warnings=defaulting.warnings,
        )
        return {"response": response, "record": record}

    def _validate(self, evaluator: Evaluator, asked: Review, versions: Sequence[AdmissionRequest]) -> Raw:
        """`versions` are the same pod in each of its possible surroundings. Any that is denied decides."""
        decisions = [evaluator.walk(each) for each in versions]
        pod, decision = min(zip(versions, decisions, strict=True), key=lambda pair: pair[1].decision != "deny")
        denied, policy = decision.decision == "deny", decision.deciding.policy.name if decision.deciding else None
        lacks_defaults = denied and asked.operation == "CREATE" and _passes_when_filled(evaluator, pod)
        advice = ""
        if denied and any(each.decision == "allow" for each in decisions):
            advice = _SEVERAL_VERSIONS
        elif denied and (
            _lacks_objects(decision) or (decision.reason == "ConstraintViolated" and not self._has_snapshot)
        ):
            advice = _NOT_SEEN_YET
        elif lacks_defaults:
            advice = _NOT_FILLED
        kept = _for_others(decision)
        audit = [each.remark() for each in kept.recorded]
        named = {each.policy.name for each in (kept.deciding, *kept.recorded, *kept.skipped) if each}
        response = asked.reply(
            sentences(decision.message(), advice) if denied else "",
            warnings=decision.warnings(),
            decision=decision.decision,
            policy=policy,
            audit="; ".join(audit),
        )
        record = asked.record(
            decision.decision,
            decision.reason,
            sentences(kept.message(), advice),
            policy=policy,
            policies=sorted(named | {each.policy for each in kept.defaulting.unwritten}),
            warnings=kept.warnings(),
            audit=audit,
            lacksDefaults=lacks_defaults,
        )
        return {"response": response, "record": record}


def _deadline(seconds: float | None) -> float:
    return math.inf if seconds is None else time.monotonic() + seconds


def _read(
    pod: Any, around: ClusterInfo, namespace: str, requester: Identity | None, deadline: float
) -> AdmissionRequest:
    read = _WithDeadline(pod, around, namespace, requester, around.claims, False, None)
    read.deadline = deadline
    return read


def _only(around: ClusterInfo, pod: Raw, name: ObjectName, version: KubeObject) -> ClusterInfo:
    """With this version under the name. Another claim or template of the pod that is not known counts as empty."""
    for other in names_in(pod, name.reference.partition("/")[0])[1:]:
        if other.reference not in (around.claims if other.kind == "ResourceClaim" else around.templates):
            around = with_object(
                around, other, (ResourceClaim if other.kind == "ResourceClaim" else ResourceClaimTemplate)()
            )
    return with_object(around, name, version)


def _reads_claims(policy: Policy) -> bool:
    rules = policy.rules
    in_condition = rules.condition and "claims" in rules.condition.variables
    return policy.enforced and bool(rules.devices or in_condition or policy.allowed.device_class_names)


def _lacks_objects(decision: Decision) -> bool:
    """Whether an enforced policy that was reached could not be decided because an object is missing."""
    undecided = [
        (n, each) for n, each in decision.findings.items() if each.outcome == "unknown" and each.policy.enforced
    ]
    details = [ground.detail for _, each in undecided for ground in each.grounds]
    details += (
        check.detail for n, _ in undecided for _, check in decision.rule_results.checks(n) if check.outcome == UNKNOWN
    )
    return any(not each.startswith((_FAILS, NOT_KEPT)) for each in details)


def _passes_when_filled(evaluator: Evaluator, pod: AdmissionRequest) -> bool:
    with suppress(TimeoutError):
        return bool(evaluator.fill(pod).patch) and evaluator.decide(pod).decision == "allow"
    return False


def _for_others(decision: Decision) -> Decision:
    """Without the text of CEL errors, which can quote any part of the pod, its environment included."""

    def discreet(finding: PolicyOutcome) -> PolicyOutcome:
        grounds = [each._replace(detail=_FAILS) if each.detail.startswith(_FAILS) else each for each in finding.grounds]
        return finding._replace(grounds=grounds)

    return dataclasses.replace(
        decision,
        deciding=decision.deciding and discreet(decision.deciding),
        recorded=list(map(discreet, decision.recorded)),
        skipped=list(map(discreet, decision.skipped)),
    )


def admission_review(
    cluster: Cluster | None,
    policies: Policies,
    review: Any,
    mode: str,
    *,
    settings: Mapping[str, Any] | None = None,
    seconds: float | None = None,
    seen: Sequence[Seen] = (),
) -> dict[str, Any]:
    """Answer an AdmissionReview, in `mode` mutate or validate. Raises InputError unless it is a v1 review with a uid.

    Gives `{"response": the AdmissionReview to send back, "record": None for a request that is not policed, else
    {"uid", "mode", "operation", "namespace", "name", "user", "dryRun", "decision": "allow" | "deny" | "unchecked",
    "reason", "policy", "policies": all that decided, filled in, warned or recorded, "message", "filled", "warnings",
    "audit", "lacksDefaults": whether a denied pod would pass after mutate}, "remember": Seen entries to keep}`.
    `seen` are those kept under the `review_keys`, oldest first.

    No condition is started after `seconds`. The admins' policies alone then get as long again, and
    unless they deny the pod, its fate follows `onUnknown`.
    """
    return Admission(cluster, policies, settings).review(review, mode, seconds=seconds, seen=seen)


def unchecked_review(review: Any, mode: str, reason: str, why: str, *, deny: bool = False) -> dict[str, Any]:
    """As `admission_review`, for a pod that cannot be judged: it passes with a warning, unless validate is to `deny`.

    `reason` is a code, and `why` a clause.
    """
    asked = Review(review, mode)
    if asked.policed or (asked.stored_kind and deny):
        return _unchecked(asked, reason, why, deny)
    return {"response": asked.reply(), "record": None}


def _unchecked(asked: Review, reason: str, why: str, deny: bool) -> Raw:
    if deny and asked.mode == "validate":
        message = f"The request could not be checked, and onUnknown is deny: {why}. Retry shortly."
        return {"response": asked.reply(message, decision="deny"), "record": asked.record("deny", reason, message)}
    message = f"The pod {'got no defaults' if asked.mode == 'mutate' else 'was not checked'}: {why}."
    response = asked.reply(warnings=[f"dra-portal: {message}"], decision="unchecked")
    return {"response": response, "record": asked.record("unchecked", reason, message)}
