"""A snapshot, indexed for questions."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import cached_property, wraps
from types import MappingProxyType
from typing import TypeVar
from weakref import WeakKeyDictionary

from allocator.cluster.controllers import Controllers
from allocator.cluster.pod_groups import GroupName, group_named_by
from allocator.cluster.state import ClusterState, full_name, is_finished
from allocator.cluster.storage import Storage
from allocator.devices.inventory import Inventory
from allocator.devices.selectors import Selectors
from allocator.devices.slices import nodes_named_by
from allocator.kube import Caveat, Objects, Profile, resolve_profile
from allocator.kube.core import Event, Node, Pod
from allocator.kube.kinds import qualified_kind
from allocator.kube.meta import ObjectMeta, parse_time
from allocator.kube.objects import ObjectKey
from allocator.kube.resource import ResourceSlice
from allocator.kueue.installation import Installation
from allocator.kueue.queues import uses_kueue
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.table import NodeTable
from allocator.policy.cluster_info import PriorityClass, default_class, priority_classes
from allocator.quota.ledger import with_usage
from allocator.report.facts import QuotaDenial
from allocator.values.prose import listed, plural

_SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_PREEMPTS = "PreemptLowerPriority"
T = TypeVar("T")


class PriorityClasses:
    """The priority classes of a snapshot: its PriorityClass objects, and the classes that its pods show."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    @cached_property
    def classes(self) -> dict[str, PriorityClass]:
        known = {name: PriorityClass(value, name, _PREEMPTS, False) for name, value in _SYSTEM_CLASSES.items()}
        for spec in (pod.spec for pod in self._objects.pods):
            if spec.priority_class_name and spec.priority is not None and spec.priority_class_name not in known:
                policy = spec.preemption_policy or _PREEMPTS
                known[spec.priority_class_name] = PriorityClass(spec.priority, spec.priority_class_name, policy, False)
        return known | priority_classes(self._objects)

    @cached_property
    def _default(self) -> str:
        return default_class(self._objects)

    def of(self, pod: Pod) -> int | None:
        """None if the pod names a class that is not known."""
        if pod.spec.priority is not None:
            return pod.spec.priority
        name = pod.spec.priority_class_name or self._default
        if not name:
            return 0
        return self.classes[name].value if name in self.classes else None

    @cached_property
    def in_use(self) -> frozenset[int | None]:
        """The priorities of the snapshot's pods."""
        return frozenset(map(self.of, self._objects.pods))

    def class_name(self, pod: Pod) -> str:
        """Admission gives the `globalDefault` class to a new pod that names none."""
        return pod.spec.priority_class_name or ("" if pod.spec.priority is not None else self._default)

    def may_preempt(self, pod: Pod) -> bool:
        own_class = self.classes.get(self.class_name(pod))
        return (pod.spec.preemption_policy or (own_class and own_class.preemption_policy)) != "Never"


