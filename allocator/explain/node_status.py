"""Where each node stops for one pod: each request alone, then the requests together, then the node filters."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from msgspec import Struct

from allocator.devices.allocated import Usage
from allocator.devices.backtracker import Lookahead
from allocator.devices.compiled import Constraint, Request, SubRequest
from allocator.devices.constraint_values import request_values
from allocator.devices.node_devices import NodeDevices
from allocator.devices.node_search import InitialState, NodeSearch
from allocator.devices.pools import Pool
from allocator.devices.search.bits import union
from allocator.devices.slices import Element
from allocator.devices.solver import Fit, Solver
from allocator.explain.funnel import POOL_STEPS, Funnel, Step, broken_pools, funnel_of
from allocator.kube.placement import taint_text
from allocator.nodes.filters import CORDON_TAINT
from allocator.nodes.rejections import Filter, Rejection
from allocator.scheduler.cycle import SchedulingCycle

_CODES = {
    Step.NO_DEVICES: "NoDevices",
    Step.SELECTOR: "SelectorMismatch",
    Step.TOO_FEW: "TooFewDevices",
    Step.GATE: "FeatureDisabled",
    Step.TAINTED: "DeviceTainted",
    Step.IN_USE: "DevicesInUse",
    Step.CAPACITY: "CapacityExhausted",
    Step.GROUPS: "DevicesIncompatible",
    Step.COUNTERS: "CountersExhausted",
    Step.ATTRIBUTE: "AttributeMissing",
    Step.COMPETE: "RequestsCompete",
    Step.CONSTRAINT: "ConstraintUnsatisfied",
    Step.UNDECIDED: "SearchIncomplete",
    Step.FITS: "",
}
_NODE_ORDER = list(dict.fromkeys(each.code for each in Filter if each is not Filter.NOT_NAMED))
_CORDONED_TWICE = Rejection(Filter.CORDON), Rejection(Filter.TAINT, (taint_text(CORDON_TAINT),))


@dataclass(frozen=True, eq=False, slots=True)
class FailurePoint:
    """The first check that a node's devices fail. `funnel` is the request at fault, if it is a single one."""

    step: Step
    code: str
    funnel: Funnel | None = None
    constraint: Constraint | None = None
    closeness: tuple[int, int] = (0, 0)


_FITS, _UNDECIDED = FailurePoint(Step.FITS, ""), FailurePoint(Step.UNDECIDED, _CODES[Step.UNDECIDED])


class NodeStatus(Struct, frozen=True, gc=False):
    """One node: its devices, and every node filter that it fails. `unselected` counts the selector's unmet keys."""

    node: int
    failure: FailurePoint
    rejections: tuple[Rejection, ...]
    unselected: int = 0

    @property
    def fits(self) -> bool:
        return self.failure.step is Step.FITS and not self.rejections

    @property
    def code(self) -> str:
        return self.failure.code or (self.rejections[0].filter.code if self.rejections else "")

    @property
    def rank(self) -> tuple[object, ...]:
        """Greater for a node that gets further."""
        filters = _NODE_ORDER.index(self.rejections[0].filter.code) if self.rejections else len(_NODE_ORDER)
        return self.failure.step, self.failure.closeness, filters, -len(self.rejections), -self.unselected, -self.node


def nearest_first(statuses: Sequence[NodeStatus]) -> list[NodeStatus]:
    """By `rank`, from statuses in the order of their nodes. Of those that differ only in that, it gives the first."""
    ways = map(attrgetter("failure", "rejections", "unselected"), reversed(statuses))
    return sorted(dict(zip(ways, reversed(statuses), strict=True)).values(), key=attrgetter("rank"), reverse=True)


