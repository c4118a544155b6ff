"""The unallocated claims of one pod, compiled for the search. Nothing here depends on the claims' names."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from allocator import cel
from allocator.devices.selectors import Selector, Selectors
from allocator.devices.slices import Name, split_name
from allocator.kube import Profile
from allocator.kube.resource import DeviceAsk, DeviceClaim, DeviceClass, DeviceConstraint, DeviceSubRequest
from allocator.values import Quantity

RESULT_LIMIT = 32


class Unsupported(NamedTuple):
    """Why the scheduler refuses a request, and the gate with which it would not."""

    text: str
    gate: str = ""


@dataclass(frozen=True, eq=False, slots=True)
class SubRequest:
    """An exact request, or one alternative of a firstAvailable request.

    `request` counts within the claim. `refusal` is set if the scheduler aborts on meeting it. `derived` has the
    expressions of its derived attributes, by name.
    """

    claim: int
    request: int
    alternative: int | None
    name: str
    spec: DeviceAsk
    device_class: DeviceClass
    selectors: tuple[Selector, ...]
    admin: bool
    capacity: Mapping[str, Quantity]
    refusal: Unsupported | None
    derived: Mapping[str, Selector]

    @property
    def takes_all(self) -> bool:
        return self.spec.allocation_mode == "All"

    @property
    def parent(self) -> str:
        return self.name.partition("/")[0]

    @property
    def own_name(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def class_selectors(self) -> int:
        """How many of `selectors` are the class's. They come first."""
        return len(self.device_class.spec.selectors)


Request = tuple[SubRequest, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Constraint:
    """A constraint of a claim. `index` counts within the claim, and `text` is the attribute or the expression."""

    claim: int
    index: int
    kind: Literal["matchAttribute", "distinctAttribute", "matchExpression", "unsupported"]
    text: str
    requests: tuple[str, ...]
    expression: Selector | None

    @property
    def attribute(self) -> Name:
        return split_name(self.text, "")

    def covers(self, subrequest: SubRequest) -> bool:
        named = not self.requests or subrequest.name in self.requests or subrequest.parent in self.requests
        return named and subrequest.claim == self.claim


@dataclass(frozen=True, eq=False)
class CompiledClaims:
    """Requests and constraints in the scheduler's order.

    If `lenient`, only whether devices exist is asked: what would abort the scheduler, except an error in a
    matchExpression, just rules the device or the node out. Explanations use it.
    """

    claims: tuple[DeviceClaim, ...]
    requests: tuple[Request, ...]
    constraints: tuple[Constraint, ...]
    lenient: bool = False

    @property
    def subrequests(self) -> list[SubRequest]:
        return [subrequest for request in self.requests for subrequest in request]

    def part(self, requests: Sequence[Request], constraints: Collection[Constraint]) -> CompiledClaims:
        """The lenient claims with some of the requests under some of the constraints."""
        subrequests = [subrequest for request in requests for subrequest in request]
        kept = tuple(each for each in self.constraints if each in constraints and any(map(each.covers, subrequests)))
        return replace(self, requests=tuple(requests), constraints=kept, lenient=True)


def compile_claims(
    claims: Sequence[DeviceClaim], classes: Mapping[str, DeviceClass], profile: Profile, selectors: Selectors
) -> CompiledClaims:
    """Every request must be exact or have alternatives, and name classes that exist."""
    requests, constraints = [], []
    for number, claim in enumerate(claims):
        for index, request in enumerate(claim.requests):
            subrequests = []
            specs: Sequence[DeviceAsk] = request.first_available or ([request.exactly] if request.exactly else [])
            for alternative, spec in enumerate(specs):
                device_class = classes[spec.device_class_name]
                sub = spec.name if isinstance(spec, DeviceSubRequest) else None
                subrequest = SubRequest(
                    claim=number,
                    request=index,
                    alternative=None if sub is None else alternative,
                    name=request.name if sub is None else f"{request.name}/{sub}",
                    spec=spec,
                    device_class=device_class,
                    selectors=tuple(map(selectors.of, device_class.spec.selectors + spec.selectors)),
                    admin=bool(getattr(spec, "admin_access", False)),
                    capacity=spec.capacity.requests if spec.capacity and profile.on("DRAConsumableCapacity") else {},
                    refusal=_refusal(spec, sub or request.name, profile),
                    derived={
                        each.name: selectors.compiled(each.expression, cel.compile_derived)
                        for each in spec.derived_attributes
                    },
                )
                subrequests.append(subrequest)
            requests.append(tuple(subrequests))
        constraints += [_constraint(number, i, each, profile, selectors) for i, each in enumerate(claim.constraints)]
    return CompiledClaims(tuple(claims), tuple(requests), tuple(constraints))


def _refusal(spec: DeviceAsk, name: str, profile: Profile) -> Unsupported | None:
    if spec.capacity and not profile.on("DRAConsumableCapacity") and not profile.uses_basic_allocator:
        text = f"request {name}: has capacity requests, but the DRAConsumableCapacity feature is disabled"
        return Unsupported(text, "DRAConsumableCapacity")
    if spec.derived_attributes and not profile.on("DRADerivedAttributes"):
        text = f"request {name}: cannot handle request with derived attributes, the feature is disabled"
        return Unsupported(text, "DRADerivedAttributes")
    for index, selector in enumerate(spec.selectors):
        if selector.cel is None:
            return Unsupported(f"request {name}, selector #{index}: CEL expression empty (unsupported selector type?)")
    if getattr(spec, "admin_access", None) is not None and not profile.on("DRAAdminAccess"):
        return Unsupported(f"request {name}: admin access is requested, but the feature is disabled", "DRAAdminAccess")
    if spec.allocation_mode not in ("All", "ExactCount"):
        return Unsupported(f"request {name}: unsupported count mode {spec.allocation_mode}")
    return None


def _constraint(claim: int, index: int, spec: DeviceConstraint, profile: Profile, selectors: Selectors) -> Constraint:
    if spec.match_attribute:
        return Constraint(claim, index, "matchAttribute", spec.match_attribute, spec.requests, None)
    if spec.distinct_attribute and not profile.uses_basic_allocator:
        return Constraint(claim, index, "distinctAttribute", spec.distinct_attribute, spec.requests, None)
    if spec.match_expression:
        expression = selectors.compiled(spec.match_expression, cel.compile_constraint)
        return Constraint(claim, index, "matchExpression", spec.match_expression, spec.requests, expression)
    return Constraint(claim, index, "unsupported", spec.distinct_attribute, spec.requests, None)
