"""The kubectl commands that carry out a fix or a plan. They are text for a POSIX shell; nothing here runs them."""

import json
import shlex
from collections.abc import Iterator, Sequence
from urllib.parse import quote

import jsonpatch

from allocator.cluster.budgets import is_healthy
from allocator.cluster.cluster import Cluster
from allocator.cluster.controllers import owner_of
from allocator.cluster.replacements import Replacement, Replacements
from allocator.cluster.state import full_name
from allocator.cluster.stopping import Stop, Stopping, suspend_field
from allocator.kube.core import Pod
from allocator.kube.kinds import KINDS, group_of
from allocator.kube.objects import ObjectKey
from allocator.kube.paths import Raw, dig
from allocator.pipeline.proposals import Patch, Proposal
from allocator.report import changes as ops
from allocator.report.changes import Change

_PATIENCE = "--timeout=15m"
_GROUPS = {"Workload": "kueue.x-k8s.io"}
_JOB_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")


def _kubectl(verb: str, key: ObjectKey, *more: str) -> str:
    """The object is written as `kind.group/name`, so that no name can be taken for an option."""
    kind, namespace, name = key
    group = group_of(KINDS[kind].versions[0]) if kind in KINDS else _GROUPS.get(kind, "")
    resource = kind.lower() + (f".{group}" if "." in group else "")
    scope = [f"--namespace={namespace}"] if namespace else []
    return shlex.join(["kubectl", *verb.split(), f"{resource}/{name}", *scope, *more])


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _patch(key: ObjectKey, patch: Raw | Patch) -> str:
    return _kubectl("patch", key, f"--type={'merge' if isinstance(patch, dict) else 'json'}", f"--patch={_json(patch)}")


def _recreate(key: ObjectKey, *patches: Raw | Patch) -> str:
    """It reads the object from the cluster, since a snapshot keeps only part of it."""
    local = "kubectl patch --local --filename=- --output=json"
    edits = (
        f"{local} --type={'merge' if isinstance(p, dict) else 'json'} {shlex.quote(f'--patch={_json(p)}')}"
        for p in patches
    )
    return " | ".join([_kubectl("get", key, "--output=json"), *edits, "kubectl replace --force --filename=-"])


def _evict(pod: Pod) -> str:
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name, "namespace": pod.namespace}}
    if pod.metadata.uid:  # so that a newer pod of the same name is left alone
        body["deleteOptions"] = {"preconditions": {"uid": pod.metadata.uid}}
    path = f"--raw=/api/v1/namespaces/{quote(pod.namespace, safe='')}/pods/{quote(pod.name, safe='')}/eviction"
    return f"printf %s {shlex.quote(_json(body))} | {shlex.join(['kubectl', 'create', path, '--filename=-'])}"


def node_command(verb: str, names: Sequence[str], *options: str) -> list[str]:
    return [shlex.join(["kubectl", verb, *(f"node/{name}" for name in names), *options])] if names else []


def move_commands(cluster: Cluster, changes: Sequence[ops.MovePods]) -> list[str]:
    """Each eviction waits until its controller has all its pods ready again."""
    commands: list[str] = []
    cordoned: tuple[str, ...] = ()
    for change in changes:
        commands += node_command("cordon", [name for name in change.cordon if name not in cordoned])
        commands += node_command("uncordon", [name for name in cordoned if name not in change.cordon])
        cordoned = change.cordon
        for pod in (cluster.running[name].pod for name in change.pods):
            owner = owner_of(pod)
            assert owner
            ready = sum(
                is_healthy(p) and full_name(p) in cluster.running and not p.metadata.deletion_timestamp
                for p in cluster.controllers.pods_of(owner)
            )
            old = f"--field-selector=metadata.name={pod.name},spec.nodeName={pod.spec.node_name}"
            count = "ready" if owner[0] == "Job" else "readyReplicas"
            commands += (
                _evict(pod),
                shlex.join(["kubectl", "wait", "pod", f"--namespace={pod.namespace}", old, "--for=delete", _PATIENCE]),
                _kubectl("wait", owner, f"--for=jsonpath={{.status.{count}}}={ready}", _PATIENCE),
            )
    return commands + node_command("uncordon", cordoned)


def commands_for(proposal: Proposal, cluster: Cluster, pod: Pod | None) -> list[str]:
    """Empty if kubectl cannot do all of it. `pod` is the pending pod that the fix is for, if it is one."""
    if proposal.moves:
        return move_commands(cluster, [each for each in proposal.changes if isinstance(each, ops.MovePods)])
    if proposal.target:
        return _of_edit(proposal.target, proposal.patch, cluster, pod)
    each = [list(_of_change(change, cluster)) for change in proposal.changes]
    return [command for commands in each for command in commands] if all(each) else []


