"""The report's types as JSON Schema."""

from typing import Any

import msgspec

from allocator.report.changes import Change
from allocator.report.plans import Plan
from allocator.report.policy import PolicyTrial
from allocator.report.rows import ClaimRow, DeviceRow, DeviceTotalsRow, NamespaceTotalsRow, NodeRow, PoolRow
from allocator.report.whole import Report
from allocator.report.workloads import PendingWorkload


def report_schemas(reference: str) -> dict[str, Any]:
    """The schema of each type, by name. `reference` is how one refers to another, as in `#/$defs/{name}`."""
    roots = (
        Report,
        PolicyTrial,
        DeviceRow,
        NodeRow,
        ClaimRow,
        PoolRow,
        DeviceTotalsRow,
        NamespaceTotalsRow,
        PendingWorkload,
    )
    (change, plan, *_), schemas = msgspec.json.schema_components((Change, Plan, *roots), ref_template=reference)
    return schemas | {"Change": change, "PlanResult": plan}