class Cluster:
    """A snapshot's objects with their indexes. It never changes: a changed one is a new object that shares parts."""

    fixed_workload: tuple[str, str, str] | None = None
    """A workload whose fix has been applied, so that what the cluster said about it is out of date."""
    created: frozenset[ObjectKey] = frozenset()
    """The claims and PersistentVolumeClaims that a what-if has added."""
    refused: Mapping[ObjectKey, QuotaDenial] = MappingProxyType({})
    """Those that the API server would refuse."""

    def __init__(
        self, objects: Objects, kubernetes: str | None = None, feature_gates: Mapping[str, bool] | None = None
    ) -> None:
        self.nodes_inferred = not objects.nodes
        if self.nodes_inferred:
            objects = dataclasses.replace(objects, nodes=_inferred_nodes(objects.slices))
        self._asked = kubernetes, feature_gates
        self.profile, self._profile_caveats = resolve_profile(objects, kubernetes, feature_gates)
        if objects.quotas:
            objects = dataclasses.replace(objects, quotas=with_usage(objects, self.profile))
        read = objects.record.read
        self.lists_pods = bool(objects.pods) or "Pod" in read
        has_storage = objects.volume_claims or objects.volumes or objects.storage_classes
        self.lists_volumes = bool(has_storage) or "PersistentVolumeClaim" in read
        self.lists_priority_classes = bool(objects.of_kind("PriorityClass")) or "PriorityClass" in read
        self._index(objects, None)

    @property
    def kubernetes(self) -> str:
        return self.profile.version

    @property
    def feature_gates(self) -> dict[str, bool]:
        return self.profile.gates

    @property
    def asked_gates(self) -> Mapping[str, bool]:
        """The feature gates that the caller set outright."""
        return self._asked[1] or {}

    @property
    def caveats(self) -> list[Caveat]:
        return [*self._profile_caveats, *_snapshot_caveats(self.objects, self.nodes_inferred)]

    @property
    def collected_at(self) -> datetime | None:
        """When `dra-portal collect` made the dump; None for any other dump."""
        return self.objects.record.collected_at

    @property
    def leaves_out_volumes(self) -> bool:
        """Only a dump that was made by hand, with no volume objects at all, is taken as doing so on purpose."""
        return not (self.lists_volumes or self.objects.record.collected)

    @property
    def uses_kueue(self) -> bool:
        return uses_kueue(self.objects)

    def build_indexes(self) -> None:
        """Build now what every question needs, so that the first one does not wait for it."""
        _ = self.controllers.pods_by_owner, self.state.bound_pods.with_affinity, self.running, self.table.images
        selectors = Selectors(self.profile)  # compiling one also builds the CEL parser
        for device_class in self.objects.classes:
            for selector in device_class.spec.selectors:
                selectors.of(selector)

    def configured(self, kubernetes: str | None = None, feature_gates: Mapping[str, bool] | None = None) -> Cluster:
        """The same objects under another version or other gates."""
        if not kubernetes and not feature_gates:
            return self
        resolve_profile(Objects(), kubernetes, feature_gates)
        asked = kubernetes or self._asked[0], {**(self._asked[1] or {}), **(feature_gates or {})}
        twin = copy.copy(self)
        twin._asked = asked
        twin.profile, twin._profile_caveats = resolve_profile(self.objects, *asked)
        twin._index(self.objects, self)
        return twin

    def with_objects(self, objects: Objects, state: ClusterState | None = None) -> Cluster:
        """The cluster with other objects, under the same version and gates.

        `state` has their pods and claims. It saves working those out again, unless nodes or devices have changed.
        """
        twin = copy.copy(self)
        twin._index(objects, self, state)
        return twin

    def with_state(self, state: ClusterState) -> Cluster:
        """The same objects, with pods and claims as they are in this state."""
        twin = copy.copy(self)
        twin.__dict__.pop("running", None)
        twin.state = state
        return twin

    @cached_property
    def running(self) -> dict[str, PodInfo]:
        """The pods on nodes, by `namespace/name`."""
        return {pod_info.name: pod_info for pod_info in self.state.bound_pods}

    @cached_property
    def events(self) -> dict[tuple[str, str, str], list[Event]]:
        """The events about each object, by its kind, namespace and name, latest first."""
        found: dict[tuple[str, str, str], list[Event]] = {}
        for event in sorted(self.objects.events, key=lambda each: each.last_timestamp, reverse=True):
            about = event.involved_object
            kind = qualified_kind(about.api_version, about.kind)
            found.setdefault((kind, about.namespace or event.namespace, about.name), []).append(event)
        return found

    @cached_property
    def _now(self) -> datetime | None:
        """When the snapshot was taken. A dump that does not say so is at least as recent as all that is in it."""
        if self.collected_at:
            return self.collected_at
        times = [each.last_timestamp for each in self.objects.events]
        times += (each.metadata.creation_timestamp for each in (*self.objects.pods, *self.objects.claims))
        return parse_time(max(times, default=""))

    def age_of(self, time: str) -> timedelta | None:
        """How long before the snapshot something happened, at least; None if that is not known."""
        then = parse_time(time)
        return self._now - then if then and self._now else None

    @cached_property
    def pending_members(self) -> dict[GroupName, list[Pod]]:
        """The pods of each gang that have no node."""
        found: dict[GroupName, list[Pod]] = {}
        for pod in self.objects.pods:
            if not (pod.spec.node_name or is_finished(pod)) and (group := group_named_by(pod)):
                found.setdefault(group, []).append(pod)
        return found

    def events_of(self, pod: Pod) -> list[Event]:
        """Latest first, without those of an earlier pod that had its name."""
        uid = pod.metadata.uid
        return [each for each in self.events.get(pod.key, ()) if not uid or each.involved_object.uid in ("", uid)]

    def _index(self, objects: Objects, like: Cluster | None, state: ClusterState | None = None) -> None:
        def same(*kinds: str) -> bool:
            return like is not None and all(getattr(objects, kind) is getattr(like.objects, kind) for kind in kinds)

        self.objects = objects
        self.kueue = Installation(objects)
        self.classes = {each.name: each for each in objects.classes}
        self.templates = {full_name(each): each for each in objects.templates}
        self.namespaces = {each.name: each for each in objects.namespaces}
        if not same("pods"):
            self.__dict__.pop("pending_members", None)
        if not same("pods", "others"):
            self.controllers, self.priorities = Controllers(objects), PriorityClasses(objects)
        if not same(
            "volume_claims",
            "volumes",
            "storage_classes",
            "csi_nodes",
            "csi_drivers",
            "attachments",
            "storage_capacities",
        ):
            self.storage = Storage(objects)
        if not same("nodes"):
            self.table: NodeTable = like.table.with_nodes(objects.nodes) if like else NodeTable(objects.nodes)
        if not (
            like
            and same("slices", "taint_rules")
            and (same("classes") or not objects.taint_rules)
            and _same_layout(like, self.table, self.profile)
        ):
            self.inventory = Inventory(objects, self.profile, self.table.numbers, self.table.strictly_matching)
            self.unmodelled_slices = [indexed for indexed in self.inventory.indexed_slices if indexed.slice.unmodelled]
        known = like.state if like and same("claims", "pods") else state
        has_same_room = like and (like.table is self.table or like.table.allocatable == self.table.allocatable)
        if not (known and known.inventory is self.inventory and has_same_room):
            known = ClusterState.of(self.table, self.inventory, objects.claims, objects.pods)
        if not like or known is not like.state:
            self.__dict__.pop("running", None)
        self.state: ClusterState = known


