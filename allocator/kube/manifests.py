"""Reads a what-if strictly, as `kubectl apply` would, and finds its workloads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from allocator.kube.collecting import Collector, ObjectKey, some
from allocator.kube.core import Namespace, Pod
from allocator.kube.decoding import decode
from allocator.kube.gates import Profile
from allocator.kube.headers import header_fault, is_known
from allocator.kube.kinds import KINDS, describe, generated_name, is_consulted, is_for_later_stage
from allocator.kube.objects import Objects, other_key
from allocator.kube.omissions import controller_gaps, passed_over
from allocator.kube.ownership import Owners
from allocator.kube.paths import Path, Raw, dig, text_at
from allocator.kube.problems import Caveat, Problem
from allocator.kube.reading.entries import Entry, Finding, locate, plain, read_entries
from allocator.kube.reading.sources import Source
from allocator.kube.reading.text import Unreadable
from allocator.kube.validation.objects import validate
from allocator.kube.versions import claim_spec_path, written_path
from allocator.kube.workloads import MAX_REPLICAS, WORKLOAD_KINDS, Workload, plans, pod_set

ADMIN_LABEL = "resource.kubernetes.io/admin-access"
_CLAIM_KINDS = ("ResourceClaim", "ResourceClaimTemplate")


@dataclass(frozen=True)
class Manifests:
    """A what-if. Objects with errors are left out, and `caveats` includes those of `objects`.

    `unchecked` are the objects of `objects.others` with their places: each stage checks its own.
    """

    objects: Objects
    workloads: tuple[Workload, ...]
    errors: tuple[Problem, ...]
    caveats: tuple[Caveat, ...]
    unchecked: tuple[Entry, ...] = ()

    @property
    def written(self) -> dict[ObjectKey, Raw]:
        """Every object that bears on the answer, as it was written."""
        others = {}
        for raw in self.objects.others:
            kind, namespace, name = other_key(raw)
            others[kind, namespace or "default" * (kind == "Workload"), name] = raw
        return self.objects.raw | others

    def with_errors(self, more: Iterable[Problem]) -> Manifests:
        """Errors stay in the order of their files and lines."""
        errors = [*self.errors, *more]
        files = {name: rank for rank, name in enumerate(dict.fromkeys(error.file for error in errors))}
        return replace(self, errors=tuple(sorted(errors, key=lambda error: (files[error.file], error.line or 0))))


def load_manifests(source: Source, profile: Profile, namespaces: Mapping[str, Namespace]) -> Manifests:
    """Validate a what-if against a profile and the cluster's namespaces. Bad content gives `errors`."""
    entries = list(read_entries(source))
    loader = _Loader(profile, Owners(entry.value for entry in entries if isinstance(entry, Entry)))
    for entry in entries:
        if isinstance(entry, Problem):
            loader.findings.append(entry)
            continue
        try:
            loader.add(Entry(plain(entry.value), entry.place))
        except Unreadable as error:
            loader.refuse(entry, (), error.message)
    if not entries and source not in ([], ()):
        loader.findings.append(Problem("", "", None, "the input holds no Kubernetes objects"))
    return loader.finish(namespaces)


def claims_named(pods: Iterable[Pod]) -> set[ObjectKey]:
    """The claims and templates that these pods name."""
    return {
        (kind, pod.namespace, name)
        for pod in pods
        for claim in pod.spec.resource_claims
        for kind, name in zip(
            _CLAIM_KINDS, (claim.resource_claim_name, claim.resource_claim_template_name), strict=True
        )
    }


