"""The drain plan: which nodes are safe to drain now, and the fewest waves for a set of them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

from allocator.cluster.applying import settled
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState
from allocator.cluster.stopping import Stopping
from allocator.devices.budget import Control, OutOfBudget
from allocator.devices.context import RunContext
from allocator.explain.fixes.commands import node_command
from allocator.inspection.arguments import one_of
from allocator.pipeline.evictions import budget_caveats
from allocator.pipeline.stage import Options
from allocator.planning.drain_safety import DrainOutcome, SingleDrains, leaving, replay_drain
from allocator.planning.reporting import Mark, Settings, finished, fleet, names_in, start
from allocator.policy import Policies
from allocator.report.plans import DrainedNode, DrainPlan
from allocator.values.prose import agree, listed, plural, sentences

_MOST_FOR_EXACT_SEARCH = 8
_MOST_REPLAYS = 3_000
_DRAIN_OPTIONS = ("--ignore-daemonsets", "--delete-emptydir-data")
_NO_TIME = DrainOutcome("unknown", "The time limit was reached before it was tried.")
Waves = list[tuple[str, ...]]


def plan_drains(
    cluster: Cluster,
    nodes: Collection[str] | None = None,
    *,
    policies: Policies = None,
    settings: Settings = None,
    control: Control | None = None,
) -> dict[str, Any]:
    """Whether each node is safe to drain now, least harm first. With `nodes`, only those, and their waves.

    Bad arguments raise InputError.
    """
    context, options = start(control, policies, settings)
    names = cluster.table.names if nodes is None else names_in(nodes, "nodes")
    numbers = [cluster.table.numbers[one_of(name, cluster.table.numbers, "nodes", "node")] for name in names]
    plan = DrainPlan(nodes=sorted(_each_alone(context, cluster, options, numbers), key=_harm))
    plan.complete = all(each.reason != _NO_TIME.reason for each in plan.nodes)
    marks: dict[str, Mark] = {each.name: "unsafe" for each in plan.nodes if not each.safe}
    safe, after = [each.name for each in plan.nodes if each.safe], cluster
    if nodes is None:
        least = safe and f"{listed(safe[:3])} {agree(len(safe), 'does', 'do')} the least harm."
        verb = agree(len(safe), "is", "are")
        plan.summary = sentences(
            f"{len(safe):,} of {plural(len(names), 'node')} {verb} safe to drain now, each alone.", least
        )
    else:
        search = _WaveSearch(context, options)
        search.run(cluster, plan.nodes)
        plan.waves, plan.lower_bound, after = list(map(list, search.waves)), search.lower_bound, search.after or cluster
        plan.complete &= search.is_complete
        plan.left_out = [each.name for each in plan.nodes if not any(each.name in wave for wave in plan.waves)]
        plan.commands = [
            node_command("cordon", wave) + node_command("drain", wave, *_DRAIN_OPTIONS) for wave in plan.waves
        ]
        marks |= {name: "drained" for wave in plan.waves for name in wave}
        plan.summary = _of_waves(plan)
    plan.fleet = fleet(cluster, after, marks)
    return finished(plan, cluster, budget_caveats(cluster))


def _each_alone(context: RunContext, cluster: Cluster, options: Options, nodes: Sequence[int]) -> Iterator[DrainedNode]:
    drains, stopping = SingleDrains(context, cluster, options), Stopping(cluster)
    for done, node in enumerate(nodes):
        context.control.report(done, len(nodes), "Trying each node")
        found, harm = _NO_TIME, stopping.harm([each.name for each in leaving(cluster, node)])
        with suppress(OutOfBudget):
            found = drains.of(node)
        priority = harm.priority if harm.pods else None
        name = cluster.table.names[node]
        yield DrainedNode(name, found.is_safe, found.outcome, found.reason, harm.pods, harm.devices, priority)


def _harm(node: DrainedNode) -> tuple[object, ...]:
    return not node.safe, bool(node.pods), node.highest_priority or 0, node.devices, node.pods, node.name


def _of_waves(plan: DrainPlan) -> str:
    count, waves, left = sum(map(len, plan.waves)), len(plan.waves), plan.left_out
    bound = "No fewer will do." if waves == plan.lower_bound else f"It takes at least {plan.lower_bound}."
    why = " cannot be drained safely, and" if plan.complete else ""
    rest = left and f"{listed(left)}{why} {agree(len(left), 'is', 'are')} in no wave."
    found = waves and f"{plural(count, 'node')} can be drained in {plural(waves, 'wave')}."
    return sentences(rest, found, waves > 1 and bound) or "There is no node to drain."


def _after(cluster: Cluster, state: ClusterState, wave: Sequence[str]) -> Cluster:
    return settled(
        cluster, state, [each.pod for name in wave for each in leaving(cluster, cluster.table.numbers[name])]
    )


class _WaveSearch:
    """Each wave starts from where the pods of the last one went, with that wave's nodes empty and uncordoned."""

    def __init__(self, context: RunContext, options: Options) -> None:
        self._context, self._options, self._replays = context, options, 0
        self.waves: Waves = []
        self.after: Cluster | None = None
        self.lower_bound, self.is_complete = 0, False

    def run(self, cluster: Cluster, nodes: Sequence[DrainedNode]) -> None:
        # A node that only lacks room now may have some once other pods have moved.
        names = [each.name for each in nodes if each.safe or each.outcome == "stranded"]
        with suppress(OutOfBudget):
            self._greedily(cluster, names)
            names = [name for name in names if any(name in wave for wave in self.waves)]
            self.lower_bound = min(len(self.waves), 1 if len(names) > 1 else 2)
            while self.lower_bound < len(self.waves) and (
                self.lower_bound == 1 or len(names) <= _MOST_FOR_EXACT_SEARCH
            ):
                if found := self._exactly(cluster, tuple(names), self.lower_bound):
                    self.waves, self.after = found
                elif self._replays > _MOST_REPLAYS:
                    break
                else:
                    self.lower_bound += 1
            self.is_complete = True
        self.lower_bound = max(self.lower_bound, min(len(self.waves), 1))

    def _drain(self, cluster: Cluster, wave: Sequence[str]) -> ClusterState | None:
        self._replays += 1
        self._context.control.report(len(self.waves), 0, f"Planning wave {len(self.waves) + 1}")
        found = replay_drain(self._context, cluster, self._options, frozenset(wave))
        return found.state if found.is_safe else None

    def _greedily(self, cluster: Cluster, left: list[str]) -> None:
        """Each wave takes all the nodes that it can. A group that fails is tried again in halves."""
        while left:
            wave, state, groups = list[str](), None, [left]
            while groups:
                group = groups.pop()
                if after := self._drain(cluster, [*wave, *group]):
                    wave, state = [*wave, *group], after
                elif len(group) > 1:
                    groups += group[len(group) // 2 :], group[: len(group) // 2]
            if state is None:
                return
            cluster = self.after = _after(cluster, state, wave)
            self.waves.append(tuple(wave))
            left = [name for name in left if name not in wave]

    def _exactly(self, cluster: Cluster, left: tuple[str, ...], most: int) -> tuple[Waves, Cluster] | None:
        """Any way to drain these in at most so many waves."""
        for size in range(len(left), len(left) - 1 if most == 1 else 0, -1):
            for wave in combinations(left, size):
                if self._replays <= _MOST_REPLAYS and (state := self._drain(cluster, wave)):
                    after, rest = _after(cluster, state, wave), tuple(name for name in left if name not in wave)
                    if found := self._exactly(after, rest, most - 1) if rest else (Waves(), after):
                        return [wave, *found[0]], found[1]
        return None
