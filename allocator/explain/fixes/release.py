"""The fewest claims to give up.

Giving up more never takes away a solution that exists, so on each node a cheap test of "could fit without these" can
be searched with pruning. The best set is then proven by a re-run. If that set is as small as the test allows, no
smaller one can work.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from allocator.cluster.state import claims_named_by, full_name, stays_put
from allocator.devices.search.bits import union
from allocator.devices.solver import Fit
from allocator.explain.fixes.search import Bench
from allocator.explain.node_status import Case, Survey
from allocator.nodes.rejections import Filter
from allocator.nodes.residents import Resident
from allocator.pipeline.proposals import Cost, Proposal, Released
from allocator.report.changes import ReleaseClaims
from allocator.values.prose import agree, listed, plural

_MOST_TESTS = 20_000
_MOST_VERIFIED = 6
_FOR_GOOD = (Filter.CORDON, Filter.TAINT, Filter.AFFINITY, Filter.SPREAD_LABEL, Filter.POD_AFFINITY, Filter.CLAIM)


def releases(bench: Bench) -> Iterator[Proposal]:
    """At most one proposal. For several replicas, room is made for each in turn."""
    placing, survey = bench.placing, bench.survey
    released: tuple[str, ...] = ()
    while True:
        search = _Search(bench, survey)
        for claims in search.candidates():
            after = bench.after(_proposal(bench, released + claims, False))
            if after and len(after.placements) > len(placing.placements):
                break
        else:
            return
        fewest = not released and (len(claims) == 1 or (search.proves(claims) and placing.subject.wanted == 1))
        released += claims
        if not after.stuck:
            yield _proposal(bench, released, fewest)
            return
        placing, survey = after, Survey(after.stuck)


def _proposal(bench: Bench, claims: tuple[str, ...], fewest: bool) -> Proposal:
    cluster, state = bench.survey.cluster, bench.survey.state
    pods = list(dict.fromkeys(pod for claim in claims for pod in state.users.get(claim, ())))
    owners = dict.fromkeys(
        f"{owner.kind} {cluster.running[pod].pod.namespace}/{owner.name}"
        for pod in pods
        if pod in cluster.running
        for owner in cluster.running[pod].pod.metadata.owner_references
    )
    what = f"claim {claims[0]}" if len(claims) == 1 else f"{plural(len(claims), 'claim')} ({listed(claims)})"
    stop = f", which stops {agree(len(pods), 'pod', 'pods')} {listed(pods)}" if pods else ""
    of = f" of {listed(owners)}" if owners else ""
    proof = "" if len(claims) == 1 else " No fewer will do." if fewest else " This is the best found; fewer may do."
    released = Released(list(claims), pods, list(owners), fewest)
    cost = Cost.RELEASE + 1 - 1 / len(claims)
    return Proposal("release", cost, f"Release {what}{stop}{of}.{proof}", (ReleaseClaims(claims),), released=released)


class _Node:
    """The claims whose release could matter on one node, and the test of a set of them."""

    def __init__(self, survey: Survey, case: Case, releasable: _Releasable) -> None:
        self._survey, self._case = survey, case
        node, attempt, state = case.node, survey.attempt, survey.state
        self._view = survey.view(node)
        demand = attempt.wants(node).solver.demand
        self._solver = survey.part(node, demand.requests, demand.constraints)
        funnels = survey.funnels(node)
        candidates = union(funnel.usable for funnel in funnels.values())
        claims = survey.claims_on(node, candidates)
        if candidates & survey.start(node)[0].traits.counted:
            claims += survey.claims_near(node)
        kinds = {rejection.filter for rejection in case.rejections}
        self._must_go = attempt.filters.port_holders(node) + attempt.filters.neighbours.in_the_way(node)
        self._short = [name for each in case.rejections if each.filter is Filter.RESOURCES for name in each.subjects]
        pods: Sequence[Resident] = [
            *self._must_go,
            *(state.residents.on[node] if self._short or Filter.SPREAD in kinds else ()),
        ]
        claims += [claim for resident in pods for claim in claims_named_by(resident.pod)]
        self.claims = [claim for claim in dict.fromkeys(claims) if releasable(claim)]

    def could_fit(self, released: Sequence[str]) -> bool:
        survey, node = self._survey, self._case.node
        if self._must_go or self._short:
            gone = {pod for claim in released for pod in survey.state.users.get(claim, ())}
            leaving = [each for each in survey.state.residents.on[node] if each.name in gone]
            free, asked = survey.state.residents.free[node], survey.attempt.filters.requests
            if any(each.name not in gone for each in self._must_go) or any(
                free.get(name, 0) + sum(each.requests.get(name, 0) for each in leaving) < asked[name]
                for name in self._short
            ):
                return False
        usage = survey.state.holdings.usage_without(self._view, frozenset(released))
        return self._solver.outcome(self._view, usage).fit is not Fit.NO


class _Releasable:
    """Claims of the snapshot, but not the pod's own, nor those of DaemonSet and static pods."""

    def __init__(self, survey: Survey) -> None:
        self._cluster, self._users = survey.cluster, survey.state.users
        self._own = {full_name(each.claim) for each in survey.attempt.claims if each.claim}

    def __call__(self, name: str) -> bool:
        stored, running = self._cluster.state.claims.get(name), self._cluster.running
        pinned = any(user in running and stays_put(running[user].pod) for user in self._users.get(name, ()))
        return bool(stored and stored.status.allocation) and name not in self._own and not pinned


