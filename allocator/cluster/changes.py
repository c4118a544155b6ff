"""Reads the changes of a what-if, and applies them to a cluster, which gives a new one."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse
from typing import Any, Literal, get_args

import msgspec
from msgspec.structs import replace

from allocator.cluster.applying import claim_charge, cluster_with
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import claims_named_by, full_name, is_daemon_or_static, is_finished
from allocator.devices.budget import Budget
from allocator.devices.taints import untolerated
from allocator.kube import Caveat, InputError, Objects, Problem, load_manifests
from allocator.kube.core import Node, NodeSpec, Pod, PodStatus
from allocator.kube.labels import parse_selector, selector_text, selects
from allocator.kube.meta import LabelSelector
from allocator.kube.placement import Taint, tolerated
from allocator.kube.resource import Device, ResourceClaim, ResourceClaimStatus, ResourceSlice
from allocator.nodes.filters import CORDON_TAINT
from allocator.nodes.taints import is_failure
from allocator.quota import charges
from allocator.quota.ledger import Ledger
from allocator.report import changes as ops
from allocator.report.changes import MOST_NEW_NODES, AddNodes, Change, NodeChange
from allocator.values.prose import did_you_mean

MOST_CHANGES = 1000
_BY_OP = {str(kind.__struct_config__.tag): kind for kind in get_args(Change)}
EvictedBy = Literal["drain", "nodeRemoval", "taint", "release"]


def read_changes(written: object) -> tuple[Change, ...]:
    """Raises InputError with every entry that is malformed."""
    if written is None:
        return ()
    if isinstance(written, str | bytes) or not isinstance(written, Sequence):
        raise InputError(Problem("", "changes", None, 'must be a list, like [{"op": "drainNode", "node": "gpu-1"}]'))
    if len(written) > MOST_CHANGES:
        raise InputError(Problem("", "changes", None, f"has {len(written):,} entries; the limit is {MOST_CHANGES:,}"))
    changes, problems = [], []
    for index, entry in enumerate(written):
        try:
            changes.append(_read(entry))
        except InvalidChange as refused:
            problems.append(refused.problem(index))
    if (added := sum(each.count for each in changes if isinstance(each, AddNodes))) > MOST_NEW_NODES:
        problems.append(Problem("", "changes", None, f"adds {added:,} nodes in all; the limit is {MOST_NEW_NODES:,}"))
    if problems:
        raise InputError(problems)
    return tuple(changes)


class InvalidChange(Exception):
    """What is wrong with one field of a change."""

    def __init__(self, field: str, message: str) -> None:
        self.field, self.message = field, message

    def problem(self, index: int) -> Problem:
        return Problem("", f"changes[{index}].{self.field}".rstrip("."), None, self.message)


def _read(entry: object) -> Change:
    op = entry.get("op") if isinstance(entry, Mapping) else None
    if not isinstance(entry, Mapping) or not isinstance(op, str) or op not in _BY_OP:
        hint = did_you_mean(str(op), _BY_OP) or f"; the operations are {', '.join(_BY_OP)}"
        raise InvalidChange("op", ("a change needs an `op`" if op is None else f"unknown operation `{op}`") + hint)
    fields = _BY_OP[op].__struct_fields__
    for name in entry.keys() - {"op", *fields}:
        hint = did_you_mean(str(name), fields) or f"; {op} takes {', '.join(fields)}"
        raise InvalidChange(str(name), f"unknown field `{name}`{hint}")
    try:
        change: Change = msgspec.convert(entry, _BY_OP[op])
    except (msgspec.ValidationError, UnicodeError) as error:
        found = re.fullmatch(r"(.*?)(?: - at `\$\.?(.*)`)?", str(error), re.DOTALL)
        raise InvalidChange((found and found[2]) or "", found[1] if found else str(error)) from None
    if isinstance(change, NodeChange) and bool(change.node) == bool(change.selector):
        raise InvalidChange("", "give exactly one of `node` and `selector`")
    return change


@dataclasses.dataclass(frozen=True)
class Eviction:
    """A pod that a change takes off its node, with its claims as they were. Only a drain asks the eviction API."""

    pod: Pod
    by: EvictedBy
    claims: tuple[ResourceClaim, ...]


@dataclasses.dataclass(frozen=True)
class ChangedCluster:
    """A cluster after changes, and as it was `before`.

    `touched` pods keep running, but might not be placed again. `cordoned` are the nodes that the changes closed.
    The `moves` are yet to be made, since that takes the scheduler.
    """

    cluster: Cluster
    before: Cluster
    evictions: tuple[Eviction, ...] = ()
    touched: frozenset[str] = frozenset()
    cordoned: frozenset[str] = frozenset()
    caveats: tuple[Caveat, ...] = ()
    moves: tuple[ops.MovePods, ...] = ()


def apply_changes(cluster: Cluster, changes: Sequence[Change], budget: Budget | None = None) -> ChangedCluster:
    """Raises InputError with every change that names something which is not there. May raise OutOfBudget."""
    if not changes:
        return ChangedCluster(cluster, cluster)
    editor, problems = _Editor(ChangedCluster(cluster, cluster)), []
    for index, change in enumerate(changes):
        if budget and index:
            budget.check_clock()
        try:
            editor.apply(change)
        except InvalidChange as refused:
            problems.append(refused.problem(index))
    if problems:
        raise InputError(problems)
    changed = editor.changed()
    caveats = []
    if any(isinstance(each, ops.TaintDevices) for each in changes) and not changed.profile.on("DRADeviceTaints"):
        caveats.append(Caveat("ChangeHasNoEffect", "DRADeviceTaints is off, so device taints are ignored."))
    return editor.result(changed, caveats)


def apply_objects(edited: ChangedCluster, applied: Objects) -> ChangedCluster:
    """The cluster with a what-if's objects added. Its slices, classes, taint rules and nodes bear on running pods."""
    cluster = cluster_with(edited.cluster, applied)
    if not (applied.slices or applied.classes or applied.taint_rules or applied.nodes):
        return dataclasses.replace(edited, cluster=cluster)
    editor = _Editor(dataclasses.replace(edited, cluster=cluster))
    editor.note_new_objects(edited.cluster, applied)
    return editor.result(editor.changed(), edited.caveats)


