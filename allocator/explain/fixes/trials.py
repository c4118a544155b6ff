"""Running a question again with proposals applied. Nothing is offered as a fix without this."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

import jsonpatch
from msgspec.structs import replace

from allocator.explain.fixes.proposal import Key, Proposal
from allocator.kube import InputError, load_manifests
from allocator.kube.paths import Raw
from allocator.kube.redaction import redact
from allocator.pipeline.changes import Change
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.editing import Edited, apply_changes
from allocator.pipeline.placing import Placing, place
from allocator.pipeline.state import State, full_name
from allocator.pipeline.subjects import Subject, for_pod
from allocator.pipeline.whatif import WhatIf
from allocator.pipeline.work import Work

_KEPT_METADATA = ("name", "namespace", "labels", "annotations")


class Question(ABC):
    """One workload of a what-if or of a diagnosis. `written` are the user's own objects."""

    def __init__(self, work: Work, base: Cluster, written: Mapping[Key, Raw]) -> None:
        self.work, self.base, self.written = work, base, written

    def document(self, key: Key, applied: Sequence[Proposal] = ()) -> Raw | None:
        """An object as a patch finds it. One from the snapshot is redacted, and loses what the server added."""
        document = self.written.get(key)
        if document is None and key in self.base.objects.raw:
            stored = redact(self.base.objects.raw[key])
            metadata = {name: value for name, value in stored.get("metadata", {}).items() if name in _KEPT_METADATA}
            document = {name: value for name, value in stored.items() if name != "status"} | {"metadata": metadata}
        for proposal in applied:
            if proposal.target == key:
                document = jsonpatch.apply_patch(document, list(proposal.patch))
        return document

    def rerun(self, applied: Sequence[Proposal]) -> Placing | None:
        """None if the proposals are not valid, or spoil something that was fine."""
        try:
            documents = {p.target: self.document(p.target, applied) for p in applied if p.target}
            changes = tuple(change for proposal in applied for change in proposal.changes)
            return self._run({key: document for key, document in documents.items() if document}, changes)
        except (InputError, jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
            return None

    @abstractmethod
    def _run(self, documents: Mapping[Key, Raw], changes: tuple[Change, ...]) -> Placing | None: ...


class WhatIfQuestion(Question):
    """`fitting` are the workloads before this one that fit, and must go on doing so."""

    def __init__(
        self,
        work: Work,
        base: Cluster,
        written: Mapping[Key, Raw],
        *,
        changes: tuple[Change, ...],
        edited: Edited,
        node: str | None,
        subject: Key,
        fitting: Collection[Key],
    ) -> None:
        super().__init__(work, base, written)
        self._changes, self._edited, self._node, self._subject, self._fitting = changes, edited, node, subject, fitting

    def _run(self, documents: Mapping[Key, Raw], changes: tuple[Change, ...]) -> Placing | None:
        edited = apply_changes(self.base, self._changes + changes) if changes else self._edited
        whatif = WhatIf(edited, list({**self.written, **documents}.values()), self._node)
        if whatif.manifests.errors:
            return None
        list(whatif.evictions(self.work))
        for placing in whatif.placings(self.work):
            if placing.subject.key == self._subject:
                return placing
            if placing.stuck and placing.subject.key in self._fitting:
                break
        return None


class StoredQuestion(Question):
    """A pending pod or claim. An edited template stands for the pod being made anew from it."""

    def __init__(self, work: Work, base: Cluster, subject: Subject) -> None:
        super().__init__(work, base, {})
        self._subject = subject

    def _run(self, documents: Mapping[Key, Raw], changes: tuple[Change, ...]) -> Placing | None:
        cluster, state, subject = self.changed(documents, changes)
        return place(self.work, cluster, state, subject, range(len(cluster.table)))

    def changed(self, documents: Mapping[Key, Raw], changes: tuple[Change, ...]) -> tuple[Cluster, State, Subject]:
        """What a re-run starts from. Raises InputError if a document or a change is not valid."""
        cluster, subject = apply_changes(self.base, changes).cluster, self._subject
        loaded = load_manifests(list(documents.values()), cluster.profile, cluster.namespaces)
        if loaded.errors:
            raise InputError(loaded.errors)
        pod, state = subject.sets[0].pod, cluster.state.copy()
        specs = {full_name(claim): claim.spec for claim in loaded.objects.claims}
        templates = {full_name(template): template for template in loaded.objects.templates}
        generated = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
        for entry in pod.spec.resource_claims:
            template = templates.get(f"{pod.namespace}/{entry.resource_claim_template_name}")
            if template and entry.name in generated:
                specs[f"{pod.namespace}/{generated[entry.name]}"] = template.spec.spec
        for name in specs.keys() & state.claims.keys():
            state.release(name)
            state.claims[name] = replace(state.claims[name], spec=specs[name])
        if templates:
            merged = tuple((cluster.templates | templates).values())
            cluster = cluster.holding(dataclasses.replace(cluster.objects, templates=merged))
        for edited in loaded.objects.pods:
            subject = for_pod(replace(pod, spec=edited.spec))
        return cluster, state, subject
