"""Causes that are about a workload as a whole: a job that is too large, a gang, and a rolling update."""

from contextlib import suppress

from allocator.cluster.rollouts import Rollout
from allocator.cluster.state import full_name
from allocator.explain.causes.found import FoundCause, Wording, few, in_words
from allocator.explain.funnel import Step
from allocator.explain.node_status import Diagnosis
from allocator.explain.suggestions import count_of, devices_in
from allocator.kube.objects import object_text
from allocator.report import facts
from allocator.scheduler.claims import PreFilterFailure, resolve_claims
from allocator.scheduler.preemption import RESOLVABLE
from allocator.scheduler.schedule import ScheduleResult
from allocator.values.prose import agree, capital, lower, plural


def too_large(idle: ScheduleResult, diagnosis: Diagnosis) -> FoundCause | None:
    """For a workload that fails even on the idle cluster, because its own pods use up the devices."""
    status, gang = diagnosis.furthest(), idle.workload.gang if idle.gang_count else None
    funnel = status.failure.funnel if status and status.failure.step is Step.IN_USE else None
    if funnel is None or not idle.progress or funnel.subrequest.takes_all or funnel.subrequest.alternative is not None:
        return None
    class_name = funnel.subrequest.device_class.name
    needs = _devices_of_each_pod(idle, class_name)
    if gang and gang.min_count and idle.gang_count:
        needs = sorted([*needs, *[funnel.need] * (idle.gang_count.members - len(needs))])[: gang.min_count]
    funnels = diagnosis.funnels_of(funnel.subrequest).items()
    allowed = {each.node for each in diagnosis.statuses if all(it.filter in RESOLVABLE for it in each.rejections)}
    total = count_of(devices_in((diagnosis.view(node), each.untainted) for node, each in funnels if node in allowed))
    fact = facts.JobTooLarge(
        device_class=class_name,
        pods=sum(map(bool, needs)),
        need=sum(needs),
        total=total,
        gang=gang.title if gang else "",
    )
    return FoundCause("TooFewDevices", fact) if fact.pods > 1 else None


def _devices_of_each_pod(result: ScheduleResult, class_name: str) -> list[int]:
    """For the workload's pods and the others of its gang. A claim that they share counts once."""
    gang, cluster = result.workload.gang, result.cycles[0].cluster
    needs, shared = [], set()
    for member in (result.workload, *(gang.peers if gang and result.gang_count else ())):
        for replicas in member.sets:
            each_pod = once = 0
            with suppress(PreFilterFailure):
                for claim in resolve_claims(
                    replicas.pod, member.stored, cluster, cluster.state if member.stored else result.before
                ):
                    exact = (request.exactly for request in claim.spec.requests)
                    count = sum(each.count for each in exact if each and each.device_class_name == class_name)
                    if claim.claim is None:
                        each_pod += count
                    elif full_name(claim.claim) not in shared:
                        shared.add(full_name(claim.claim))
                        once += count
            needs += [each_pod + once, *[each_pod] * (replicas.count - 1)][: replicas.count]
    return needs


def gang_short(scheduling: ScheduleResult, inner: FoundCause) -> FoundCause:
    """`inner` is why the next member does not fit. It stays the cause if no member fits."""
    gang, count = scheduling.workload.gang, scheduling.gang_count
    if not (gang and count and count.fit) or isinstance(inner.fact, facts.JobTooLarge | facts.GangShort):
        return inner
    fact = facts.GangShort(
        gang=gang.title,
        problem="no-room",
        min_count=gang.min_count or 0,
        members=count.members,
        fit=count.fit,
        reason=inner.reported().message,
        reason_code=inner.code,
    )
    return FoundCause("GangDoesNotFit", fact)


def rollout_stuck(rollout: Rollout, inner: FoundCause) -> FoundCause:
    fact = facts.RolloutStuck(
        deployment=object_text(rollout.deployment),
        replicas=rollout.replicas,
        max_unavailable=rollout.max_unavailable,
        old_pods=facts.names(list(map(full_name, rollout.old_pods))),
        reason=inner.summary,
    )
    return FoundCause("RolloutDeadlock", fact)


@in_words.register
def _too_large(fact: facts.JobTooLarge) -> Wording:
    who = (
        f"{capital(fact.gang)} needs {plural(fact.pods, 'pod')} at once, with"
        if fact.gang
        else f"Its {fact.pods:,} pods need"
    )
    needs = f"{who} {plural(fact.need, 'device')} of class {fact.device_class} in all"
    if fact.need > fact.total:
        return Wording(f"{needs}, and the nodes that they can use have {fact.total:,}.")
    return Wording(
        f"{needs}. The nodes that they can use have {fact.total:,}, but too few nodes have enough for a whole pod.",
        "Each pod gets its devices from one node.",
    )


@in_words.register
def _gang_short(fact: facts.GangShort) -> Wording:
    waits = "The scheduler does not try its pods until then, and reports nothing."
    if fact.problem == "absent":
        return Wording(f"The pod waits for {fact.gang}, which does not exist.", waits)
    needs = f"{capital(fact.gang)} needs {plural(fact.min_count, 'pod')} at once"
    if fact.problem == "too-few":
        return Wording(f"{needs}, and only {fact.members:,} {agree(fact.members, 'exists', 'exist')}.", waits)
    return Wording(
        f"{needs}, and only {fact.fit:,} would fit, so none is started.", f"For the next, {lower(fact.reason)}"
    )


@in_words.register
def _rollout_stuck(fact: facts.RolloutStuck) -> Wording:
    allowed = f"maxUnavailable comes to {fact.max_unavailable} for {plural(fact.replicas, 'replica')}"
    keep = agree(fact.old_pods.count, "keeps", "keep")
    return Wording(
        f"The rolling update of {fact.deployment} cannot go on: a new pod needs the room of an old one, and {allowed}.",
        f"So {few(fact.old_pods)} {keep} running until a new pod is ready. {fact.reason}",
    )
