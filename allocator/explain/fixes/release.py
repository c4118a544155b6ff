"""The fewest claims to give up.

Giving up more never takes away a solution that exists, so on each node a cheap test of "could fit without these" can
be searched with pruning. The best set is then proven by a re-run. If that set is as small as the test allows, no
smaller one can work.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from allocator.cluster.state import claims_named_by, full_name, is_daemon_or_static
from allocator.devices.search.bits import union
from allocator.devices.solver import Fit
from allocator.explain.fixes.search import FixSearch
from allocator.explain.node_status import Diagnosis, NodeStatus
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.rejections import Filter
from allocator.pipeline.proposals import Cost, Proposal, ReleasedClaims
from allocator.report.changes import ReleaseClaims
from allocator.scheduler.preemption import RESOLVABLE
from allocator.values.prose import agree, listed, plural

_MOST_TESTS = 20_000
_MOST_VERIFIED = 6


def releases(fix_search: FixSearch) -> Iterator[Proposal]:
    """At most one proposal. For several replicas, room is made for each in turn."""
    scheduling, diagnosis = fix_search.scheduling, fix_search.diagnosis
    released: tuple[str, ...] = ()
    while True:
        search = _Search(fix_search, diagnosis)
        for claims in search.candidates():
            after = fix_search.after(_proposal(fix_search, released + claims, False))
            if after and (not after.stuck or after.progress > scheduling.progress):
                break
        else:
            return
        fewest = not released and (
            len(claims) == 1
            or (search.proves(claims) and scheduling.workload.wanted == 1 and not scheduling.gang_count)
        )
        released += claims
        if not after.stuck:
            yield _proposal(fix_search, released, fewest)
            return
        scheduling, diagnosis = after, Diagnosis(after.stuck)


def _proposal(search: FixSearch, claims: tuple[str, ...], fewest: bool) -> Proposal:
    cluster, state = search.diagnosis.cluster, search.diagnosis.state
    pods = list(dict.fromkeys(pod for claim in claims for pod in state.users.get(claim, ())))
    owners = dict.fromkeys(
        f"{owner.kind} {cluster.running[pod].pod.namespace}/{owner.name}"
        for pod in pods
        if pod in cluster.running
        for owner in cluster.running[pod].pod.metadata.owner_references
    )
    what = f"claim {claims[0]}" if len(claims) == 1 else f"{plural(len(claims), 'claim')} ({listed(claims)})"
    stops = f", which stops {agree(len(pods), 'pod', 'pods')} {listed(pods)}" if pods else ""
    of = f" of {listed(owners)}" if owners else ""
    proof = ""
    if len(claims) > 1:
        proof = " No fewer will do." if fewest else " This is the smallest set found; a smaller one may work too."
    released = ReleasedClaims(list(claims), pods, list(owners), fewest)
    cost = Cost.RELEASE + 1 - 1 / len(claims)
    return Proposal("release", cost, f"Release {what}{stops}{of}.{proof}", (ReleaseClaims(claims),), released=released)


class _Node:
    """The claims whose release could matter on one node, and the test of a set of them."""

    def __init__(self, diagnosis: Diagnosis, status: NodeStatus, releasable: _Releasable) -> None:
        self._diagnosis, self._case = diagnosis, status
        node, cycle, state = status.node, diagnosis.cycle, diagnosis.state
        self._view = diagnosis.view(node)
        compiled = cycle.pending_claims(node).solver.compiled
        self._solver = diagnosis.part(node, compiled.requests, compiled.constraints)
        funnels = diagnosis.funnels(node)
        candidates = union(funnel.usable for funnel in funnels.values())
        claims = diagnosis.claims_on(node, candidates)
        if candidates & diagnosis.start(node)[0].traits.counted:
            claims += diagnosis.claims_near(node)
        kinds = {rejection.filter for rejection in status.rejections}
        self._must_go = cycle.filters.port_holders(node) + cycle.filters.neighbours.in_the_way(node)
        for rejection in status.rejections:
            if cycle.volumes and rejection.filter in (Filter.DISK, Filter.ONCE_POD):
                self._must_go += cycle.volumes.holders(rejection, node)
        self._short = [name for each in status.rejections if each.filter is Filter.RESOURCES for name in each.subjects]
        pods: Sequence[PodInfo] = [
            *self._must_go,
            *(state.bound_pods.on[node] if self._short or Filter.SPREAD in kinds else ()),
        ]
        claims += [claim for pod_info in pods for claim in claims_named_by(pod_info.pod)]
        self.claims = [claim for claim in dict.fromkeys(claims) if releasable(claim)]

    def could_fit(self, released: Sequence[str]) -> bool:
        diagnosis, node = self._diagnosis, self._case.node
        if self._must_go or self._short:
            gone = {pod for claim in released for pod in diagnosis.state.users.get(claim, ())}
            leaving = [each for each in diagnosis.state.bound_pods.on[node] if each.name in gone]
            free, asked = diagnosis.cycle.filters.free(node), diagnosis.cycle.requests_on(node)
            if any(each.name not in gone for each in self._must_go) or any(
                free.get(name, 0) + sum(each.requests.get(name, 0) for each in leaving) < asked[name]
                for name in self._short
            ):
                return False
        usage = diagnosis.state.allocated_state.usage_without(self._view, frozenset(released))
        return self._solver.outcome(self._view, usage).fit is not Fit.NO


class _Releasable:
    """Claims of the snapshot, but not the pod's own, nor those of DaemonSet and static pods."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self._cluster, self._users = diagnosis.cluster, diagnosis.state.users
        self._own = {full_name(each.claim) for each in diagnosis.cycle.claims if each.claim}

    def __call__(self, name: str) -> bool:
        stored, running = self._cluster.state.claims.get(name), self._cluster.running
        pinned = any(user in running and is_daemon_or_static(running[user].pod) for user in self._users.get(name, ()))
        return bool(stored and stored.status.allocation) and name not in self._own and not pinned


