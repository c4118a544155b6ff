"""Running a question again with proposals applied. Nothing is offered as a fix without this."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import jsonpatch
from msgspec.structs import replace

from allocator.explain.fixes.proposal import Key, Proposal, settings_of
from allocator.explain.new_nodes import device_failures
from allocator.kube import InputError, load_manifests
from allocator.kube.paths import Raw
from allocator.kube.redaction import redact
from allocator.pipeline.changes import Change
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.editing import Edited, apply_changes
from allocator.pipeline.placing import Placing
from allocator.pipeline.road import Admission, Journey, Road
from allocator.pipeline.settings import Terms
from allocator.pipeline.state import State, full_name
from allocator.pipeline.subjects import Subject, for_pod
from allocator.pipeline.whatif import WhatIf
from allocator.pipeline.work import Work

Documents = Mapping[Key, Raw]
_KEPT_METADATA = ("name", "namespace", "labels", "annotations")


class Question(ABC):
    """One workload of a what-if or of a diagnosis. `written` are the user's own objects."""

    def __init__(self, work: Work, base: Cluster, terms: Terms, written: Mapping[Key, Raw]) -> None:
        self.work, self.base, self.terms, self.written = work, base, terms, written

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
        """On the nodes that exist. None also if policy or Kueue would refuse the workload with the proposals."""
        journey = self.travel_again(applied, provide=False)
        return journey.placing if journey and not journey.admission.refusal else None

    def travel_again(self, applied: Sequence[Proposal], provide: bool = True) -> Journey | None:
        """None if the proposals are not valid, or spoil something that was fine."""
        try:
            documents = {p.target: self.document(p.target, applied) for p in applied if p.target}
            changes = tuple(change for proposal in applied for change in proposal.changes)
            edits = {key: document for key, document in documents.items() if document}
            return self._run(edits, changes, self.terms.overridden(settings_of(applied)), provide)
        except (InputError, jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
            return None

    @abstractmethod
    def _run(
        self, documents: Documents, changes: tuple[Change, ...], terms: Terms, provide: bool
    ) -> Journey | None: ...


class WhatIfQuestion(Question):
    """`fitting` are the workloads before this one that fit, and must go on doing so.

    The workloads of one what-if share `under_settings`, its re-runs under other settings.
    """

    def __init__(
        self,
        work: Work,
        base: Cluster,
        terms: Terms,
        written: Mapping[Key, Raw],
        *,
        changes: tuple[Change, ...],
        edited: Edited,
        node: str | None,
        subject: Key,
        fitting: Collection[Key],
        under_settings: dict[str, list[Journey]],
    ) -> None:
        super().__init__(work, base, terms, written)
        self._changes, self._edited, self._node, self._subject, self._fitting = changes, edited, node, subject, fitting
        self._under_settings = under_settings

    def _run(self, documents: Documents, changes: tuple[Change, ...], terms: Terms, provide: bool) -> Journey | None:
        if documents or changes:
            journeys = self._travel(documents, changes, terms, provide)
        else:
            key = repr({name: value for name, value in terms.given.items() if value is not self.terms.given.get(name)})
            if key not in self._under_settings:
                self._under_settings[key] = self._travel({}, (), terms, provide=True)
            journeys = self._under_settings[key]
        by_key = {each.admission.subject.key: each for each in journeys}
        return by_key.get(self._subject) if all(key in by_key and by_key[key].fits for key in self._fitting) else None

    def _travel(self, documents: Documents, changes: tuple[Change, ...], terms: Terms, provide: bool) -> list[Journey]:
        edited = apply_changes(self.base, self._changes + changes) if changes else self._edited
        whatif = WhatIf(self.work, edited, list({**self.written, **documents}.values()), self._node, terms)
        if whatif.manifests.errors:
            return []
        journeys = []
        for journey in whatif.journeys():
            journeys.append(journey)
            if journey.admission.subject.key == self._subject and not provide:
                break
        return whatif.provide(journeys, device_failures)[0] if provide else journeys


class StoredQuestion(Question):
    """A pending pod, claim or Kueue Workload. An edited template stands for the pod being made anew from it."""

    def __init__(self, work: Work, base: Cluster, terms: Terms, subject: Subject) -> None:
        super().__init__(work, base, terms, {})
        self._subject = subject

    def _run(self, documents: Documents, changes: tuple[Change, ...], terms: Terms, provide: bool) -> Journey | None:
        cluster, state, subject = self.changed(documents, changes)
        road = Road(self.work, cluster, terms)
        journey = road.travel(subject, state)
        if documents and _denied(journey.admission) and not self._denied_as_it_is:
            return None
        return road.provide([journey], device_failures)[0][0] if provide else journey

    @cached_property
    def _denied_as_it_is(self) -> bool:
        return _denied(Road(self.work, self.base, self.terms).admit(self._subject, self.base.state))

    def changed(self, documents: Documents, changes: tuple[Change, ...]) -> tuple[Cluster, State, Subject]:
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
            subject = for_pod(replace(pod, spec=edited.spec), loaded.objects.raw[edited.key] | _metadata(subject))
        return cluster, state, subject


def _metadata(subject: Subject) -> Raw:
    written = subject.sets[0].written
    return {"metadata": written["metadata"]} if "metadata" in written else {}


def _denied(admission: Admission) -> bool:
    """An edited pod is made anew, and so meets the policies that only audit the one in the snapshot."""
    return bool(admission.policy.result["decision"] == "deny")
