"""Where proposals are made and tried: one workload that does not fit, and a budget of re-runs."""

from collections.abc import Callable

from allocator.devices.compiled import SubRequest
from allocator.explain.node_status import Diagnosis
from allocator.kube.paths import dig
from allocator.pipeline.proposals import Editable, Proposal, largest
from allocator.pipeline.rerun import FixTrial, Reruns
from allocator.scheduler.claims import PodClaim
from allocator.scheduler.schedule import ScheduleResult


class FixSearch(FixTrial):
    """The search for fixes to a workload whose `scheduling` fails, even with the proposals that are `applied`."""

    def __init__(
        self, reruns: Reruns, applied: tuple[Proposal, ...], scheduling: ScheduleResult, diagnosis: Diagnosis
    ) -> None:
        super().__init__(reruns, applied)
        self.scheduling, self.diagnosis = scheduling, diagnosis

    def largest(self, most: int, propose: Callable[[int], Proposal], orderly: bool = True) -> Proposal | None:
        return largest(self.works, most, propose, orderly)

    def workload(self) -> Editable | None:
        """The object that holds the failing pod's spec."""
        replicas = self.scheduling.stuck_set
        editable = self.editable(self.scheduling.workload.key, replicas.path) if replicas and replicas.path else None
        return editable if editable and dig(editable.document, *editable.path) else None

    def source(self, claim: PodClaim) -> Editable | None:
        """The template that a claim comes from, if it still says the same; else the claim."""
        if claim.template and claim.template.spec.spec.devices == claim.spec:
            return self.editable(claim.template.key, ("spec", "spec", "devices"))
        return self.editable(claim.claim.key, ("spec", "devices")) if claim.claim else None

    def claim_of(self, node: int, subrequest: SubRequest) -> Editable | None:
        return self.source(self.diagnosis.cycle.pending_claims(node).claims[subrequest.claim])
