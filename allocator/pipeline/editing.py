"""Applying changes to a cluster, which gives a new one."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from allocator.kube import Caveat, InputError, load_manifests
from allocator.kube.core import Node, Pod, PodStatus
from allocator.kube.placement import Taint
from allocator.kube.problems import did_you_mean
from allocator.kube.resource import Device, ResourceClaim, ResourceClaimStatus, ResourceSlice
from allocator.kube.taints import tolerated
from allocator.nodes.filters import CORDON_TAINT
from allocator.pipeline import changes as ops
from allocator.pipeline.changes import Change, Refused
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.state import claims_named_by, full_name, is_finished, stays_put


@dataclasses.dataclass(frozen=True)
class Edited:
    """`evicted` pods have lost their node. `touched` ones keep running, but might not be placed again."""

    cluster: Cluster
    evicted: tuple[Pod, ...] = ()
    touched: frozenset[str] = frozenset()
    caveats: tuple[Caveat, ...] = ()


def apply_changes(cluster: Cluster, changes: Sequence[Change]) -> Edited:
    """Raises InputError with every change that names something which is not there."""
    if not changes:
        return Edited(cluster)
    editor, problems = _Editor(cluster), []
    for index, change in enumerate(changes):
        try:
            editor.apply(change)
        except Refused as refused:
            problems.append(refused.problem(index))
    if problems:
        raise InputError(problems)
    changed = editor.cluster.holding(editor.objects)
    caveats = []
    if any(isinstance(each, ops.TaintDevices) for each in changes) and not changed.profile.on("DRADeviceTaints"):
        caveats.append(Caveat("ChangeHasNoEffect", "DRADeviceTaints is off, so device taints are ignored."))
    return Edited(changed, tuple(editor.evicted), frozenset(editor.touched), tuple(caveats))


class _Editor:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.objects = cluster.objects
        self.evicted: list[Pod] = []
        self.touched: set[str] = set()

    def apply(self, change: Change) -> None:
        match change:
            case ops.CordonNode(node):
                self._set_node(self._node(node), unschedulable=True)
            case ops.UncordonNode(node):
                self._set_node(self._node(node), unschedulable=False, taints=_uncordoned(self._node(node)))
            case ops.DrainNode(node):
                self._set_node(self._node(node), unschedulable=True)
                self._evict(lambda pod: pod.spec.node_name == node and not stays_put(pod))
            case ops.RemoveNode(node):
                self._remove_node(self._node(node))
            case ops.UntaintNode(node, key):
                taints = self._node(node).spec.taints
                _check("key", key, [taint.key for taint in taints], f"node {node} has no taint")
                self._set_node(self._node(node), taints=tuple(taint for taint in taints if taint.key != key))
            case ops.AddNodes(like, count):
                self._add_nodes(self._node(like, "like"), count)
            case ops.ReleaseClaims(claims):
                self._release(claims)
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

    def _set_node(self, node: Node, **spec: Any) -> None:
        changed = replace(node, spec=replace(node.spec, **spec))
        self._set(nodes=tuple(changed if each is node else each for each in self.objects.nodes))

    def _remove_node(self, node: Node) -> None:
        self._evict(lambda pod: pod.spec.node_name == node.name and not stays_put(pod))
        self._delete_pods(lambda pod: pod.spec.node_name == node.name, ())
        slices = tuple(each for each in self.objects.slices if each.spec.node_name != node.name)
        self._set(nodes=tuple(each for each in self.objects.nodes if each is not node), slices=slices)

    def _add_nodes(self, like: Node, count: int) -> None:
        taken = {node.name for node in self.objects.nodes}
        suffixes = [f"-copy-{n}" for n in range(1, count + len(taken) + 1) if f"{like.name}-copy-{n}" not in taken][
            :count
        ]
        slices = [each for each in self.objects.slices if each.spec.node_name == like.name]
        daemons = [pod for pod in self.objects.pods if pod.spec.node_name == like.name and stays_put(pod)]
        self._set(
            nodes=(*self.objects.nodes, *(_node_copy(like, suffix) for suffix in suffixes)),
            slices=(*self.objects.slices, *(each for suffix in suffixes for each in _slice_copies(slices, suffix))),
            pods=(*self.objects.pods, *(_pod_copy(pod, suffix) for suffix in suffixes for pod in daemons)),
        )

    def _release(self, names: Sequence[str]) -> None:
        claims = {full_name(claim): claim for claim in self.objects.claims}
        for index, name in enumerate(names):
            _check(f"claims[{index}]", name, claims, "there is no claim (write namespace/name)")
        users = self._users_of(names)
        self._delete_pods(lambda pod: bool(pod.spec.node_name) and full_name(pod) in users, frozenset(names))

    def _evict(self, chosen: Callable[[Pod], bool]) -> None:
        leaving = [pod for pod in self.objects.pods if not is_finished(pod) and chosen(pod)]
        self.evicted += leaving
        names = {full_name(pod) for pod in leaving}
        staying = (pod for pod in self.objects.pods if pod.spec.node_name and not is_finished(pod))
        still_used = {name for pod in staying if full_name(pod) not in names for name in claims_named_by(pod)}
        freed = {name for pod in leaving for name in claims_named_by(pod)} - still_used
        self._delete_pods(lambda pod: full_name(pod) in names, freed)

    def _delete_pods(self, chosen: Callable[[Pod], bool], released: Collection[str]) -> None:
        gone = {full_name(pod): pod for pod in self.objects.pods if chosen(pod)}
        named = {name for pod in gone.values() for name in claims_named_by(pod)}

        def edited(claim: ResourceClaim) -> ResourceClaim:
            if full_name(claim) in released:
                return replace(claim, status=ResourceClaimStatus())
            if full_name(claim) in named:
                left = tuple(each for each in claim.status.reserved_for if f"{claim.namespace}/{each.name}" not in gone)
                return replace(claim, status=replace(claim.status, reserved_for=left))
            return claim

        pods = tuple(pod for pod in self.objects.pods if full_name(pod) not in gone)
        self._set(pods=pods, claims=tuple(map(edited, self.objects.claims)))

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
            raise Refused("", "no device has that driver, pool and name")
        self._set(slices=tuple(slices))
        return chosen

    def _taint(self, change: ops.TaintDevices) -> None:
        taint = Taint(key=change.taint.key, value=change.taint.value, effect=change.taint.effect)
        tainted = self._edit_devices(change, lambda device: replace(device, taints=(*device.taints, taint)))
        users = self._users_of(
            full_name(claim)
            for claim in self.objects.claims
            for result in (claim.status.allocation.devices.results if claim.status.allocation else ())
            if (result.driver, result.pool, result.device) in tainted and not tolerated(taint, result.tolerations)
        )
        self.touched |= users
        if taint.effect == "NoExecute" and self.cluster.profile.on("DRADeviceTaints"):
            self._evict(lambda pod: bool(pod.spec.node_name) and full_name(pod) in users)

    def _set_class(self, name: str, selectors: Sequence[str]) -> None:
        spec = {"selectors": [{"cel": {"expression": text}} for text in selectors]}
        written = {"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}
        loaded = load_manifests([written], self.cluster.profile, {})
        for error in loaded.errors:
            raise Refused(error.path.removeprefix("spec.").removeprefix("metadata.").partition(".")[0], error.message)
        classes = {each.name: each for each in self.objects.classes}
        new, old = loaded.objects.classes[0], classes.get(name)
        classes[name] = replace(old, spec=replace(old.spec, selectors=new.spec.selectors)) if old else new
        self._set(classes=tuple(classes.values()))
        self.touched |= self._users_of(
            full_name(claim)
            for claim in self.objects.claims
            if any(ask.device_class_name == name for ask in claim.spec.devices.asks)
        )

    def _configure(self, field: str, kubernetes: str | None, gates: dict[str, bool] | None) -> None:
        try:
            self.cluster = self.cluster.configured(kubernetes, gates)
        except InputError as error:
            raise Refused(field, str(error)) from None
        self.touched |= self._users_of(self.cluster.state.users)


def _check(field: str, name: str, known: Collection[str], complaint: str) -> None:
    if name not in known:
        raise Refused(field, f"{complaint} `{name}`{did_you_mean(name, known)}")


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
            yield replace(each, metadata=metadata, spec=replace(spec, pool=pool, node_name=spec.node_name + suffix))


def _pod_copy(pod: Pod, suffix: str) -> Pod:
    spec = replace(pod.spec, node_name=pod.spec.node_name + suffix, resource_claims=())
    metadata = replace(pod.metadata, name=pod.name + suffix)
    return replace(pod, metadata=metadata, spec=spec, status=PodStatus(phase=pod.status.phase))
