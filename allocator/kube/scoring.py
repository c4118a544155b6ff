"""The `scoringStrategy` of the scheduler's NodeResourcesFit plugin. No API object holds it, so it is a setting."""

from typing import Annotated, Literal

import msgspec

from allocator.kube.meta import ClosedModel
from allocator.kube.problems import InputError, Problem

SETTING = "scoringStrategy"


class ResourceWeight(ClosedModel, frozen=True, kw_only=True):
    name: str
    weight: Annotated[int, msgspec.Meta(ge=1, le=100)] = 1


class ShapePoint(ClosedModel, frozen=True, kw_only=True):
    utilization: Annotated[int, msgspec.Meta(ge=0, le=100)]
    score: Annotated[int, msgspec.Meta(ge=0, le=10)]


class RequestedToCapacityRatio(ClosedModel, frozen=True, kw_only=True):
    shape: Annotated[tuple[ShapePoint, ...], msgspec.Meta(max_length=101)] = ()


class ScoringStrategy(ClosedModel, frozen=True, kw_only=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: Annotated[tuple[ResourceWeight, ...], msgspec.Meta(max_length=100)] = ()
    requested_to_capacity_ratio: RequestedToCapacityRatio = RequestedToCapacityRatio()

    def __post_init__(self) -> None:
        points = [each.utilization for each in self.requested_to_capacity_ratio.shape]
        if self.type == "RequestedToCapacityRatio" and (not points or points != sorted(set(points))):
            raise ValueError("give `requestedToCapacityRatio.shape` one or more points, by rising utilization")

    @property
    def weights(self) -> dict[str, int]:
        return {each.name: each.weight for each in self.resources} or {"cpu": 1, "memory": 1}


DEFAULT_STRATEGY = ScoringStrategy()


def read_strategy(written: object) -> ScoringStrategy:
    """A text stands for the `type`. Raises InputError."""
    if isinstance(written, str):
        written = {"type": written}
    try:
        return DEFAULT_STRATEGY if written is None else msgspec.convert(written, ScoringStrategy)
    except (msgspec.ValidationError, UnicodeError) as error:
        example = "write it as in a KubeSchedulerConfiguration, such as {type: MostAllocated}"
        raise InputError(Problem("", f"settings.{SETTING}", None, f"{error}; {example}")) from None
