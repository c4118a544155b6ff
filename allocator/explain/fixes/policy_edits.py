"""Edits to a pod that a policy denies for something that it sets or asks for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from allocator.devices.demand import RESULT_LIMIT
from allocator.explain.fixes.bench import Editable, Reruns, largest
from allocator.explain.fixes.proposal import Cost, Proposal, put, remove
from allocator.kube.manifests import claims_named
from allocator.kube.paths import Key, Path, dig, render
from allocator.kube.versions import claim_spec_path, request_path
from allocator.pipeline.subjects import Subject
from allocator.values.prose import plural


def policy_edits(result: Mapping[str, Any], subject: Subject, workload: Editable) -> Iterator[Proposal]:
    """Leaving out the field that the denial names, or one entry of it. A policy's default may then fill it in."""
    if result["reason"] not in ("PolicyDenied", "ConstraintViolated") or not result["field"]:
        return
    for spec in dict.fromkeys(each.path for each in subject.sets if each.path):
        for path in _removable(dig(workload.document, *spec)):
            named = render((*spec, *path))
            if named == result["field"] or named.startswith((f"{result['field']}[", f"{result['field']}.")):
                yield workload.edit(Cost.DROP, f"Leave out `{named}`.", (remove(workload.document, (*spec, *path)),))


def _removable(spec: Mapping[str, Any]) -> Iterator[Path]:
    yield from ((name,) for name in ("priorityClassName", "schedulerName") if spec.get(name))
    yield from (("nodeSelector", Key(key)) for key in spec.get("nodeSelector") or ())
    yield from (("tolerations", index) for index in range(len(spec.get("tolerations") or ())))
    yield from (("affinity", kind) for kind in spec.get("affinity") or ())


def fewer_devices(result: Mapping[str, Any], subject: Subject, reruns: Reruns) -> Iterator[Proposal]:
    """For a denial of too many devices: the most that one request can ask for and still be allowed and placed."""
    if (result["reason"], result["rule"]) != ("PolicyDenied", "devices"):
        return
    for key in sorted(claims_named(each.pod for each in subject.sets)):
        document = reruns.question.document(key)
        requests = dig(document, *claim_spec_path(document), "devices", "requests") if document else None
        for index, request in enumerate(requests or ()):
            assert document
            path = (*request_path(document, index), "count")
            count = dig(document, *path) or 1
            propose = partial(_ask_for, Editable(key, document, path), request["name"], count)
            if found := largest(lambda each: reruns.fits((each,)), min(count - 1, RESULT_LIMIT), propose):
                yield found


def _ask_for(source: Editable, request: str, before: int, count: int) -> Proposal:
    summary = f"Ask for {plural(count, 'device')} instead of {before} in request {request}."
    return source.edit(Cost.LESS + 1 - count / (before + 1), summary, (put(source.document, source.path, count),))