class Diagnosis:
    """For each node, the first check that this pod fails. Its methods may raise OutOfBudget."""

    def __init__(self, cycle: SchedulingCycle) -> None:
        self.cycle = cycle
        self.cluster, self.state, self.context = cycle.cluster, cycle.state, cycle.context
        self.selectors = cycle.context.selectors(cycle.cluster.profile)
        self._loose: dict[Solver, Solver] = {}
        self._funnels: dict[object, dict[SubRequest, Funnel]] = {}
        self._by_likeness: dict[Hashable, dict[SubRequest, Funnel]] = {}
        self._by_ask: dict[SubRequest, dict[int, Funnel]] = {}
        self._stops: dict[object, FailurePoint] = {}

    @cached_property
    def unlike_nodes(self) -> dict[Hashable, int]:
        """The first node of each of the cycle's `likenesses`."""
        keys, first = self.cycle.likenesses, dict[Hashable, int]()
        for node in self.cycle.nodes:
            first.setdefault(keys[node], node)
        return first

    @cached_property
    def statuses(self) -> list[NodeStatus]:
        cycle = self.cycle
        if cycle.blocked:
            return []
        keys = list(map(cycle.likenesses.__getitem__, cycle.nodes))
        failures = {key: self._failure(node) for key, node in self.unlike_nodes.items()}
        rejections = [
            each[:1] + each[2:] if each and each[:2] == _CORDONED_TWICE else each for each in cycle.rejections()
        ]
        unselected = [0] * len(keys)
        for pair in cycle.pod.spec.node_selector.items():
            having = self.cluster.table.labelled(dict([pair]))
            unselected = [count + (node not in having) for node, count in zip(cycle.nodes, unselected, strict=True)]
        return list(map(NodeStatus, cycle.nodes, map(failures.__getitem__, keys), rejections, unselected))

    def furthest(self, nodes: Iterable[int] | None = None) -> NodeStatus | None:
        """Of the nodes that do not fit, the one that comes closest."""
        among = None if nodes is None else frozenset(nodes)
        statuses = self.statuses if among is None else [each for each in self.statuses if each.node in among]
        return next((status for status in nearest_first(statuses) if not status.fits), None)

    def name(self, node: int) -> str:
        return self.cluster.table.names[node]

    def view(self, node: int) -> NodeDevices:
        return self.cluster.inventory.views[node]

    def usage(self, node: int) -> Usage:
        return self.state.allocated_state.usage(self.view(node))

    def label(self, node: int, subrequest: SubRequest) -> str:
        return self.cycle.pending_claims(node).label(subrequest)

    def part(self, node: int, requests: Sequence[Request], constraints: Sequence[Constraint]) -> Solver:
        return self.context.part(self.cycle.pending_claims(node).solver, requests, constraints)

    def loose(self, node: int) -> Solver:
        """The node's claims without their constraints."""
        solver = self.cycle.pending_claims(node).solver
        if solver not in self._loose:
            self._loose[solver] = self.part(node, solver.compiled.requests, ())
        return self._loose[solver]

    def start(self, node: int) -> tuple[NodeSearch, InitialState]:
        problem = self.loose(node).problem(self.view(node))
        return problem, problem.unchecked_start(self.usage(node))

    def funnels(self, node: int) -> dict[SubRequest, Funnel]:
        likeness = self.cycle.likenesses[node]
        if likeness in self._by_likeness:
            return self._by_likeness[likeness]
        problem = self.loose(node).problem(self.view(node))
        key = problem, self.usage(node)
        if key not in self._funnels:
            self.context.budget.begin_search()
            start = problem.unchecked_start(key[1])
            self._funnels[key] = {slot.subrequest: funnel_of(problem, slot, start) for slot in problem.slots}
        self._by_likeness[likeness] = self._funnels[key]
        return self._funnels[key]

    def funnels_of(self, subrequest: SubRequest) -> dict[int, Funnel]:
        """One request's funnel on every node that has that request."""
        if subrequest not in self._by_ask:
            found = {key: self.funnels(node).get(subrequest) for key, node in self.unlike_nodes.items()}
            keys = self.cycle.likenesses
            self._by_ask[subrequest] = {node: funnel for node in self.cycle.nodes if (funnel := found[keys[node]])}
        return self._by_ask[subrequest]

    def siblings(self, node: int, subrequest: SubRequest) -> list[Funnel]:
        """The funnels of all the alternatives of one request."""
        funnels = self.funnels(node).values()
        return [
            each
            for each in funnels
            if (each.subrequest.claim, each.subrequest.request) == (subrequest.claim, subrequest.request)
        ]

    def values(self, node: int, constraint: Constraint, subrequest: SubRequest) -> dict[Element, int]:
        """For each value that a constraint compares, the devices of one request that have it."""
        lists = self.cluster.profile.on("DRAListTypeAttributes")
        return request_values(self.view(node), constraint, subrequest, lists).groups

    def having(self, node: int, constraint: Constraint, subrequest: SubRequest) -> int:
        return union(self.values(node, constraint, subrequest).values())

    def holders(self, claims: Iterable[str]) -> list[str]:
        """Claims by the pod that uses them, where that is a single one."""
        users = ((claim, self.state.users.get(claim, ())) for claim in claims)
        return list(dict.fromkeys(pods[0] if len(pods) == 1 else f"claim {claim}" for claim, pods in users))

    def claims_on(self, node: int, mask: int) -> list[str]:
        """The claims that hold or share any of these devices."""
        return list(self.allocated_on(node, mask))

    def allocated_on(self, node: int, mask: int) -> Counter[str]:
        """How many of these devices each claim holds or shares."""
        holds, parts = self.state.allocated_state.holds, self.view(node).split(mask)
        return Counter(
            [hold.claim for indexed, part in parts for hold in holds[indexed.number] if part >> hold.place & 1]
        )

    def claims_near(self, node: int) -> list[str]:
        """The claims that draw on the node's counters, from this node or another."""
        holds, scopes = self.state.allocated_state.holds, self.view(node).scopes
        return [hold.claim for scope in scopes for indexed in scope.indexed_slices for hold in holds[indexed.number]]

    def _failure(self, node: int) -> FailurePoint:
        cycle = self.cycle
        fit = cycle.devices(node).fit
        if fit in (Fit.YES, Fit.UNKNOWN):
            return _FITS if fit is Fit.YES else _UNDECIDED
        funnels = self.funnels(node)
        problem = cycle.pending_claims(node).solver.problem(self.view(node))
        key = problem, id(funnels)
        if key not in self._stops:
            self._stops[key] = self._alone(node, funnels) or self._together(node, problem, funnels, fit)
        return self._stops[key]

    def _alone(self, node: int, funnels: dict[SubRequest, Funnel]) -> FailurePoint | None:
        requests = self.cycle.pending_claims(node).solver.compiled.requests
        best = [
            max((funnels[subrequest] for subrequest in each), key=lambda f: (f.step, f.have - f.need))
            for each in requests
        ]
        failing = [funnel for funnel in best if funnel.step is not Step.FITS]
        if not failing:
            return None
        worst = min(failing, key=lambda funnel: funnel.step)
        code = _CODES.get(worst.step, "")
        if worst.step in POOL_STEPS:
            code = "PoolIncomplete" if self.broken_pool(node, worst).status == "incomplete" else "PoolInvalid"
        return FailurePoint(worst.step, code, worst, None, (sum(f.have - f.need for f in failing), -len(failing)))

    def broken_pool(self, node: int, funnel: Funnel) -> Pool:
        """The skipped pool that has most to do with a request's shortage."""
        view = self.view(node)
        holding = {indexed.pool for indexed, _ in view.split(funnel.selected)}
        pools = broken_pools(funnel.subrequest, view, funnel.classed)
        return max(pools, key=lambda pool: (pool.id in holding, pool.status == "incomplete"))

    def _together(self, node: int, problem: NodeSearch, funnels: dict[SubRequest, Funnel], fit: Fit) -> FailurePoint:
        compiled, view, usage = problem.compiled, self.view(node), self.usage(node)
        for constraint in problem.groups:
            for request in compiled.requests:
                viable = [funnels[subrequest] for subrequest in request if funnels[subrequest].step is Step.FITS]
                if all(
                    constraint.covers(each.subrequest)
                    and _lacks(each, self.having(node, constraint, each.subrequest), problem)
                    for each in viable
                ):
                    return FailurePoint(Step.ATTRIBUTE, _CODES[Step.ATTRIBUTE], viable[0], constraint)
        spare = sum(funnel.affordable.bit_count() for funnel in funnels.values())
        together = self.loose(node).outcome(view, usage).fit
        if (
            fit is Fit.ERROR
            and self.part(node, compiled.requests, compiled.constraints).outcome(view, usage).fit is not Fit.NO
        ):
            return _FITS
        if together is Fit.NO and self._fits_but_for_groups(node):
            return FailurePoint(Step.GROUPS, _CODES[Step.GROUPS])
        step = Step.COMPETE if together is Fit.NO or not compiled.constraints else Step.CONSTRAINT
        return FailurePoint(step, _CODES[step], closeness=(spare, 0))

    def _fits_but_for_groups(self, node: int) -> bool:
        """The lookahead leaves out what one pick's compatibility groups mean for another."""
        problem, start = self.start(node)
        return problem.checks_each_pick and Lookahead(problem, start, ()).feasible()


def _lacks(funnel: Funnel, having: int, problem: NodeSearch) -> bool:
    """Whether a request would be short of devices with an attribute even if none were in use."""
    if funnel.subrequest.takes_all:
        return bool(funnel.affordable & ~having)
    devices = funnel.untainted & funnel.slot.candidates.sized & having
    return devices.bit_count() < funnel.need and not (funnel.slot.repeat and devices & problem.traits.shareable)
