"""Kueue as a cluster has it."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from allocator.kube import Caveat, Objects, Problem
from allocator.kueue.queues import Queues
from allocator.kueue.settings import EffectiveConfig, Settings, read_settings
from allocator.kueue.workloads import Workloads

AnySettings = Settings | Mapping[str, object] | None
_MOST_SKIPPED = 20


class Installation:
    """The Kueue objects of a cluster, each kind read when it is first needed."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    @cached_property
    def queues(self) -> Queues:
        return Queues(self._objects)

    @cached_property
    def workloads(self) -> Workloads:
        return Workloads(self._objects.of_kind("Workload"))

    def config(self, settings: AnySettings) -> EffectiveConfig:
        """Raises InputError for bad settings."""
        return EffectiveConfig(
            settings if isinstance(settings, Settings) else read_settings(settings), self.queues.configuration
        )


def skipped_caveats(problems: list[Problem]) -> Iterator[Caveat]:
    for problem in problems[:_MOST_SKIPPED]:
        yield Caveat("ObjectSkipped", f"Left out because it cannot be read: {problem}")