class _Search:
    def __init__(self, search: FixSearch, diagnosis: Diagnosis) -> None:
        self._search, self._diagnosis = search, diagnosis
        self._releasable = _Releasable(diagnosis)
        self._tests = 0
        self._complete = True
        self._found: list[tuple[str, ...]] = []

    def candidates(self) -> Iterator[tuple[str, ...]]:
        """Sets to try, smallest first."""
        diagnosis = self._diagnosis
        statuses = [
            status for status in diagnosis.statuses if all(each.filter in RESOLVABLE for each in status.rejections)
        ]
        bounded = sorted(
            ((self._at_least(status), status) for status in statuses), key=lambda pair: (pair[0], pair[1].node)
        )
        spare = []
        for at_least, status in bounded:
            best = len(self._found[0]) if self._found else _MOST_TESTS
            if at_least >= best:
                spare.append(status)
            elif found := self._fewest_on(_Node(diagnosis, status, self._releasable), at_least, best):
                self._found.insert(0, found)
        yield from self._found[:_MOST_VERIFIED]
        # The test overlooks selector errors and topology spread, so its best set can fail.
        if self._found or diagnosis.cycle.by_fit[Fit.ERROR]:
            for status in [*spare, *statuses][:_MOST_VERIFIED]:
                node = _Node(diagnosis, status, self._releasable)
                if node.claims and node.could_fit(node.claims):
                    yield from dict.fromkeys(
                        [self._trimmed(node), *((c,) for c in node.claims[:4]), tuple(node.claims)]
                    )

    def proves(self, claims: tuple[str, ...]) -> bool:
        """Whether no smaller set can work."""
        cycle = self._diagnosis.cycle
        # Releasing a share can add a member to an All request, and spread depends on pods far away.
        unruly = cycle.filters.spreads or any(
            slot.subrequest.takes_all and problem.traits.shareable
            for pending_claims in cycle.variants
            for problem in pending_claims.solver.problems
            for slot in problem.slots
        )
        return self._complete and not unruly and bool(self._found) and len(claims) == len(self._found[0])

    def _at_least(self, status: NodeStatus) -> int:
        """A lower bound, from the exact requests that are short of free devices. Huge if no release can help."""
        diagnosis, fewest = self._diagnosis, 1
        for funnel in diagnosis.funnels(status.node).values():
            short = funnel.need - funnel.free.bit_count()
            if funnel.subrequest.alternative is None and short > 0 and not funnel.subrequest.takes_all:
                if funnel.slot.repeat and funnel.untainted & diagnosis.start(status.node)[0].traits.shareable:
                    continue
                held = funnel.untainted & ~funnel.free
                if short > held.bit_count():
                    return _MOST_TESTS
                sizes = sorted(diagnosis.allocated_on(status.node, held).values(), reverse=True)
                fewest = max(fewest, next(n for n in range(len(sizes) + 1) if sum(sizes[:n]) >= short))
        return fewest

    def _fewest_on(self, node: _Node, at_least: int, below: int) -> tuple[str, ...]:
        if not node.claims or not self._test(node, node.claims):
            return ()
        best = self._trimmed(node)
        for size in range(at_least, min(len(best), below)):
            if found := self._of_size(node, (), node.claims, size):
                return found
        return best if len(best) < below else ()

    def _trimmed(self, node: _Node) -> tuple[str, ...]:
        """A set from which no claim can be dropped."""
        kept = list(node.claims)
        for claim in reversed(node.claims):
            rest = [each for each in kept if each != claim]
            if rest and self._test(node, rest):
                kept = rest
        return tuple(kept)

    def _of_size(self, node: _Node, chosen: tuple[str, ...], rest: Sequence[str], size: int) -> tuple[str, ...]:
        for index in range(len(rest) - size + len(chosen) + 1):
            if self._tests > _MOST_TESTS:
                self._complete = False
                break
            if index and not self._test(node, (*chosen, *rest[index:])):
                break
            more = (*chosen, rest[index])
            if len(more) == size:
                if self._test(node, more):
                    return more
            elif found := self._of_size(node, more, rest[index + 1 :], size):
                return found
        return ()

    def _test(self, node: _Node, claims: Sequence[str]) -> bool:
        self._tests += 1
        self._search.reruns.check_clock()
        return node.could_fit(claims)
