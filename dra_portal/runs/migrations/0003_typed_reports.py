"""Gives stored reports the keys that every report now has: `decidedBy`, the `type` of facts, and outcomes."""

from collections import Counter
from typing import Any

from django.db import migrations

from dra_portal.common.fields import pack, unpack

_STAGES = {"PolicyDenial": "policy", "KueueRefusal": "kueue", "KueueGate": "kueue"}


def upgrade_workload(workload: dict[str, Any]) -> dict[str, Any]:
    facts = workload["cause"]["facts"] if workload["cause"] else {"type": ""}
    if "type" not in facts:
        facts["type"] = "PolicyDenial" if "policy" in facts else "KueueGate" if "workload" in facts else "KueueRefusal"
    verdict, launch = facts.get("simulatedVerdict") or workload["verdict"], workload.get("provisioning") or {}
    if verdict == "provisionable" or (verdict == "unknown" and launch.get("outcome") == "unknown"):
        return workload | {"decidedBy": "provisioning"}
    by_verdict = {"denied": "policy", "inadmissible": "kueue", "queued": "kueue"}.get(verdict, "scheduler")
    return workload | {"decidedBy": _STAGES.get(facts["type"], by_verdict) if "policy" in workload else None}


def upgrade_report(report: dict[str, Any]) -> dict[str, Any]:
    if "displaced" in report and "outcomes" not in report["displacedCounts"]:
        for pod in report["displaced"]:
            pod["outcome"] = "moved" if pod["to"] else "stranded"
        report["displacedCounts"]["outcomes"] = dict(Counter(pod["outcome"] for pod in report["displaced"]))
    return report | {"workloads": list(map(upgrade_workload, report["workloads"]))}


def upgrade(apps: Any, schema_editor: Any) -> None:
    runs, parts = apps.get_model("runs", "Run").objects, apps.get_model("snapshots", "Part").objects
    for pk in list(runs.values_list("pk", flat=True)):
        if report := runs.values_list("report", flat=True).get(pk=pk):
            runs.filter(pk=pk).update(report=upgrade_report(report))
    for pk in list(parts.filter(name="diagnosis").values_list("pk", flat=True)):
        rows = unpack(parts.values_list("data", flat=True).get(pk=pk))
        parts.filter(pk=pk).update(data=pack(list(map(upgrade_workload, rows))))


class Migration(migrations.Migration):
    dependencies = [("runs", "0002_terms"), ("snapshots", "0006_redaction_and_provisional_clusters")]
    operations = [migrations.RunPython(upgrade)]
