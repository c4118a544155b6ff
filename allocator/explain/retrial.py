"""Taking up a fix that a report offers, and checking a what-if before it is run."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jsonpatch

from allocator.devices.budget import Control
from allocator.explain.displaced import displaced_pods
from allocator.explain.fixes.proposal import Key
from allocator.explain.fixes.trials import StoredQuestion
from allocator.explain.new_nodes import device_failures
from allocator.explain.report import Report
from allocator.explain.story import deciding, with_stages
from allocator.explain.workload import explain, workload_dict
from allocator.kube import InputError, Source, dump_yaml
from allocator.kube.paths import Raw
from allocator.pipeline.applied import read_whatif
from allocator.pipeline.changes import SetGate, SetVersion, read_changes
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.editing import apply_changes
from allocator.pipeline.road import Road, waiting
from allocator.pipeline.settings import Terms, read_terms
from allocator.pipeline.subjects import Subject
from allocator.pipeline.whatif import WhatIf
from allocator.pipeline.work import Work
from allocator.policy import Policies

Data = Mapping[str, Any]
_SEPARATOR = re.compile(r"(^---[ \t]*\n)", re.MULTILINE)


def validate(cluster: Cluster, workload: Source, *, changes: Sequence[Data] | None = None) -> list[dict[str, Any]]:
    """The errors that `simulate` would find in the manifests. Of `changes`, only the version and gates count."""
    try:
        return [each.to_dict() for each in read_whatif(_configured(cluster, changes), workload).errors]
    except InputError as error:
        return error.errors


def try_fix(
    cluster: Cluster,
    workload: Data,
    fix: Data,
    *,
    policies: Policies = None,
    settings: Data | None = None,
    control: Control | None = None,
) -> Report:
    """The re-run that proved a fix of a workload that `diagnose` reported, under the same policies and settings."""
    fixed = with_fix(cluster, workload, fix)
    work, terms = Work(control or Control()), read_terms(policies, settings)
    road = Road(work, fixed, terms.overridden(fix.get("settings", {})))
    (journey,), _ = road.provide([road.travel(_pending(fixed, workload), fixed.state)], device_failures)
    answer = with_stages(workload_dict(journey.placing, fixed, explain(journey.placing, None)), journey, fixed)
    edited = apply_changes(cluster, read_changes(_changes(fix)))
    if not edited.evictions:
        return Report(fixed, [answer], fixed.caveats, **deciding([answer]))
    whatif = WhatIf(work, edited, [], None, terms)
    displaced = displaced_pods(whatif, whatif.provide([], device_failures)[1], explain=True)
    return Report(fixed, [answer], fixed.caveats, displaced=displaced, **deciding([answer]))


def with_fix(cluster: Cluster, workload: Data, fix: Data) -> Cluster:
    """The cluster as that re-run finds it, for `node_answer`."""
    old = _pending(cluster, workload)
    question = StoredQuestion(Work(Control()), cluster, Terms(), old)
    documents: dict[Key, Raw] = {}
    for key, step in _edits(fix):
        try:
            documents[key] = jsonpatch.apply_patch(documents.get(key) or question.document(key), step["patch"])
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
            raise InputError(f"the fix does not apply to {step['object']}") from None
    changed, state, subject = question.changed(documents, read_changes(_changes(fix)))
    objects = changed.objects
    if subject != old:
        pods = tuple(subject.sets[0].pod if pod.key == old.key else pod for pod in objects.pods)
        objects = dataclasses.replace(objects, pods=pods, raw=objects.raw | {old.key: subject.sets[0].written})
    fixed = changed.holding(objects)
    fixed.state = state
    if all(each["code"] != "ClusterDisagrees" for each in workload.get("caveats", ())):
        fixed.fixed_workload = old.key
    return fixed


def fixed_whatif(
    cluster: Cluster, text: str, fix: Data, *, changes: Sequence[Data] | None = None
) -> tuple[str, list[Data]]:
    """A what-if's text and changes with one of its fixes. Other documents stay as typed, where they stand alone.

    The fix's `settings`, if it has any, go over those of the what-if.
    """
    changed = [*(changes or ()), *_changes(fix)]
    cluster = _configured(cluster, changed)
    for key, step in _edits(fix):
        text = _replaced(cluster, text, key, step["yaml"])
    return text, changed


def _replaced(cluster: Cluster, text: str, key: Key, new: str) -> str:
    written = read_whatif(cluster, text.encode()).written
    if key not in written:
        return f"{text.rstrip()}\n---\n{new}"
    pieces = _SEPARATOR.split(text)
    for index in range(0, len(pieces), 2):
        if read_whatif(cluster, pieces[index].encode()).written == {key: written[key]}:
            return "".join([*pieces[:index], new, *pieces[index + 1 :]])
    return "---\n".join(new if each == key else dump_yaml(document) for each, document in written.items())


def _configured(cluster: Cluster, changes: object) -> Cluster:
    settings = tuple(each for each in read_changes(changes) if isinstance(each, SetGate | SetVersion))
    return apply_changes(cluster, settings).cluster


def _pending(cluster: Cluster, workload: Data) -> Subject:
    key = workload["kind"], workload["namespace"], workload["name"]
    for subject in waiting(cluster):
        if subject.key == key:
            return subject
    raise InputError("{} {}/{} is not pending".format(*key))


def _changes(fix: Data) -> list[Data]:
    return [change for step in fix.get("steps", [fix]) for change in step.get("changes", ())]


def _edits(fix: Data) -> list[tuple[Key, Data]]:
    edits = []
    for step in fix.get("steps", [fix]):
        if "patch" in step:
            kind, _, reference = step["object"].partition(" ")
            namespace, _, name = reference.partition("/")
            edits.append(((kind, namespace, name), step))
    return edits
