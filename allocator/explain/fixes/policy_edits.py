"""Edits to a pod that a policy denies for something that it sets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from allocator.explain.fixes.bench import Editable
from allocator.explain.fixes.proposal import Cost, Proposal, remove
from allocator.kube.paths import Key, Path, dig, render
from allocator.pipeline.subjects import Subject


def policy_edits(result: Mapping[str, Any], subject: Subject, workload: Editable) -> Iterator[Proposal]:
    """Leaving out the field that the denial names, or one entry of it. A policy's default may then fill it in."""
    if result["reason"] not in ("PolicyDenied", "ConstraintViolated") or not result["field"]:
        return
    for spec in dict.fromkeys(each.path for each in subject.sets if each.path):
        for path in _removable(dig(workload.document, *spec)):
            named = render((*spec, *path))
            if named == result["field"] or named.startswith((f"{result['field']}[", f"{result['field']}.")):
                summary = f"Leave out `{named}`, for which policy {result['decidingPolicy']} denies the pod."
                yield workload.edit(Cost.DROP, summary, (remove(workload.document, (*spec, *path)),))


def _removable(spec: Mapping[str, Any]) -> Iterator[Path]:
    yield from ((name,) for name in ("priorityClassName", "schedulerName") if spec.get(name))
    yield from (("nodeSelector", Key(key)) for key in spec.get("nodeSelector") or ())
    yield from (("tolerations", index) for index in range(len(spec.get("tolerations") or ())))
    yield from (("affinity", kind) for kind in spec.get("affinity") or ())
