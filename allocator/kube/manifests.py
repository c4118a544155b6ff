"""Reads a what-if strictly, as `kubectl apply` would, and finds its workloads."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from allocator.kube.core import Namespace, Pod
from allocator.kube.decoding import decode
from allocator.kube.ignored import controller_gaps, could_run_pods, is_custom, passed_over
from allocator.kube.kinds import (
    GANG_KINDS,
    KINDS,
    describe,
    generated_name,
    header_fault,
    is_consulted,
    is_for_later_stage,
    is_kept_untyped,
    is_known,
    is_namespaced,
    kind_of,
)
from allocator.kube.objects import Collector, ObjectKey, Objects, namespaced_key, other_key, some
from allocator.kube.operator_kinds import RUNTIME_KINDS
from allocator.kube.paths import Path, Raw, dig, text_at
from allocator.kube.problems import Caveat, Problem, Uncertainty
from allocator.kube.profile import Profile
from allocator.kube.reading.entries import Entry, UnlocatedProblem, entries_of, locate, plain
from allocator.kube.reading.sources import File, Source, gather
from allocator.kube.reading.text import Unreadable
from allocator.kube.resource import ResourceClaimTemplate
from allocator.kube.validation.objects import validate
from allocator.kube.versions import claim_spec_path, written_path
from allocator.kube.workloads import (
    MAX_REPLICAS,
    WORKLOAD_KINDS,
    Owners,
    WorkloadManifest,
    plans,
    pod_set,
    scale_from_zero,
)
from allocator.values.releases import Behaviour

ADMIN_LABEL = "resource.kubernetes.io/admin-access"
CLAIM_KINDS = ("ResourceClaim", "ResourceClaimTemplate")
MAX_WORKLOADS = 10_000
_KUSTOMIZE_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


@dataclass(frozen=True)
class Manifests:
    """A what-if. Objects with errors are left out, and `caveats` includes those of `objects`.

    `unchecked` are the objects of `objects.others` with their places: each stage checks its own.
    `uncertainties` each have the object that they are about, or None if they bear on every workload.
    """

    objects: Objects
    workloads: tuple[WorkloadManifest, ...]
    errors: tuple[Problem, ...]
    caveats: tuple[Caveat, ...]
    unchecked: tuple[Entry, ...] = ()
    uncertainties: tuple[tuple[ObjectKey | None, Uncertainty], ...] = ()
    entries: Mapping[ObjectKey, Entry] = field(default_factory=dict)
    """Where each valid object of a known kind was written."""

    def uncertainties_of(self, key: ObjectKey, pods: Iterable[Pod]) -> tuple[Uncertainty, ...]:
        """Those that bear on one workload, its own first."""
        own = {key, *claims_named(pods)}
        found = [each for about, each in self.uncertainties if about in own]
        return tuple(dict.fromkeys(found + [each for about, each in self.uncertainties if about is None]))

    @property
    def written(self) -> dict[ObjectKey, Raw]:
        """Every object that bears on the answer, as it was written."""
        others = {}
        for raw in self.objects.others:
            kind, namespace, name = other_key(raw)
            if kind not in KINDS and namespaced_key(raw) not in self.objects.raw:
                others[kind, namespace or ("default" if kind == "Workload" else ""), name] = raw
        return self.objects.raw | others

    def problem(self, key: ObjectKey, path: Path, message: str) -> UnlocatedProblem:
        """A fault in one of its objects that shows only together with the cluster."""
        entry = self.entries[key]
        return UnlocatedProblem(describe(entry.value), path, message, entry.place.inside(*path))

    def with_errors(self, more: Iterable[Problem]) -> Manifests:
        """Errors stay in the order of their files and lines."""
        errors = [*self.errors, *more]
        files = {name: rank for rank, name in enumerate(dict.fromkeys(error.file for error in errors))}
        return replace(self, errors=tuple(sorted(errors, key=lambda error: (files[error.file], error.line or 0))))


def load_manifests(
    source: Source, profile: Profile, namespaces: Mapping[str, Namespace], namespace: str | None = None
) -> Manifests:
    """Validate a what-if against a profile and the cluster's namespaces. Bad content gives `errors`.

    `namespace` is as kubectl's `-n`.
    """
    entries = list(entries_of(without_kustomizations(source)))
    if namespace:
        entries = [_in_namespace(each, namespace) if isinstance(each, Entry) else each for each in entries]
    loader = _Loader(profile, Owners(entry.value for entry in entries if isinstance(entry, Entry)))
    for entry in entries:
        if isinstance(entry, Problem):
            loader.findings.append(entry)
            continue
        try:
            loader.add(Entry(plain(entry.value), entry.place))
            written = text_at(entry.value, "metadata", "namespace")
            if namespace and written != namespace and written and is_namespaced(entry.value):
                message = f"it names namespace {written}, and the what-if is for {namespace}; kubectl refuses that too"
                loader.refuse(entry, ("metadata", "namespace"), message)
        except Unreadable as error:
            loader.refuse(entry, (), error.message)
    if not entries and source not in ([], ()):
        loader.findings.append(Problem("", "", None, "the input holds no Kubernetes objects"))
    return loader.finish(namespaces)


def _in_namespace(entry: Entry, namespace: str) -> Entry:
    metadata = dig(entry.value, "metadata")
    if not isinstance(metadata, dict) or metadata.get("namespace"):
        return entry
    if not is_namespaced(entry.value) and (is_known(entry.value) or is_kept_untyped(entry.value)):
        return entry
    return Entry(entry.value | {"metadata": metadata | {"namespace": namespace}}, entry.place)


def without_kustomizations(source: Source) -> Iterator[File | Mapping[str, Any] | Problem]:
    """The source's files, with a problem in place of each kustomization. Such a file need not have a `kind`."""
    for item in gather(source):
        if isinstance(item, File) and PurePath(item.name).name in _KUSTOMIZE_FILES:
            yield Problem("", "", None, _render_first(str(PurePath(item.name).parent)), item.name)
        else:
            yield item