def per_cluster(compute: Callable[[Cluster], T]) -> Callable[[Cluster], T]:
    """Keeps a function's result for as long as its cluster lives.

    The result must not refer to the cluster, and must not reach a caller who may change it.
    """
    known: WeakKeyDictionary[Cluster, T] = WeakKeyDictionary()

    @wraps(compute)
    def remembered(cluster: Cluster) -> T:
        if cluster not in known:
            known[cluster] = compute(cluster)
        return known[cluster]

    return remembered


def _same_layout(like: Cluster, table: NodeTable, profile: Profile) -> bool:
    old = like.table
    if like.profile != profile or old.labels is table.labels:
        return like.profile == profile
    features = ([node.status.declared_features for node in each.nodes] for each in (old, table))
    return old.names == table.names and old.labels == table.labels and next(features) == next(features)


def _inferred_nodes(slices: tuple[ResourceSlice, ...]) -> tuple[Node, ...]:
    names = {name for each in slices for name in nodes_named_by(each)}
    return tuple(
        Node(metadata=ObjectMeta(name=name, labels={"kubernetes.io/hostname": name})) for name in sorted(names)
    )


def _snapshot_caveats(objects: Objects, inferred: bool) -> Iterator[Caveat]:
    yield from objects.caveats
    for problem in objects.skipped[:20]:
        yield Caveat("ObjectSkipped", f"Left out because it cannot be read: {problem}")
    if len(objects.skipped) > 20:
        yield Caveat("ObjectSkipped", f"{len(objects.skipped) - 20} more objects could not be read.")
    bare = [node.name for node in objects.nodes if not node.status.allocatable]
    if inferred and len(bare) == len(objects.nodes):
        yield Caveat(
            "NodesInferred",
            f"The snapshot has no Nodes; {plural(len(bare), 'node')} can be inferred from its ResourceSlices. "
            "Labels, taints and resources are not known, so every pod passes the resource filter.",
        )
    elif bare:
        yield Caveat(
            "NodeResourcesUnknown", f"No resources are stated for {listed(bare)}, so any pod counts as fitting."
        )
    read = objects.record.read
    if objects.record.collected and not objects.quotas and "ResourceQuota" not in (*read, *objects.record.missing):
        message = "The collector is of a release that does not read ResourceQuotas and LimitRanges, so none is checked."
        yield Caveat("NoQuotas", message)
    if not objects.pods and "Pod" not in read:
        yield Caveat("NoPods", "The snapshot has no Pods, so all cpu, memory and host ports look free.")
    if not objects.claims and "ResourceClaim" not in read:
        yield Caveat("NoClaims", "The snapshot has no ResourceClaims, so every device looks free.")
    if objects.nodes and not objects.slices:
        yield Caveat("NoSlices", "The snapshot has no ResourceSlices, so no node has a device.")
    if not objects.classes and (objects.slices or objects.claims or objects.templates):
        yield Caveat("NoClasses", "The snapshot has no DeviceClasses, so no request for a device can be met.")
