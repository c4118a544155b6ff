"""Taking up a fix that a report offers, and checking a what-if before it is run."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jsonpatch

from allocator.cluster.changes import apply_changes, read_changes
from allocator.cluster.cluster import Cluster
from allocator.devices.budget import Control
from allocator.devices.context import RunContext
from allocator.explain.explanation import explain
from allocator.explain.new_nodes import provisioning_result
from allocator.explain.reporting import add_stages, scheduling_report, whole_report
from allocator.kube import InputError, Source, dump_yaml
from allocator.kube.kinds import CONTROLLER_KINDS
from allocator.kube.paths import Raw
from allocator.kube.reading.text import split_documents
from allocator.pipeline.options import read_options, with_settings
from allocator.pipeline.proposals import Key
from allocator.pipeline.rerun import StoredScenario
from allocator.pipeline.run import Pipeline, waiting
from allocator.pipeline.whatif import WhatIf, read_whatif
from allocator.policy import Policies
from allocator.report.changes import Change, SetGate, SetVersion
from allocator.report.fixes import Fix, FixStep
from allocator.report.records import from_json, to_json
from allocator.report.whole import Report
from allocator.scheduler.workloads import Workload
from allocator.whatif.simulate import displaced_pods

Data = Mapping[str, Any]


def validate(
    cluster: Cluster, workload: Source, *, changes: Sequence[Data] | None = None, namespace: str | None = None
) -> list[dict[str, Any]]:
    """The errors that `simulate` would find in the manifests. Of `changes`, only the version and gates count."""
    try:
        return [each.to_dict() for each in read_whatif(_configured(cluster, changes), workload, namespace).errors]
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
    fixed, typed = with_fix(cluster, workload, fix, settings=settings), from_json(fix, Fix)
    options = read_options(policies, settings)
    context = RunContext(control or Control(), options.scoring)
    pipeline = Pipeline(context, fixed, with_settings(options, typed.settings or {}))
    # A controller that the fix lets create its pods is no longer among those that wait.
    subject = _pending(cluster if workload["kind"] in CONTROLLER_KINDS else fixed, workload)
    (result,), _ = pipeline.run([subject], fixed.state)
    answer = scheduling_report(result.scheduling, fixed, explain(result.scheduling, None))
    add_stages(answer, result, fixed, provisioning_result(context, result.launch, result.key))
    edited, displaced = apply_changes(cluster, _changes(typed)), None
    if edited.evictions or edited.moves:
        whatif = WhatIf(context, edited, [], None, options)
        displaced = displaced_pods(whatif, whatif.run().launch, with_causes=True)
    return whole_report(fixed, fixed.caveats, [answer], displaced=displaced)


def with_fix(cluster: Cluster, workload: Data, fix: Data, *, settings: Data | None = None) -> Cluster:
    """The cluster as that re-run finds it, for `node_answer`."""
    old, typed = _pending(cluster, workload), from_json(fix, Fix)
    options = read_options(None, settings)
    scenario = StoredScenario(RunContext(Control(), options.scoring), cluster, options, old)
    documents: dict[Key, Raw] = {}
    for key, step in _edits(typed):
        try:
            documents[key] = jsonpatch.apply_patch(documents.get(key) or scenario.document(key), step.patch or [])
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
            raise InputError(f"the fix does not apply to {step.object}") from None
    changed, state, edited = scenario.changed(documents, _changes(typed))
    objects = changed.objects
    if edited.sets != old.sets:
        pods = tuple(edited.sets[0].pod if pod.key == old.key else pod for pod in objects.pods)
        objects = dataclasses.replace(objects, pods=pods, raw=objects.raw | {old.key: edited.sets[0].written})
    fixed = changed.with_objects(objects).with_state(state)
    if all(each["code"] != "ClusterDisagrees" for each in workload.get("caveats", ())):
        fixed.fixed_workload = old.key
    return fixed


def fixed_whatif(
    cluster: Cluster, text: str, fix: Data, *, changes: Sequence[Data] | None = None, namespace: str | None = None
) -> tuple[str, list[Data]]:
    """A what-if's text and changes with one of its fixes. Other documents stay as typed, where they stand alone.

    The fix's `settings`, if it has any, go over those of the what-if.
    """
    typed = from_json(fix, Fix)
    changed = [*(changes or ()), *to_json(_changes(typed))]
    cluster = _configured(cluster, changed)
    for key, step in _edits(typed):
        text = _replaced(cluster, text, key, step.yaml or "", namespace)
    return text, changed


def _replaced(cluster: Cluster, text: str, key: Key, new: str, namespace: str | None) -> str:
    written = read_whatif(cluster, text.encode(), namespace).written
    if key not in written:
        return f"{text.rstrip()}\n---\n{new}"
    pieces = split_documents(text)
    for index, piece in enumerate(pieces):
        if read_whatif(cluster, piece.encode(), namespace).written == {key: written[key]}:
            return "---\n".join([*pieces[:index], new, *pieces[index + 1 :]])
    return "---\n".join(new if each == key else dump_yaml(document) for each, document in written.items())


def _configured(cluster: Cluster, changes: object) -> Cluster:
    settings = tuple(each for each in read_changes(changes) if isinstance(each, SetGate | SetVersion))
    return apply_changes(cluster, settings).cluster


def _pending(cluster: Cluster, workload: Data) -> Workload:
    key = workload["kind"], workload["namespace"], workload["name"]
    for each in waiting(cluster):
        if each.key == key:
            return each
    raise InputError("{} {}/{} is not pending".format(*key))


def _changes(fix: Fix) -> tuple[Change, ...]:
    return tuple(change for step in fix.all_steps for change in step.changes or ())


def _edits(fix: Fix) -> list[tuple[Key, FixStep]]:
    return [(step.target, step) for step in fix.all_steps if step.target]
