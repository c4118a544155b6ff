"""Where proposals are made and tried: one failed placing, and a budget of re-runs."""

from __future__ import annotations

from collections.abc import Callable

from allocator.devices.demand import Ask
from allocator.explain.node_status import Survey
from allocator.pipeline.proposals import Editable, Proposal, largest
from allocator.pipeline.rerun import Reruns, Trial
from allocator.scheduler.claims import PodClaim
from allocator.scheduler.schedule import Placing


class Bench(Trial):
    """The search for fixes to a workload whose `placing` fails, even with the proposals that are `applied`."""

    def __init__(self, reruns: Reruns, applied: tuple[Proposal, ...], placing: Placing, survey: Survey) -> None:
        super().__init__(reruns, applied)
        self.placing, self.survey = placing, survey

    def largest(self, most: int, propose: Callable[[int], Proposal], orderly: bool = True) -> Proposal | None:
        return largest(self.works, most, propose, orderly)

    def workload(self) -> Editable | None:
        """The object that holds the failing pod's spec."""
        replicas = self.placing.stuck_set
        return self.editable(self.placing.subject.key, replicas.path) if replicas and replicas.path else None

    def source(self, claim: PodClaim) -> Editable | None:
        """The template that a claim comes from, if it still says the same; else the claim."""
        if claim.template and claim.template.spec.spec.devices == claim.spec:
            return self.editable(claim.template.key, ("spec", "spec", "devices"))
        return self.editable(claim.claim.key, ("spec", "devices")) if claim.claim else None

    def claim_of(self, node: int, ask: Ask) -> Editable | None:
        return self.source(self.survey.attempt.wants(node).claims[ask.claim])
