"""The Kueue objects of a cluster, and the way from a LocalQueue's name to a ClusterQueue that admits."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TypeVar

from allocator.kube import Objects, Problem
from allocator.kube.decoding import Undecodable
from allocator.kube.kinds import describe
from allocator.kube.labels import selector_text, selects
from allocator.kube.meta import KubeObject, LabelSelector
from allocator.kube.paths import Raw, dig, render, text_at
from allocator.kube.reading.entries import Entry, Place
from allocator.kueue.api import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology, WorkloadPriorityClass
from allocator.kueue.findings import Findings, RefusalReason
from allocator.kueue.quota import QuotaUsage, Tree
from allocator.kueue.schema import typed
from allocator.kueue.settings import faults_in, find_in
from allocator.values.prose import listed, suggest

T = TypeVar("T", bound=KubeObject)
_KINDS = ("ClusterQueue", "LocalQueue", "ResourceFlavor", "Cohort", "Workload")
_NAME_LABEL = "kubernetes.io/metadata.name"
_HOLDS = ("Hold", "HoldAndDrain")
# These are worked out afresh, since a what-if may have changed them.
_RECHECKED = ("Stopped", "FlavorNotFound", "TopologyNotFound")


def uses_kueue(objects: Objects) -> bool:
    return any(map(objects.of_kind, _KINDS))


def problem_with(raw: Raw, error: Undecodable) -> Problem:
    return Problem(describe(raw), render(error.path), None, error.message)


class Queues:
    """A cluster's queues.

    Of objects with one name the last counts, and keeps an earlier one's status if it has none.
    """

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._unread: dict[tuple[str, str], Raw] = {}
        self.skipped: list[Problem] = []
        self.cluster_queues = self._read(ClusterQueue)
        self.local_queues = self._read(LocalQueue)
        self.flavors = self._read(ResourceFlavor)
        self.cohorts = self._read(Cohort)
        self.topologies = {name: each for name, each in self._read(Topology).items() if each.levels}
        self.priority_classes = self._read(WorkloadPriorityClass)
        self.configuration = self._configuration()
        self.controllers = {
            text_at(raw, "metadata", "name"): text_at(raw, "spec", "controllerName")
            for raw in objects.of_kind("AdmissionCheck")
        }

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.cluster_queues.values(), self.cohorts)

    def ledger(self) -> QuotaUsage:
        """A new one, with what the queues say that they use."""
        return QuotaUsage(self.tree, self.cluster_queues.values())

    def unreadable(self, kind: str, name: str) -> bool:
        return (kind, name) in self._unread

    def lacks(self, kind: str, name: str) -> bool:
        """Whether an object is sure not to exist. Older collectors did not read all kinds."""
        named = (text_at(raw, "metadata", "name") for raw in self._objects.of_kind(kind))
        return self._lists(kind) and name not in named

    def _lists(self, kind: str) -> bool:
        record = self._objects.record
        return kind in record.read or (bool(self._objects.of_kind(kind)) and not record.collected)

    def unreadable_queues(self) -> Iterator[tuple[str, str]]:
        """The name of each ClusterQueue that was skipped, and why."""
        for (kind, name), raw in self._unread.items():
            if kind == "ClusterQueue":
                yield name, f"It cannot be read: {next(each for each in self.skipped if each.object == describe(raw))}."

    def find(self, namespace: str, name: str, record: Findings) -> tuple[LocalQueue | None, ClusterQueue | None]:
        """The two queues behind a name, with a finding if either is missing."""
        local = self.local_queues.get(f"{namespace}/{name}")
        if local is None:
            record.findings.append(self._no_local_queue(namespace, name))
            return None, None
        wanted = local.spec.cluster_queue
        if wanted not in self.cluster_queues:
            absent, sure = self._absent("ClusterQueue", wanted, bool(local.status.condition("Active")))
            message = f"LocalQueue {namespace}/{name} points to ClusterQueue {wanted}, which {absent}."
            record.findings.append(RefusalReason("QueueNotFound", message, ("spec", "queueName"), certain=sure))
        return local, self.cluster_queues.get(wanted)

    def obstacles(self, queue: ClusterQueue) -> Iterator[RefusalReason]:
        """Why a ClusterQueue admits nothing."""
        yield from stopped(queue)
        head = f"ClusterQueue {queue.name} is inactive"
        for name in dict.fromkeys(queue.flavors):
            if name not in self.flavors:
                absent, sure = self._absent("ResourceFlavor", name, bool(queue.status.condition("Active")))
                message = f"{head if sure else f'ClusterQueue {queue.name} cannot be judged'}: its ResourceFlavor "
                yield RefusalReason("QueueInactive", f"{message}{name} {absent}.", certain=sure, facts={"flavor": name})
            elif (topology := self.flavors[name].spec.topology_name) and self.lacks("Topology", topology):
                yield RefusalReason(
                    "QueueInactive", f"{head}: Topology {topology} of its flavor {name} does not exist."
                )
        if queue.parent in self.tree.cyclic:
            yield RefusalReason("QueueInactive", f"{head}: the parents of its cohort {queue.parent} form a cycle.")
        said = queue.status.condition("Active", "False")
        is_rechecked = (
            said and said.reason in _RECHECKED and (said.reason != "TopologyNotFound" or self._lists("Topology"))
        )
        if said and not is_rechecked:
            yield RefusalReason("QueueInactive", f"{head} ({said.reason or 'Active=False'}). {said.message}".strip())

    def input_gaps(self, queue: ClusterQueue) -> Iterator[str]:
        """The unreadable objects that may lend to this queue, or borrow from it."""
        line = [each.name for each in self.tree.queues[queue.name].lineage()[1:]]
        if line:
            for (kind, name), raw in self._unread.items():
                parents = [dig(raw, "spec", field) for field in ("cohortName", "cohort", "parentName")]
                unclear = not isinstance(raw.get("spec"), dict) or not all(isinstance(p, str | None) for p in parents)
                related = (
                    unclear or (kind == "Cohort" and name in line) or any(self._root(p) == line[-1] for p in parents)
                )
                if kind in ("ClusterQueue", "Cohort") and related:
                    yield f"{kind} {name} cannot be read, and may share quota with ClusterQueue {queue.name}."

    def _root(self, cohort: str | None) -> str | None:
        while cohort in self.cohorts and cohort not in self.tree.cyclic and self.cohorts[cohort].parent:
            cohort = self.cohorts[cohort].parent
        return cohort

    def _no_local_queue(self, namespace: str, name: str) -> RefusalReason:
        absent, sure = self._absent("LocalQueue", f"{namespace}/{name}", not self.cluster_queues)
        own = sorted(each.name for each in self.local_queues.values() if each.namespace == namespace)
        meant = suggest(name, own) if sure else None
        hint = f"; did you mean {meant}?" if meant else f". The namespace has {listed(own)}." if own else "."
        message, facts = f"LocalQueue {namespace}/{name} {absent}{hint}", {"meant": meant}
        return RefusalReason("QueueNotFound", message, ("spec", "queueName"), certain=sure, facts=facts)

    def _absent(self, kind: str, name: str, expected: bool) -> tuple[str, bool]:
        """What is known of an object that is not here, and whether it is sure not to exist."""
        if self.unreadable(kind, name):
            return "cannot be read", False
        if expected and not self._objects.of_kind(kind):
            return f"is not in the snapshot (it has no {kind}s at all)", False
        return "does not exist", True

    def _read(self, model: type[T]) -> dict[str, T]:
        raws: dict[str, Raw] = {}
        for raw in self._objects.of_kind(model.__name__):
            prefix = f"{text_at(raw, 'metadata', 'namespace') or 'default'}/" if model.namespaced else ""
            name = prefix + text_at(raw, "metadata", "name")
            raws[name] = raw | {"status": raw.get("status") or dig(raws, name, "status") or {}}
        found = {}
        for name, raw in raws.items():
            try:
                found[name] = typed(raw, model)
            except Undecodable as error:
                self._unread[model.__name__, name] = raw
                self.skipped.append(problem_with(raw, error))
        return found

    def _configuration(self) -> Raw | None:
        """The last one. If that cannot be used, an earlier one is not what Kueue would run with either."""
        for raw in reversed(self._objects.others):
            if raw["kind"] in ("Configuration", "ConfigMap") and (found := find_in(Entry(raw, Place()))):
                cleaned, faults = faults_in(found, strict=False)
                self.skipped += [Problem(describe(raw), render(path), None, text) for path, text in faults[:1]]
                return None if faults else cleaned
        return None


def stopped(queue: ClusterQueue | LocalQueue) -> Iterator[RefusalReason]:
    if queue.spec.stop_policy in _HOLDS:
        name = f"{queue.namespace}/{queue.name}".lstrip("/")
        yield RefusalReason(
            "QueueStopped", f"{queue.kind} {name} is stopped: its stopPolicy is {queue.spec.stop_policy}."
        )


def takes(selector: LabelSelector, namespace: str, labels: Mapping[str, str] | None) -> bool | None:
    """Whether a selector matches a namespace; None if that turns on labels which are not known."""
    keys = {*selector.match_labels, *(each.key for each in selector.match_expressions)}
    if labels is None and not keys <= {_NAME_LABEL}:
        return None
    return selects(selector, labels or {_NAME_LABEL: namespace})


def mismatch(queue: ClusterQueue, namespace: str, labels: Mapping[str, str] | None) -> Iterator[RefusalReason]:
    selector, head = queue.spec.namespace_selector, f"ClusterQueue {queue.name}"
    if selector is None:
        advice = "Set it to `{}` to serve them all."
        yield RefusalReason(
            "NamespaceMismatch", f"{head} has no namespaceSelector, so it serves no namespace. {advice}"
        )
    elif not (matches := takes(selector, namespace, labels)):
        state = "is not in the snapshot" if matches is None else "is not one of them"
        message = f"{head} serves namespaces with {selector_text(selector)}, and {namespace} {state}."
        yield RefusalReason("NamespaceMismatch", message, certain=matches is not None)
