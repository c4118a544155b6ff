"""A Kubeflow TrainJob's pods. Its controller makes a JobSet from the runtime that it names, and so does this."""

from typing import Any

from allocator.kube.objects import Objects, namespaced_key
from allocator.kube.paths import Raw, dig, list_at, number_at, text_at
from allocator.kube.reading.entries import plain

_STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
_NODE = "node"


def runtime_named_by(job: Raw) -> tuple[str, str]:
    reference = dig(job, "spec", "runtimeRef")
    return text_at(reference, "kind") or "ClusterTrainingRuntime", text_at(reference, "name")


def runtime_of(job: Raw, objects: Objects) -> Raw | None:
    kind, name = runtime_named_by(job)
    visible = objects.in_namespace(kind, namespaced_key(job)[1]) if kind == "TrainingRuntime" else objects.of_kind(kind)
    return next((each for each in visible if text_at(each, "metadata", "name") == name and each.get("spec")), None)


def job_set_of(job: Raw, runtime: Raw) -> Raw:
    """It is not validated. A patch of the wrong shape gives a JobSet of the wrong shape."""
    template = plain(dig(runtime, "spec", "template") or {})
    for patch in list_at(job, "spec", "runtimePatches"):
        template = _merged(template, dig(patch, "trainingRuntimeSpec", "template"))
    policy, trainer = dig(runtime, "spec", "mlPolicy"), dig(job, "spec", "trainer")
    nodes = number_at(trainer, "numNodes", default=number_at(policy, "numNodes", default=1))
    launcher_is_node = dig(policy, "mpi", "runLauncherAsNode")
    jobs = []
    for replicated in list_at(template, "spec", "replicatedJobs"):
        name = text_at(replicated, "name")
        is_trainer = dig(replicated, "template", "metadata", "labels", _STEP_LABEL) == "trainer"
        changes: list[Raw] = [{"template": each} for each in _overrides(job, name)]
        if dig(policy, "mpi") is None and is_trainer:
            changes.append({"parallelism": nodes, "completions": nodes})
        elif dig(policy, "mpi") is not None and name == _NODE:
            count = max(nodes - 1, 1) if launcher_is_node else nodes
            changes.append({"parallelism": count, "completions": count})
        if is_trainer or (launcher_is_node and name == _NODE):
            container = {"name": _NODE, "image": dig(trainer, "image"), "resources": dig(trainer, "resourcesPerNode")}
            changes.append({"template": {"spec": {"containers": [container]}}})
        for change in changes:
            replicated = _merged(replicated, {"template": {"spec": change}})
        jobs.append(replicated)
    metadata = dict(zip(("namespace", "name"), namespaced_key(job)[1:], strict=True))
    header = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": metadata}
    return header | {"spec": {"replicatedJobs": jobs}}


def _overrides(job: Raw, target: str) -> list[Raw]:
    """The pod templates' patches, in the two forms that releases before `runtimePatches` had."""

    def aimed(field: str) -> list[Raw]:
        written = (each for each in list_at(job, "spec", field) if {"name": target} in list_at(each, "targetJobs"))
        return [{key: value for key, value in each.items() if key != "targetJobs"} for each in written]

    return [*({"spec": each} for each in aimed("podSpecOverrides")), *aimed("podTemplateOverrides")]


def _merged(base: Any, patch: Any) -> Any:
    """A strategic merge: lists whose entries have names merge by name, and other lists are replaced."""
    if patch is None:
        return base
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: _merged(base.get(key), value) for key, value in patch.items() if value is not None}
    if isinstance(base, list) and isinstance(patch, list) and all(text_at(each, "name") for each in base + patch):
        entries = {each["name"]: each for each in base}
        return list((entries | {each["name"]: _merged(entries.get(each["name"]), each) for each in patch}).values())
    return patch