def _render_first(folder: str) -> str:
    return (
        "a kustomization changes the manifests beside it, and is not applied here; "
        f"run `kubectl kustomize {shlex.quote(folder)}` and give its output instead"
    )


def claims_named(pods: Iterable[Pod]) -> set[ObjectKey]:
    """The claims and templates that these pods name."""
    return {
        (kind, pod.namespace, name)
        for pod in pods
        for claim in pod.spec.resource_claims
        for kind, name in zip(CLAIM_KINDS, (claim.resource_claim_name, claim.resource_claim_template_name), strict=True)
    }


def _channel_template(namespace: str, name: str) -> ResourceClaimTemplate:
    """The template that NVIDIA's controller makes for a ComputeDomain."""
    request = {"name": "channel", "exactly": {"deviceClassName": "compute-domain-default-channel.nvidia.com"}}
    header = {"kind": "ResourceClaimTemplate", "metadata": {"namespace": namespace, "name": name}}
    return decode(header | {"spec": {"spec": {"devices": {"requests": [request]}}}}, ResourceClaimTemplate)


class _Loader:
    def __init__(self, profile: Profile, owners: Owners) -> None:
        self.profile = profile
        self._owners = owners
        self._owned: list[str] = []
        self.findings: list[UnlocatedProblem | Problem] = []
        self._caveats: list[Caveat] = []
        self._collector = Collector()
        self._workloads: dict[ObjectKey, WorkloadManifest] = {}
        self._ignored: list[Raw] = []
        self._uncertainties: list[tuple[ObjectKey | None, Uncertainty]] = []
        self._unchecked: list[Entry] = []
        self._admin_requests: list[tuple[Entry, str, Path]] = []
        self._generated = 0
        self._entries: dict[ObjectKey, Entry] = {}

    def refuse(self, entry: Entry, path: Path, message: str) -> None:
        # A field that is there as named keeps its path; rules speak in v1 paths whatever the version.
        literal = not isinstance(entry.value, dict) or dig(entry.value, *path) is not None
        place = entry.place.inside(*(path if literal else written_path(entry.value, path)))
        self.findings.append(UnlocatedProblem(describe(entry.value), path, message, place))

    def add(self, entry: Entry) -> None:
        raw = entry.value
        if entry.place.unseparated:
            self.refuse(
                entry, (), "a line with `---` is missing above this object, so kubectl would lose the one before"
            )
        if fault := header_fault(raw, stored=False):
            self.refuse(entry, *fault)
        elif raw["apiVersion"].startswith("kustomize.config.k8s.io/"):
            self.refuse(entry, (), _render_first("FOLDER"))
        elif is_for_later_stage(raw) or is_consulted(raw):
            self._collector.add_other(raw)
            self._unchecked.append(entry)
        elif not is_known(raw) or raw["kind"] == "Event":
            self._add_unread(raw)
        elif self._owners.made(raw):
            self._owned.append(describe(raw))
        else:
            self._add_known(entry)

    def _add_unread(self, raw: Raw) -> None:
        if uncertainty := could_run_pods(raw):
            self._add_unsimulated(raw, uncertainty)
        else:
            self._ignored.append(raw)

    def _add_unsimulated(self, raw: Raw, uncertainty: Uncertainty) -> None:
        """It is listed as a workload. Its pods could take the room of any other, so none of them is certain."""
        kind, namespace, name = other_key(raw)
        key = kind, namespace or "default", name or text_at(raw, "metadata", "generateName") or "unnamed"
        self._workloads.setdefault(key, WorkloadManifest(*key))
        self._collector.raw.setdefault(key, raw)
        self._uncertainties += (key, uncertainty), (None, uncertainty)
        self._caveats.append(uncertainty)

    def _note(self, key: ObjectKey, caveats: Iterable[Caveat]) -> None:
        for caveat in caveats:
            self._caveats.append(caveat)
            if isinstance(caveat, Uncertainty):
                self._uncertainties.append((None if key[0] == "DeviceClass" else key, caveat))

    def _add_known(self, entry: Entry) -> None:
        stored, review = validate(entry.value, self.profile)
        for path, message in dict.fromkeys(review.faults):
            self.refuse(entry, path, message)
        kind, namespace = kind_of(stored), text_at(stored, "metadata", "namespace") or "default"
        if kind in CLAIM_KINDS:
            requests = (*claim_spec_path(stored), "devices", "requests")
            for index, request in enumerate(dig(stored, *requests) or ()):
                if dig(request, "exactly", "adminAccess"):
                    self._admin_requests.append((entry, namespace, (*requests, index, "exactly", "adminAccess")))
        if review.faults:
            self._caveats += review.caveats
            return
        if kind == "DeviceTaintRule" and not self.profile.on("DRADeviceTaintRules"):
            gates = "DRADeviceTaints" + (
                " and DRADeviceTaintRules" if self.profile.has(Behaviour.TAINT_RULE_GATE) else ""
            )
            self._caveats.append(Caveat("KindIgnored", f"{describe(stored)} has no effect without {gates} turned on."))
        metadata = stored["metadata"]
        if not metadata.get("name"):
            self._generated += 1
            metadata["name"] = generated_name(metadata["generateName"], self._generated)
        key = (kind, namespace, metadata["name"])
        self._note(key, review.caveats)
        self._entries[key if KINDS[kind].namespaced else (kind, "", key[2])] = entry
        if model := KINDS[kind].model:
            self._collector.add(decode(stored, model), entry.value)
        else:
            self._collector.add_raw(key, entry.value)
        if kind in ("DaemonSet", *RUNTIME_KINDS):  # a new node gets the one's pod, and a TrainJob the others'
            self._collector.add_other(stored)
        if kind == "ComputeDomain":
            template = _channel_template(namespace, stored["spec"]["channel"]["resourceClaimTemplate"]["name"])
            self._collector.add(template, None)
            self._workloads[template.key] = WorkloadManifest(*template.key)
        if kind in WORKLOAD_KINDS:
            self._add_workload(entry, stored, key)
        elif kind in CLAIM_KINDS:
            self._workloads[key] = WorkloadManifest(*key)

    def _add_workload(self, entry: Entry, stored: Raw, key: ObjectKey) -> None:
        if scale_from_zero(stored):
            self._caveats.append(Caveat("ZeroReplicas", f"{describe(stored)} has no replicas, so one is tried."))
        planned = plans(stored)
        total = sum(plan.replicas for plan in planned)
        if total > MAX_REPLICAS:
            largest = max(planned, key=lambda plan: plan.replicas)
            self.refuse(
                entry, largest.counted_at, f"asks for {total:,} pods; at most {MAX_REPLICAS:,} can be simulated"
            )
        elif not planned and key[0] != "TrainJob":
            self._caveats.append(Caveat("KindIgnored", f"{describe(stored)} is ignored, because it has no pods."))
        else:
            self._workloads[key] = WorkloadManifest(*key, tuple(pod_set(stored, plan) for plan in planned), stored)
            self._note(key, controller_gaps(stored, self._workloads[key].pod_sets))

    def finish(self, namespaces: Mapping[str, Namespace]) -> Manifests:
        for raw in [] if self._workloads else [each.value for each in self._unchecked]:
            if kind_of(raw) in GANG_KINDS:
                self._add_unsimulated(raw, Uncertainty("NotModelled", f"The input has no pods of {describe(raw)}."))
        if not (self._workloads or self._collector.typed or self._unchecked):
            # With nothing else to judge, "nothing to place" would be read as a pass for these objects.
            for raw in filter(is_custom, self._ignored):
                message = f"{describe(raw)} is of a kind that is not simulated, and the input has no other workload."
                self._add_unsimulated(raw, Uncertainty("NotModelled", message))
            self._ignored = [raw for raw in self._ignored if not is_custom(raw)]
        self._check_totals()
        objects = self._collector.objects()
        self._check_admin_access({**namespaces, **{namespace.name: namespace for namespace in objects.namespaces}})
        named = claims_named(each.pod for workload in self._workloads.values() for each in workload.pod_sets)
        workloads = tuple(workload for key, workload in self._workloads.items() if key not in named)
        if self._owned:
            message = f"Ignored, because their owners are in the input and are simulated instead: {some(self._owned)}."
            self._caveats.append(Caveat("KindIgnored", message))
        caveats = dict.fromkeys([*self._caveats, *objects.caveats, *passed_over(self._ignored)])
        read = Manifests(
            objects, workloads, (), tuple(caveats), tuple(self._unchecked), tuple(self._uncertainties), self._entries
        )
        return read.with_errors(locate(self.findings))

    def _check_totals(self) -> None:
        pods = sum(each.count for workload in self._workloads.values() for each in workload.pod_sets)
        for count, limit, noun in ((len(self._workloads), MAX_WORKLOADS, "workloads"), (pods, MAX_REPLICAS, "pods")):
            if count > limit:
                self.findings.append(
                    Problem("", "", None, f"the input has {count:,} {noun} in all; the limit is {limit:,}")
                )

    def _check_admin_access(self, namespaces: Mapping[str, Namespace]) -> None:
        for entry, name, path in self._admin_requests:
            need = f'admin access needs the label `{ADMIN_LABEL}: "true"` on namespace {name}'
            if name not in namespaces:
                message = f"{describe(entry.value)}: {need}, which is not in the input."
                key = entry.value["kind"], name, text_at(entry.value, "metadata", "name")
                self._note(key, [Uncertainty("NamespaceAssumed", message, "SnapshotIncomplete")])
            elif namespaces[name].metadata.labels.get(ADMIN_LABEL) != "true":
                self.refuse(entry, path, f"{need}; add the label, or remove `adminAccess`")
