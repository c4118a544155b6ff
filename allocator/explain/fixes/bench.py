"""Where proposals are made and tried: one failed placing, and a budget of re-runs."""

from __future__ import annotations

import time
from collections.abc import Callable

from allocator.devices.budget import OutOfBudget
from allocator.devices.demand import Ask
from allocator.explain.fixes.proposal import Key, Patch, Proposal
from allocator.explain.fixes.trials import Question
from allocator.explain.survey import Survey
from allocator.kube.paths import Path, Raw
from allocator.pipeline.claims import PodClaim
from allocator.pipeline.placing import Placing

_MOST_RERUNS = 150
_MOST_SECONDS = 10.0


class Reruns:
    """Re-runs of one question. Raises OutOfBudget when there have been too many, or they have taken too long."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self.undecided = False
        self._deadline = time.monotonic() + _MOST_SECONDS
        self._known: dict[tuple[str, ...], Placing | None] = {}

    def __call__(self, applied: tuple[Proposal, ...]) -> Placing | None:
        key = tuple(proposal.identity for proposal in applied)
        if key not in self._known:
            self.check_clock()
            if len(self._known) >= _MOST_RERUNS:
                raise OutOfBudget
            self._known[key] = placing = self.question.rerun(applied)
            self.undecided |= bool(placing and placing.verdict == "unknown")
        return self._known[key]

    def fits(self, applied: tuple[Proposal, ...]) -> bool:
        placing = self(applied)
        return bool(placing and not placing.stuck)

    def check_clock(self) -> None:
        self.question.work.budget.check_clock()
        if time.monotonic() > self._deadline:
            raise OutOfBudget


def largest(
    works: Callable[[Proposal], bool], most: int, propose: Callable[[int], Proposal], orderly: bool = True
) -> Proposal | None:
    """The proposal for the largest number up to `most` that works. If `orderly`, every smaller one works too."""
    if not orderly or most < 1 or works(propose(most)):
        return next((each for each in map(propose, range(most, 0, -1)) if works(each)), None)
    if not works(propose(1)):
        return None
    low, high = 1, most
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if works(propose(middle)) else (low, middle)
    return propose(low)


class Editable:
    """An object that can be patched, and the path of the part in question."""

    def __init__(self, key: Key, document: Raw, path: Path = ()) -> None:
        self.key, self.document, self.path = key, document, path

    def edit(self, cost: float, summary: str, patch: Patch) -> Proposal:
        return Proposal("edit", cost, summary, target=self.key, patch=patch)


class Bench:
    """`placing` fails even with the proposals that are `applied` already."""

    def __init__(self, reruns: Reruns, applied: tuple[Proposal, ...], placing: Placing, survey: Survey) -> None:
        self.reruns, self.applied, self.placing, self.survey = reruns, applied, placing, survey

    def after(self, proposal: Proposal) -> Placing | None:
        return self.reruns((*self.applied, proposal))

    def works(self, proposal: Proposal) -> bool:
        return self.reruns.fits((*self.applied, proposal))

    def largest(self, most: int, propose: Callable[[int], Proposal], orderly: bool = True) -> Proposal | None:
        return largest(self.works, most, propose, orderly)

    def workload(self) -> Editable | None:
        """The object that holds the failing pod's spec."""
        replicas = self.placing.stuck_set
        return self._editable(self.placing.subject.key, replicas.path) if replicas and replicas.path else None

    def source(self, claim: PodClaim) -> Editable | None:
        """The template that a claim comes from, if it still says the same; else the claim."""
        if claim.template and claim.template.spec.spec.devices == claim.spec:
            return self._editable(claim.template.key, ("spec", "spec", "devices"))
        return self._editable(claim.claim.key, ("spec", "devices")) if claim.claim else None

    def claim_of(self, node: int, ask: Ask) -> Editable | None:
        return self.source(self.survey.attempt.wants(node).claims[ask.claim])

    def _editable(self, key: Key, path: Path) -> Editable | None:
        document = self.reruns.question.document(key, self.applied)
        return Editable(key, document, path) if document else None
