"""What is found out about a workload on its way to a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from allocator.kube.paths import Path, render
from allocator.report.kueue import KueueFinding, TemplateField

_WAITS = ("QueueStopped", "WaitingForQuota")


class InTemplate(NamedTuple):
    """A field of a ResourceClaimTemplate, by its path from `devices`."""

    namespace: str
    name: str
    path: Path = ()


@dataclass(frozen=True)
class RefusalReason:
    """Why a workload is not admitted. `path` is in its Workload. One that is not `certain` rests on a guess."""

    code: str
    message: str
    path: Path = ()
    template: InTemplate | None = None
    retryable: bool = False
    accepted_since: str | None = None
    certain: bool = True
    facts: Mapping[str, Any] = field(default_factory=dict)
    is_temporary: bool = False

    @property
    def waits(self) -> bool:
        return self.is_temporary or self.code in _WAITS

    def reported(self, shown: bool) -> KueueFinding:
        where = None
        if self.template:
            namespace, name, path = self.template
            where = TemplateField(namespace, name, render(("spec", "spec", "devices", *path)))
        return KueueFinding(
            self.code,
            self.message,
            render(self.path),
            where,
            shown,
            self.retryable,
            self.accepted_since,
            self.certain,
            dict(self.facts),
        )


@dataclass
class Findings:
    """All that was found about one workload.

    `input_gaps` are gaps in the input on which the verdict rests, and `left_out` names what is not simulated.
    `may_refuse` has the notes on those things left out that could keep an admitted workload from starting.
    """

    findings: list[RefusalReason] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    input_gaps: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    may_refuse: list[str] = field(default_factory=list)
