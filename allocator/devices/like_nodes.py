"""Telling which nodes look alike to a demand, so that they share one Problem."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from functools import cached_property

from allocator.devices.attributes import Name
from allocator.devices.budget import Budget
from allocator.devices.candidates import value_groups
from allocator.devices.compiled import CompiledClaims
from allocator.devices.inventory import Inventory
from allocator.devices.node_devices import NodeDevices
from allocator.devices.node_search import NodeSearch
from allocator.devices.selectors import chain
from allocator.devices.slices import IndexedSlice


class NodeSearches:
    """One NodeSearch for each group of like nodes.

    Nodes are alike if they have the same values in all that the demand reads. Failing that, they are if their selectors
    give the same results and their constraints' values group the devices in the same way. Values that differ from node
    to node, such as UUIDs, matter no further.
    """

    def __init__(self, compiled: CompiledClaims, inventory: Inventory, budget: Budget) -> None:
        self._compiled, self._inventory, self._budget = compiled, inventory, budget
        self._lists = inventory.profile.on("DRAListTypeAttributes")
        chains = (
            each
            for subrequest in compiled.subrequests
            for each in (subrequest.selectors[: subrequest.class_selectors], subrequest.selectors)
        )
        self._chains = list(dict.fromkeys(chains))
        self._expressions = [each.expression for each in compiled.constraints if each.expression]
        self._constraints = [each for each in compiled.constraints if each.kind.endswith("Attribute")]
        self._names = list(dict.fromkeys(each.attribute for each in self._constraints))
        self._by_values: dict[Hashable, NodeSearch] = {}
        self._by_meaning: dict[Hashable, NodeSearch] = {}
        self._results: dict[int, Hashable] = {}

    @property
    def met(self) -> list[NodeSearch]:
        return list(self._by_meaning.values())

    def of(self, view: NodeDevices) -> NodeSearch:
        key = view.layout, view.pick(self.kinds)
        problem = self._by_values.get(key)
        if problem is None:
            problem = self._by_values[key] = self._by_its_meaning(view)
        return problem

    def _by_its_meaning(self, view: NodeDevices) -> NodeSearch:
        groups = {name: tuple(sorted({*value_groups(view, name, self._lists).values()})) for name in self._names}
        meaning = view.layout, *map(self._results_on, view.indexed_slices), *groups.values()
        problem = self._by_meaning.get(meaning)
        if problem is None:
            self._budget.check_clock()
            by_constraint = {each: groups[each.attribute] for each in self._constraints}
            problem = NodeSearch(self._compiled, view, by_constraint, self._inventory.profile, self._budget)
            self._by_meaning[meaning] = problem
        return problem

    def _results_on(self, indexed: IndexedSlice) -> Hashable:
        kind = self._selector_kinds[indexed.number]
        if kind not in self._results:
            verdicts = [chain(selectors, indexed) for selectors in self._chains]
            self._results[kind] = indexed.shape, *verdicts, *(each.block_key(indexed) for each in self._expressions)
        return self._results[kind]

    @cached_property
    def _selector_kinds(self) -> Sequence[int]:
        """For each block of the cluster, a number that is equal where all that CEL reads is."""
        selectors = {selector for each in self._chains for selector in each}.union(self._expressions)
        shapes, indexed_slices = self._inventory.shapes, self._inventory.indexed_slices
        if any(selector.reads_everything for selector in selectors):
            return _numbered(shapes, [tuple(indexed.columns.items()) for indexed in indexed_slices])
        return self._refined(shapes, {name for selector in selectors for name in selector.attributes})

    @cached_property
    def kinds(self) -> Sequence[int]:
        """As `_selector_kinds`, and equal only where the constraints' attributes are too."""
        return self._refined(self._selector_kinds, self._names)

    def _refined(self, kinds: Sequence[int], names: Collection[Name]) -> Sequence[int]:
        return _numbered(kinds, *map(self._inventory.columns, names)) if names else kinds


def _numbered(*columns: Sequence[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(row, len(numbers)) for row in zip(*columns, strict=True)]