def _of_change(change: Change, cluster: Cluster) -> Iterator[str]:
    match change:
        case ops.UncordonNode(node):
            yield from node_command("uncordon", [node])
        case ops.UntaintNode(node, key=key):
            yield shlex.join(["kubectl", "taint", "node", "--", node, f"{key}-"])
        case ops.DeleteTaintRule(name):
            yield _kubectl("delete", ("DeviceTaintRule", "", name))
        case ops.SetClass(name, selectors):
            spec = {"selectors": [{"cel": {"expression": text}} for text in selectors]}
            yield _patch(("DeviceClass", "", name), {"spec": spec})
        case ops.ReleaseClaims(claims):
            users = {claim: cluster.running.keys() & cluster.state.users.get(claim, ()) for claim in claims}
            stops = Stopping(cluster).stops(dict.fromkeys(pod for pods in users.values() for pod in sorted(pods)))
            if all(stop.how != "unknown" for stop in stops):
                yield from (command for stop in stops for command in _of_stop(stop, cluster))
                yield from (_kubectl("delete", cluster.state.claims[c].key) for c, pods in users.items() if not pods)


def _of_stop(stop: Stop, cluster: Cluster) -> Iterator[str]:
    if stop.how == "evict":
        yield from map(_evict, stop.pods)
    elif stop.how == "deactivate":
        yield _patch(stop.target, {"spec": {"active": False}})
    elif stop.how == "suspend":
        patch: Raw = {"suspend": True}
        for field in reversed((suspend_field(stop.target[0]) or ())[:-1]):
            patch = {str(field): patch}
        yield _patch(stop.target, patch)
    else:
        if stop.replicas and stop.target[0] not in ("StatefulSet", "LeaderWorkerSet"):
            cost = f"controller.kubernetes.io/pod-deletion-cost={-(2**31) + 1}"
            yield from (_kubectl("annotate", pod.key, "--overwrite", cost) for pod in stop.pods)
        yield _kubectl("scale", stop.target, f"--current-replicas={stop.current}", f"--replicas={stop.replicas}")


def _of_edit(key: ObjectKey, patch: Patch, cluster: Cluster, pod: Pod | None) -> list[str]:
    if key[0] == "ResourceClaimTemplate":
        if pod is None:
            return [_recreate(key, patch)]
        # Only a new pod gets a new claim.
        if owner_of(pod) is None:
            return [_recreate(key, patch), _recreate(pod.key)]
        is_replaced = Replacements(cluster.objects, [pod]).of(pod) == Replacement()
        return [_recreate(key, patch), _evict(pod)] if is_replaced else []
    if key[0] == "ResourceClaim":
        return [_recreate(key, patch)]
    if key[0] != "Pod":
        return [_patch(key, patch)]
    if pod is None:
        return []
    owner = cluster.controllers.top_owner_of(pod)
    if all(each["path"].startswith("/spec/schedulingGates") for each in patch):
        return [_patch(key, patch)]
    return _of_template(owner, patch, cluster, pod) if owner else [_recreate(key, patch)]


def _of_template(owner: ObjectKey, patch: Patch, cluster: Cluster, pod: Pod) -> list[str]:
    """The edit of a pod, made in its controller, if that has what the patch changes."""
    raw, moved = cluster.controllers.by_key.get(owner), list[Raw]()
    if raw is None or owner[0] not in ("Deployment", "StatefulSet", "DaemonSet", "Job"):
        return []
    for each in patch:
        path = f"/spec/template{each['path']}"
        if path.endswith("/tolerations/-") and not dig(raw, "spec", "template", "spec", "tolerations") and not moved:
            moved.append({"op": "add", "path": path.removesuffix("/-"), "value": []})  # the pod's are defaults
        moved.append(each | {"path": path})
    try:
        jsonpatch.apply_patch(raw, moved)
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
        return []
    if owner[0] == "Job":
        generated = {"selector": None, "template": {"metadata": {"labels": dict.fromkeys(_JOB_LABELS)}}}
        own = [] if dig(raw, "spec", "manualSelector") else [{"spec": generated}]
        is_idle = all(not each.spec.node_name for each in cluster.controllers.pods_of(owner))
        return [_recreate(owner, tuple(moved), *own)] if is_idle else []
    # A StatefulSet does not replace a pod that has never been ready.
    return [_patch(owner, tuple(moved)), *([_evict(pod)] if owner[0] == "StatefulSet" else [])]