class _Search:
    def __init__(self, bench: Bench, survey: Survey) -> None:
        self._bench, self._survey = bench, survey
        self._releasable = _Releasable(survey)
        self._tests = 0
        self._complete = True
        self._found: list[tuple[str, ...]] = []

    def candidates(self) -> Iterator[tuple[str, ...]]:
        """Sets to try, smallest first."""
        survey = self._survey
        cases = [case for case in survey.cases if not any(each.filter in _FOR_GOOD for each in case.rejections)]
        bounded = sorted(((self._at_least(case), case) for case in cases), key=lambda pair: (pair[0], pair[1].node))
        spare = []
        for at_least, case in bounded:
            best = len(self._found[0]) if self._found else _MOST_TESTS
            if at_least >= best:
                spare.append(case)
            elif found := self._fewest_on(_Node(survey, case, self._releasable), at_least, best):
                self._found.insert(0, found)
        yield from self._found[:_MOST_VERIFIED]
        # The test overlooks selector errors and topology spread, so its best set can fail.
        for case in [*spare, *cases][:_MOST_VERIFIED] if self._found or survey.attempt.by_fit[Fit.ERROR] else ():
            node = _Node(survey, case, self._releasable)
            if node.claims and node.could_fit(node.claims):
                yield from dict.fromkeys([self._trimmed(node), *((c,) for c in node.claims[:4]), tuple(node.claims)])

    def proves(self, claims: tuple[str, ...]) -> bool:
        """Whether no smaller set can work."""
        attempt = self._survey.attempt
        # Releasing a share can add a member to an All request, and spread depends on pods far away.
        unruly = attempt.filters.spreads or any(
            slot.ask.takes_all and problem.traits.shareable
            for wants in attempt.variants
            for problem in wants.solver.problems
            for slot in problem.slots
        )
        return self._complete and not unruly and bool(self._found) and len(claims) == len(self._found[0])

    def _at_least(self, case: Case) -> int:
        """A lower bound, from the exact requests that are short of free devices. Huge if no release can help."""
        survey, fewest = self._survey, 1
        for funnel in survey.funnels(case.node).values():
            short = funnel.need - funnel.free.bit_count()
            if funnel.ask.alternative is None and short > 0 and not funnel.ask.takes_all:
                if funnel.slot.repeat and funnel.untainted & survey.start(case.node)[0].traits.shareable:
                    continue
                held = funnel.untainted & ~funnel.free
                if short > held.bit_count():
                    return _MOST_TESTS
                sizes = sorted(survey.holdings_on(case.node, held).values(), reverse=True)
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
        self._bench.reruns.check_clock()
        return node.could_fit(claims)