class _Loader:
    def __init__(self, profile: Profile, owners: Owners) -> None:
        self.profile = profile
        self._owners = owners
        self._owned: list[str] = []
        self.findings: list[Finding | Problem] = []
        self._caveats: list[Caveat] = []
        self._collector = Collector()
        self._workloads: dict[ObjectKey, Workload] = {}
        self._ignored: list[Raw] = []
        self._unchecked: list[Entry] = []
        self._admin_requests: list[tuple[Entry, str, Path]] = []
        self._generated = 0

    def refuse(self, entry: Entry, path: Path, message: str) -> None:
        # A field that is there as named keeps its path; rules speak in v1 paths whatever the version.
        literal = not isinstance(entry.value, dict) or dig(entry.value, *path) is not None
        place = entry.place.inside(*(path if literal else written_path(entry.value, path)))
        self.findings.append(Finding(describe(entry.value), path, message, place))

    def add(self, entry: Entry) -> None:
        raw = entry.value
        if entry.place.unseparated:
            self.refuse(
                entry, (), "a line with `---` is missing above this object, so kubectl would lose the one before"
            )
        if fault := header_fault(raw, stored=False):
            self.refuse(entry, *fault)
        elif is_for_later_stage(raw) or is_consulted(raw):
            self._collector.add_other(raw)
            self._unchecked.append(entry)
            self._ignored += [raw] if raw["kind"] == "DaemonSet" else []
        elif not is_known(raw) or raw["kind"] == "Event":
            self._ignored.append(raw)
        elif self._owners.made(raw):
            self._owned.append(describe(raw))
        else:
            self._add_known(entry)

    def _add_known(self, entry: Entry) -> None:
        stored, review = validate(entry.value, self.profile)
        for path, message in dict.fromkeys(review.faults):
            self.refuse(entry, path, message)
        self._caveats += review.caveats
        kind, namespace = stored["kind"], text_at(stored, "metadata", "namespace") or "default"
        if kind in _CLAIM_KINDS:
            requests = (*claim_spec_path(stored), "devices", "requests")
            for index, request in enumerate(dig(stored, *requests) or ()):
                if dig(request, "exactly", "adminAccess"):
                    self._admin_requests.append((entry, namespace, (*requests, index, "exactly", "adminAccess")))
        if review.faults:
            return
        if kind == "DeviceTaintRule" and not self.profile.on("DRADeviceTaintRules"):
            gates = "DRADeviceTaints" + " and DRADeviceTaintRules" * (self.profile.minor >= 35)
            self._caveats.append(Caveat("KindIgnored", f"{describe(stored)} has no effect without {gates} turned on."))
        metadata = stored["metadata"]
        if not metadata.get("name"):
            self._generated += 1
            metadata["name"] = generated_name(metadata["generateName"], self._generated)
        key = (kind, namespace, metadata["name"])
        if model := KINDS[kind].model:
            self._collector.add(decode(stored, model), entry.value)
        else:
            self._collector.add_raw(key, entry.value)
        if kind in WORKLOAD_KINDS:
            self._add_workload(entry, stored, key)
        elif kind in _CLAIM_KINDS:
            self._workloads[key] = Workload(*key)

    def _add_workload(self, entry: Entry, stored: Raw, key: ObjectKey) -> None:
        planned = plans(stored)
        total = sum(plan.replicas for plan in planned)
        if total > MAX_REPLICAS:
            largest = max(planned, key=lambda plan: plan.replicas)
            self.refuse(
                entry, largest.counted_at, f"asks for {total:,} pods; at most {MAX_REPLICAS:,} can be simulated"
            )
        elif not planned:
            self._caveats.append(Caveat("KindIgnored", f"{describe(stored)} is passed over, since it has no pods."))
        else:
            self._workloads[key] = Workload(*key, tuple(pod_set(stored, plan) for plan in planned), stored)
            self._caveats += controller_gaps(stored, self._workloads[key].pod_sets)

    def finish(self, namespaces: Mapping[str, Namespace]) -> Manifests:
        objects = self._collector.objects()
        self._check_admin_access({**namespaces, **{namespace.name: namespace for namespace in objects.namespaces}})
        named = claims_named(each.pod for workload in self._workloads.values() for each in workload.pod_sets)
        workloads = tuple(workload for key, workload in self._workloads.items() if key not in named)
        if self._owned:
            message = f"Passed over, since their owners are in the input and stand for them: {some(self._owned)}."
            self._caveats.append(Caveat("KindIgnored", message))
        caveats = dict.fromkeys([*self._caveats, *objects.caveats, *passed_over(self._ignored)])
        return Manifests(objects, workloads, (), tuple(caveats), tuple(self._unchecked)).with_errors(
            locate(self.findings)
        )

    def _check_admin_access(self, namespaces: Mapping[str, Namespace]) -> None:
        for entry, name, path in self._admin_requests:
            need = f'admin access needs the label `{ADMIN_LABEL}: "true"` on namespace {name}'
            if name not in namespaces:
                message = f"{describe(entry.value)}: {need}, which is not in the input and is taken to have it."
                self._caveats.append(Caveat("NamespaceAssumed", message))
            elif namespaces[name].metadata.labels.get(ADMIN_LABEL) != "true":
                self.refuse(entry, path, f"{need}; add the label, or remove `adminAccess`")