def without_pods(edited: ChangedCluster, pods: Iterable[Pod]) -> ChangedCluster:
    """The cluster once an update has deleted these pods. Nothing recreates them, so none is displaced."""
    keys, editor = {pod.key for pod in pods}, _Editor(edited)
    editor.evictions = [each for each in edited.evictions if each.pod.key not in keys]
    refunded = {each.pod.key for each in edited.evictions if each.by == "release"}
    editor.refund([pod for pod in edited.before.objects.pods if pod.key in keys and pod.key not in refunded])
    editor.delete_pods([pod for pod in editor.objects.pods if pod.key in keys])
    return editor.result(editor.changed(), edited.caveats)


class _Editor:
    def __init__(self, start: ChangedCluster) -> None:
        self.cluster, self._before = start.cluster, start.before
        self.objects, self._state = start.cluster.objects, start.cluster.state.copy()
        self.evictions, self._moves = list(start.evictions), start.moves
        self._deleted: list[Pod] = []
        self._has_new_pods = False
        self.touched, self.cordoned = set(start.touched), set(start.cordoned)

    def changed(self) -> Cluster:
        if self.objects is self.cluster.objects:
            return self.cluster
        changed = self.cluster.with_objects(self.objects, self._state)
        if self._deleted and not self._has_new_pods:
            changed.controllers = self.cluster.controllers.without(self._deleted)
            changed.priorities = self.cluster.priorities
        return changed

    def result(self, changed: Cluster, caveats: Iterable[Caveat]) -> ChangedCluster:
        touched, cordoned = frozenset(self.touched), frozenset(self.cordoned)
        return ChangedCluster(
            changed, self._before, tuple(self.evictions), touched, cordoned, tuple(caveats), self._moves
        )

    def apply(self, change: Change) -> None:
        match change:
            case ops.CordonNode():
                self._cordon(self._chosen(change))
            case ops.UncordonNode():
                nodes = self._chosen(change)
                self.cordoned -= nodes.keys()
                self._edit_nodes(nodes, lambda node: replace(node.spec, unschedulable=False, taints=_uncordoned(node)))
            case ops.DrainNode():
                self.drain(self._chosen(change))
            case ops.RemoveNode():
                self._remove_nodes(self._chosen(change))
            case ops.UntaintNode():
                self._untaint_nodes(change)
            case ops.AddNodes(like, count):
                self._add_nodes(self._node(like, "like"), count)
            case ops.ReleaseClaims(claims):
                self._release(claims)
            case ops.MovePods():
                self._note_moves(change)
            case ops.TaintDevices():
                self._taint(change)
            case ops.UntaintDevices(key):
                self._edit_devices(change, lambda d: replace(d, taints=tuple(t for t in d.taints if t.key != key)))
            case ops.DeleteTaintRule(name):
                _check("name", name, [each.name for each in self.objects.taint_rules], "there is no DeviceTaintRule")
                self._set(taint_rules=tuple(each for each in self.objects.taint_rules if each.name != name))
            case ops.SetClass(name, selectors):
                self._set_class(name, selectors)
            case ops.SetVersion(kubernetes):
                self._configure("kubernetes", kubernetes, None)
            case ops.SetGate(gate, enabled):
                self._configure("gate", None, {gate: enabled})

    def _set(self, **kinds: Any) -> None:
        self.objects = dataclasses.replace(self.objects, **kinds)

    def _node(self, name: str, field: str = "node") -> Node:
        nodes = {node.metadata.name: node for node in self.objects.nodes}
        _check(field, name, nodes, "there is no node")
        return nodes[name]

    def _chosen(self, change: ops.NodeChange) -> dict[str, Node]:
        if change.node:
            return {change.node: self._node(change.node)}
        written = change.selector
        try:
            selector = parse_selector(written) if isinstance(written, str) else LabelSelector(match_labels=written)
        except ValueError as error:
            raise InvalidChange("selector", str(error)) from None
        nodes = {node.name: node for node in self.objects.nodes if selects(selector, node.metadata.labels)}
        if not nodes:
            labels = {f"{key}={value}" for node in self.objects.nodes for key, value in node.metadata.labels.items()}
            text = selector_text(selector)
            raise InvalidChange("selector", f"no node matches `{text}`{did_you_mean(text, sorted(labels))}")
        return nodes

    def _edit_nodes(self, names: Collection[str], edit: Callable[[Node], NodeSpec]) -> None:
        self._set(nodes=tuple(replace(n, spec=edit(n)) if n.name in names else n for n in self.objects.nodes))

    def drain(self, names: Collection[str]) -> None:
        self._cordon(names)
        self._evict([pod for pod in self._pods_on(names) if not is_daemon_or_static(pod)], "drain")

    def _cordon(self, names: Collection[str]) -> None:
        self.cordoned.update(names)
        self._edit_nodes(names, lambda node: replace(node.spec, unschedulable=True))

    def _untaint_nodes(self, change: ops.UntaintNode) -> None:
        nodes, key = self._chosen(change), change.key
        keys = {taint.key for node in nodes.values() for taint in node.spec.taints}
        _check("key", key, keys, f"node {change.node} has no taint" if change.node else "no such node has the taint")
        self._edit_nodes(nodes, lambda n: replace(n.spec, taints=tuple(t for t in n.spec.taints if t.key != key)))

    def _remove_nodes(self, names: Collection[str]) -> None:
        self._evict([pod for pod in self._pods_on(names) if not is_daemon_or_static(pod)], "nodeRemoval")
        self.delete_pods(self._pods_on(names))
        slices = tuple(each for each in self.objects.slices if each.spec.node_name not in names)
        self._set(nodes=tuple(each for each in self.objects.nodes if each.name not in names), slices=slices)

    def _add_nodes(self, like: Node, count: int) -> None:
        taken = {node.name for node in self.objects.nodes}
        suffixes = [f"-copy-{n}" for n in range(1, count + len(taken) + 1) if f"{like.name}-copy-{n}" not in taken][
            :count
        ]
        self._has_new_pods = True
        slices = [each for each in self.objects.slices if each.spec.node_name == like.name]
        daemons = [pod for pod in self.objects.pods if pod.spec.node_name == like.name and is_daemon_or_static(pod)]
        self._set(
            nodes=(*self.objects.nodes, *(_node_copy(like, suffix) for suffix in suffixes)),
            slices=(*self.objects.slices, *(each for suffix in suffixes for each in _slice_copies(slices, suffix))),
            pods=(*self.objects.pods, *(_pod_copy(pod, suffix) for suffix in suffixes for pod in daemons)),
        )

    def _release(self, names: Sequence[str]) -> None:
        for index, name in enumerate(names):
            _check(f"claims[{index}]", name, self._state.claims, "there is no claim (write namespace/name)")
        users = list(filter(_is_running, self._pods_named(self._users_of(names))))
        self.refund(users)
        self._evict(users, "release", frozenset(names))

    def _note_moves(self, change: ops.MovePods) -> None:
        running, moved = self.cluster.running, {name for each in self._moves for name in each.pods}
        for index, name in enumerate(change.pods):
            _check(f"pods[{index}]", name, running, "there is no running pod (write namespace/name)")
            if name in moved or is_daemon_or_static(running[name].pod):
                why = "is moved twice" if name in moved else "belongs to its node"
                raise InvalidChange(f"pods[{index}]", f"`{name}` {why}")
            moved.add(name)
        for index, name in enumerate(change.cordon):
            if name not in self.cluster.table.numbers:
                self._node(name, f"cordon[{index}]")
        self._moves += (change,)

    def _pods_on(self, nodes: Collection[str]) -> list[Pod]:
        return [pod for pod in self.objects.pods if pod.spec.node_name in nodes]

    def _pods_named(self, names: Collection[str]) -> list[Pod]:
        deleted, keys = set(map(id, self._deleted)), [("Pod", *name.partition("/")[::2]) for name in sorted(names)]
        found = ((key, pod) for key in keys for pod in self.cluster.controllers.pods_of(key))
        return [pod for key, pod in found if pod.key == key and id(pod) not in deleted]

    def refund(self, pods: Sequence[Pod]) -> None:
        """Give back the quota of pods that stop for good, and of the claims that were generated for them."""
        if not self.objects.quotas:
            return
        ledger, before = Ledger(self.objects), self._before
        for pod in pods:
            ledger.add(charges.of_pod(pod), -1)
            for claim in filter(None, map(before.state.claims.get, claims_named_by(pod))):
                if any(owner.kind == "Pod" for owner in claim.metadata.owner_references):
                    ledger.add(claim_charge(before, claim), -1)
            for name in _ephemeral_claims([pod]) & before.storage.claims.keys():
                ledger.add(charges.of_volume_claim(before.storage.claims[name]), -1)
        self._set(quotas=ledger.quotas)

    def _evict(self, pods: Iterable[Pod], by: EvictedBy, released: Collection[str] = ()) -> None:
        leaving, claims = list(filter(_is_running, pods)), self._state.claims
        for pod in leaving:
            self.evictions.append(Eviction(pod, by, tuple(claims[n] for n in claims_named_by(pod) if n in claims)))
        self.delete_pods(leaving, released)

    def delete_pods(self, gone: Sequence[Pod], released: Collection[str] = ()) -> None:
        """The `released` claims are deallocated even if they have other consumers."""
        for pod in gone:
            self._state.evict(pod)
        for name in released:
            self._state.release(name)
        affected = {*released, *(name for pod in gone for name in claims_named_by(pod))}
        short = {name.partition("/")[2] for name in affected}

        def edited(claim: ResourceClaim) -> ResourceClaim:
            if (name := full_name(claim)) not in affected:
                return claim
            users = self._state.users[name]
            left = tuple(each for each in claim.status.reserved_for if f"{claim.namespace}/{each.name}" in users)
            status = replace(claim.status, reserved_for=left) if users else ResourceClaimStatus()
            self._state.claims[name] = replace(claim, status=status)
            return self._state.claims[name]

        self._deleted += gone
        ids = set(map(id, gone))
        self._set(pods=tuple([pod for pod in self.objects.pods if id(pod) not in ids]))
        if affected:
            self._set(
                claims=tuple([edited(each) if each.metadata.name in short else each for each in self.objects.claims])
            )
        if deleted := _ephemeral_claims(gone):
            self._set(
                volume_claims=tuple(each for each in self.objects.volume_claims if full_name(each) not in deleted)
            )

    def note_new_objects(self, old: Cluster, applied: Objects) -> None:
        """Find the running pods that a what-if's objects bear on. An object that is applied as it was changes none."""
        specs = {name: each.spec for name, each in old.classes.items()}
        self._touch_users_of_classes({each.name for each in applied.classes if specs.get(each.name) != each.spec})
        nodes = {node.name: node for node in old.objects.nodes}
        edited = {node.name for node in applied.nodes if nodes.get(node.name, node) != node}
        self.touched.update(name for name, each in old.running.items() if each.pod.spec.node_name in edited)
        if old.inventory is self.cluster.inventory:
            return
        before, after = _usable_devices(old), _usable_devices(self.cluster)
        evicted: set[str] = set()
        for claim in self.objects.claims:
            for result in claim.results:
                key = result.driver, result.pool, result.device
                (was, old_taints), (now, new_taints) = before.get(key, (None, ())), after.get(key, (None, ()))
                if (was, old_taints) != (now, new_taints):
                    self.touched |= self._users_of([full_name(claim)])
                added = (each for each in new_taints if each not in old_taints and each.effect == "NoExecute")
                if untolerated(added, result.tolerations):
                    evicted |= self._users_of([full_name(claim)])
        if evicted:
            self._evict(self._pods_named(evicted), "taint")

    def _touch_users_of_classes(self, names: Collection[str]) -> None:
        self.touched |= self._users_of(
            full_name(claim)
            for claim in self.objects.claims
            if any(subrequest.device_class_name in names for subrequest in claim.spec.devices.subrequests)
        )

    def _users_of(self, claims: Iterable[str]) -> set[str]:
        return {user for claim in claims for user in self.cluster.state.users.get(claim, ())}

    def _edit_devices(
        self, change: ops.TaintDevices | ops.UntaintDevices, edit: Callable[[Device], Device]
    ) -> set[tuple[str, str, str]]:
        chosen, slices = set(), []
        for each in self.objects.slices:
            spec = each.spec
            if change.driver in ("", spec.driver) and change.pool in ("", spec.pool.name):
                names = {device.name for device in spec.devices if change.device in ("", device.name)}
                chosen |= {(spec.driver, spec.pool.name, name) for name in names}
                devices = tuple(edit(device) if device.name in names else device for device in spec.devices)
                each = replace(each, spec=replace(spec, devices=devices))
            slices.append(each)
        if not chosen:
            raise InvalidChange("", "no device has that driver, pool and name")
        self._set(slices=tuple(slices))
        return chosen

    def _taint(self, change: ops.TaintDevices) -> None:
        taint = Taint(key=change.taint.key, value=change.taint.value, effect=change.taint.effect)
        tainted = self._edit_devices(change, lambda device: replace(device, taints=(*device.taints, taint)))
        users = self._users_of(
            full_name(claim)
            for claim in self.objects.claims
            for result in claim.results
            if (result.driver, result.pool, result.device) in tainted and not tolerated(taint, result.tolerations)
        )
        self.touched |= users
        if taint.effect == "NoExecute" and self.cluster.profile.on("DRADeviceTaints"):
            self._evict(self._pods_named(users), "taint")

    def _set_class(self, name: str, selectors: Sequence[str]) -> None:
        spec = {"selectors": [{"cel": {"expression": text}} for text in selectors]}
        written = {"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}
        loaded = load_manifests([written], self.cluster.profile, {})
        for error in loaded.errors:
            raise InvalidChange(
                error.path.removeprefix("spec.").removeprefix("metadata.").partition(".")[0], error.message
            )
        classes = {each.name: each for each in self.objects.classes}
        new, old = loaded.objects.classes[0], classes.get(name)
        classes[name] = replace(old, spec=replace(old.spec, selectors=new.spec.selectors)) if old else new
        self._set(classes=tuple(classes.values()))
        self._touch_users_of_classes([name])

    def _configure(self, field: str, kubernetes: str | None, gates: dict[str, bool] | None) -> None:
        try:
            self.cluster = self.cluster.configured(kubernetes, gates)
        except InputError as error:
            raise InvalidChange(field, str(error)) from None
        self.touched |= self._users_of(self.cluster.state.users)


def _ephemeral_claims(pods: Iterable[Pod]) -> set[str]:
    """The PersistentVolumeClaims that are deleted with these pods."""
    return {f"{pod.namespace}/{v.claim_name(pod.name)}" for pod in pods for v in pod.spec.volumes if v.ephemeral}


def _is_running(pod: Pod) -> bool:
    return bool(pod.spec.node_name) and not is_finished(pod)


def _usable_devices(cluster: Cluster) -> dict[tuple[str, str, str], tuple[Device | None, tuple[Taint, ...]]]:
    """Each device of a pool that the scheduler can use, with its taints."""
    return {
        (*indexed.pool, device.name): (device, taints)
        for pool in cluster.inventory.pools.values()
        if pool.usable
        for indexed in pool.indexed_slices
        for device, taints in zip(indexed.devices, indexed.taints, strict=True)
    }


def _check(field: str, name: str, known: Collection[str], complaint: str) -> None:
    if name not in known:
        raise InvalidChange(field, f"{complaint} `{name}`{did_you_mean(name, known)}")


def _uncordoned(node: Node) -> tuple[Taint, ...]:
    """A node's taints without the one that mirrors its cordon."""
    return tuple(taint for taint in node.spec.taints if taint.key != CORDON_TAINT.key)


def _node_copy(node: Node, suffix: str) -> Node:
    name = node.name + suffix
    metadata = replace(node.metadata, name=name, uid="", labels=node.metadata.labels | {"kubernetes.io/hostname": name})
    return replace(node, metadata=metadata, spec=replace(node.spec, unschedulable=False, taints=_uncordoned(node)))


def _slice_copies(slices: Sequence[ResourceSlice], suffix: str) -> Iterator[ResourceSlice]:
    """A node's own slices as complete pools of their own."""
    for each in slices:
        spec = each.spec
        peers = [
            s.spec.pool.generation for s in slices if (s.spec.driver, s.spec.pool.name) == (spec.driver, spec.pool.name)
        ]
        if spec.pool.generation == max(peers):
            pool = replace(spec.pool, name=spec.pool.name + suffix, resource_slice_count=peers.count(max(peers)))
            metadata = replace(each.metadata, name=each.name + suffix)
            devices = tuple(map(_without_faults, spec.devices))
            spec = replace(spec, pool=pool, node_name=spec.node_name + suffix, devices=devices)
            yield replace(each, metadata=metadata, spec=spec)


def _without_faults(device: Device) -> Device:
    """The same device on a new node, where it has not failed."""
    return replace(device, taints=tuple(filterfalse(is_failure, device.taints))) if device.taints else device


def _pod_copy(pod: Pod, suffix: str) -> Pod:
    spec = replace(pod.spec, node_name=pod.spec.node_name + suffix, resource_claims=())
    metadata = replace(pod.metadata, name=pod.name + suffix)
    return replace(pod, metadata=metadata, spec=spec, status=PodStatus(phase=pod.status.phase))


def drained(cluster: Cluster, nodes: Collection[str]) -> ChangedCluster:
    """As a `drainNode` for each of these nodes, which must exist."""
    editor = _Editor(ChangedCluster(cluster, cluster))
    editor.drain(frozenset(nodes))
    return editor.result(editor.changed(), ())
