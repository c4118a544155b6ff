"""Answering the AdmissionReviews of a mutating and a validating webhook."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from allocator.explain.enforcing.review import Review
from allocator.kube.paths import Raw
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.policing import judge_for
from allocator.pipeline.settings import read_terms
from allocator.policy import Judge, Policies, PolicySet, Ruling
from allocator.policy.applicant import Applicant
from allocator.policy.ruling import Finding
from allocator.values.prose import listed

_FAILS = "the condition fails"


class _Hurried(Applicant):
    """Conditions are all that can take long, and each starts by asking for its variables."""

    deadline = float("inf")

    def variables(self, names: frozenset[str]) -> Raw:
        if time.monotonic() >= self.deadline:
            raise TimeoutError
        return super().variables(names)


class Admission:
    """A cluster, policies and settings, prepared for any number of reviews and threads. Raises InputError."""

    def __init__(self, cluster: Cluster, policies: Policies, settings: Mapping[str, Any] | None = None) -> None:
        terms = read_terms(policies, settings)
        self._judge = judge_for(cluster, terms.policies, terms.for_policy, terms.well_known)

    def review(self, review: Any, mode: str, *, seconds: float | None = None) -> dict[str, Any]:
        """See `admission_review`."""
        asked = Review(review, mode)
        if not asked.policed:
            return {"response": asked.reply(), "record": None}
        with suppress(TimeoutError):
            pod = self._read(asked, seconds)
            return self._mutate(asked, pod) if mode == "mutate" else _validate(self._judge, asked, pod)
        # A team must not get round an admin's deny by writing slow conditions.
        with suppress(TimeoutError):
            answer = self._of_admins and _validate(self._of_admins, asked, self._read(asked, seconds))
            if answer and answer["record"]["decision"] == "deny":
                return answer
        why = f"the policies' conditions took more than {seconds:g} s"
        return _unchecked(asked, "Deadline", why, deny=self._judge.settings.on_unknown == "deny")

    @cached_property
    def _of_admins(self) -> Judge | None:
        """What it denies, the whole set denies too, since teams' allows come last. None if it is the whole set."""
        whole = self._judge
        own = PolicySet.of(policy for policy in whole.policies if not policy.team)
        return Judge(own, whole.around, whole.settings) if len(own) < len(whole.policies) else None

    def _read(self, asked: Review, seconds: float | None) -> Applicant:
        around = self._judge.around
        pod = _Hurried(asked.pod, around, asked.namespace, asked.requester, around.claims, False, None)
        if seconds is not None:
            pod.deadline = time.monotonic() + seconds
        return pod

    def _mutate(self, asked: Review, pod: Applicant) -> Raw:
        filling = self._judge.fill(pod)
        filled = [{"policy": each.policy, "field": each.slot.path, "value": each.text} for each in filling.taken]
        names = list(dict.fromkeys(each.policy for each in filling.taken))
        response = asked.reply("", filling.patch, filling.warnings, decision="allow", policy=", ".join(names))
        message = f"Filled in {listed(dict.fromkeys(each['field'] for each in filled))}." if filled else ""
        record = asked.record(
            "allow",
            "Filled" if filled else "Unchanged",
            message or "Nothing is filled in.",
            policy=next(iter(names), None),
            filled=filled,
            warnings=filling.warnings,
        )
        return {"response": response, "record": record}


def _validate(judge: Judge, asked: Review, pod: Applicant) -> Raw:
    ruling = judge.walk(pod)
    denied, policy = ruling.decision == "deny", ruling.deciding.policy.name if ruling.deciding else None
    kept = _for_others(ruling)
    audit = [each.remark() for each in kept.recorded]
    response = asked.reply(
        ruling.message() if denied else "",
        warnings=ruling.warnings(),
        decision=ruling.decision,
        policy=policy,
        audit="; ".join(audit),
    )
    record = asked.record(
        ruling.decision,
        ruling.reason,
        kept.message(),
        policy=policy,
        warnings=kept.warnings(),
        audit=audit,
        lacksDefaults=denied and asked.operation == "CREATE" and _passes_when_filled(judge, pod),
    )
    return {"response": response, "record": record}


def _passes_when_filled(judge: Judge, pod: Applicant) -> bool:
    with suppress(TimeoutError):
        return bool(judge.fill(pod).patch) and judge.decide(pod).decision == "allow"
    return False


def _for_others(ruling: Ruling) -> Ruling:
    """Without the text of CEL errors, which can quote any part of the pod, its environment included."""

    def discreet(finding: Finding) -> Finding:
        grounds = [each._replace(detail=_FAILS) if each.detail.startswith(_FAILS) else each for each in finding.grounds]
        return finding._replace(grounds=grounds)

    return dataclasses.replace(
        ruling,
        deciding=ruling.deciding and discreet(ruling.deciding),
        recorded=list(map(discreet, ruling.recorded)),
        skipped=list(map(discreet, ruling.skipped)),
    )


def admission_review(
    cluster: Cluster,
    policies: Policies,
    review: Any,
    mode: str,
    *,
    settings: Mapping[str, Any] | None = None,
    seconds: float | None = None,
) -> dict[str, Any]:
    """Answer an AdmissionReview, in `mode` mutate or validate. Raises InputError unless it is a v1 review with a uid.

    Gives `{"response": the AdmissionReview to send back, "record": None for a request that is not policed, else
    {"uid", "mode", "operation", "namespace", "name", "user", "dryRun", "decision": "allow" | "deny" | "unchecked",
    "reason", "policy", "message", "filled", "warnings", "audit", "lacksDefaults": whether a denied pod would pass
    after mutate}}`. No condition is started after `seconds`. The admins' policies alone then get as long again, and
    unless they deny the pod, its fate follows `onUnknown`.
    """
    return Admission(cluster, policies, settings).review(review, mode, seconds=seconds)


def unchecked_review(review: Any, mode: str, reason: str, why: str, *, deny: bool = False) -> dict[str, Any]:
    """As `admission_review`, for a pod that cannot be judged: it passes with a warning, unless validate is to `deny`.

    `reason` is a code, and `why` a clause.
    """
    asked = Review(review, mode)
    return _unchecked(asked, reason, why, deny) if asked.policed else {"response": asked.reply(), "record": None}


def _unchecked(asked: Review, reason: str, why: str, deny: bool) -> Raw:
    if deny and asked.mode == "validate":
        message = f"The pod could not be checked, and onUnknown is deny: {why}."
        return {"response": asked.reply(message, decision="deny"), "record": asked.record("deny", reason, message)}
    message = f"The pod {'got no defaults' if asked.mode == 'mutate' else 'was not checked'}: {why}."
    response = asked.reply(warnings=[f"dra-portal: {message}"], decision="unchecked")
    return {"response": response, "record": asked.record("unchecked", reason, message)}
