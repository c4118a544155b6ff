"""Who a pod comes from, and who may `use` a policy."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from allocator.kube import InputError, Objects, Problem
from allocator.kube.paths import Raw, dig, text_at
from allocator.policy.model import Principal
from allocator.policy.raw import items_at

_ACCOUNT = "system:serviceaccount:"
_NAME_KEYS = ("username", "user", "name")
_ROLES, _BINDINGS = ("Role", "ClusterRole"), ("RoleBinding", "ClusterRoleBinding")
_USE = {"verbs": "use", "apiGroups": "policy.k8s.io", "resources": "schedulingpolicies"}
_CONTROLLERS = {
    ("apps/v1", "ReplicaSet"): "replicaset-controller",
    ("apps/v1", "StatefulSet"): "statefulset-controller",
    ("apps/v1", "DaemonSet"): "daemon-set-controller",
    ("batch/v1", "Job"): "job-controller",
    ("v1", "ReplicationController"): "replication-controller",
}
_POD_MAKERS = {"Deployment": "ReplicaSet", "CronJob": "Job", "JobSet": "Job", "LeaderWorkerSet": "StatefulSet"}


class Identity(NamedTuple):
    """A user with their groups."""

    username: str
    groups: tuple[str, ...] = ()

    @classmethod
    def of_account(cls, namespace: str, name: str) -> Identity:
        groups = "system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"
        return cls(f"{_ACCOUNT}{namespace}:{name}", groups)

    def is_(self, principal: Principal) -> bool:
        if principal.kind == "ServiceAccount":
            return self.username == f"{_ACCOUNT}{principal.namespace}:{principal.name}"
        return principal.name in self.groups if principal.kind == "Group" else principal.name == self.username


def read_requester(requester: object) -> Identity | None:
    """A user name, or a map of `username` (or `user`, or `name`) and `groups`. Raises InputError."""
    if requester is None or isinstance(requester, Identity):
        return requester
    given: Any = {"username": requester} if isinstance(requester, str) else requester
    if not isinstance(given, Mapping):
        raise _refusal("", "must be a user name, or a map with `username` and `groups`")
    for key in given.keys() - {*_NAME_KEYS, "groups"}:
        raise _refusal(f".{key}", "unknown field; the fields here are `username` and `groups`")
    names = [given[key] for key in _NAME_KEYS if given.get(key) is not None] or [""]
    groups = () if given.get("groups") is None else given["groups"]
    if len(names) > 1 or not isinstance(names[0], str):
        raise _refusal(".username", "must be one name, as text")
    if not isinstance(groups, list | tuple) or not all(isinstance(group, str) for group in groups):
        raise _refusal(".groups", "must be a list of names")
    if names[0].startswith(_ACCOUNT) and names[0].count(":") == 3:
        groups = [*groups, *Identity.of_account(*names[0].split(":")[2:]).groups]
    return Identity(names[0], tuple(dict.fromkeys(groups))) if names[0] or groups else None


def _refusal(path: str, message: str) -> InputError:
    return InputError(Problem("", f"requester{path}", None, message))


def possible_requesters(metadata: Raw) -> tuple[Identity, ...] | None:
    """Who can have created a stored pod; None for anyone. A built-in controller acts under one of two names."""
    for owner in items_at(metadata, "ownerReferences"):
        if dig(owner, "controller") is True:
            account = _CONTROLLERS.get((text_at(owner, "apiVersion"), text_at(owner, "kind")))
            return _controller(account) if account else None
    return None


def controller_of(kind: str) -> Identity | None:
    """The account that creates the pods of a workload of this kind; None if that is not a built-in controller."""
    maker = _POD_MAKERS.get(kind, kind)
    account = next((name for (_, own), name in _CONTROLLERS.items() if own == maker), None)
    return _controller(account)[0] if account else None


@cache
def _controller(account: str) -> tuple[Identity, ...]:
    manager = Identity("system:kube-controller-manager", ("system:authenticated",))
    return Identity.of_account("kube-system", account), manager


class Grant(NamedTuple):
    """A binding that gives `use`. An empty `namespace` is all of them, and `policies` is None for every policy.

    It is not `certain` if the snapshot left out the kind of role that it refers to.
    """

    binding: str
    namespace: str
    principals: tuple[Principal, ...]
    policies: frozenset[str] | None
    certain: bool


def read_grants(objects: Objects) -> list[Grant] | None:
    """None if there is no RBAC object at all, or if the collector did not get them all."""
    if not any(map(objects.of_kind, _ROLES + _BINDINGS)) or objects.record.gap(*_ROLES, *_BINDINGS):
        return None
    roles = {
        (kind, _namespace(raw), text_at(raw, "metadata", "name")): raw
        for kind in _ROLES
        for raw in objects.of_kind(kind)
    }
    grants = []
    for binding in (raw for kind in _BINDINGS for raw in objects.of_kind(kind)):
        namespace, kind = _namespace(binding), text_at(binding, "roleRef", "kind")
        if kind not in _ROLES or (kind == "Role" and not namespace):
            continue
        certain = bool(objects.of_kind(kind))
        role = roles.get((kind, namespace if kind == "Role" else "", text_at(binding, "roleRef", "name")))
        policies = _usable(role) if certain else None
        if policies is None or policies:
            label = f"{binding['kind']} {text_at(binding, 'metadata', 'name')}"
            grants.append(Grant(label, namespace, tuple(_principals(binding, namespace)), policies, certain))
    return grants


def _namespace(raw: Raw) -> str:
    return "" if raw["kind"].startswith("Cluster") else text_at(raw, "metadata", "namespace") or "default"


def _usable(role: Raw | None) -> frozenset[str] | None:
    names: set[str] = set()
    for rule in items_at(role, "rules"):
        if all(wanted in items_at(rule, field) or "*" in items_at(rule, field) for field, wanted in _USE.items()):
            if not items_at(rule, "resourceNames"):
                return None
            names.update(map(str, rule["resourceNames"]))
    return frozenset(names)


def _principals(binding: Raw, namespace: str) -> Iterator[Principal]:
    for each in items_at(binding, "subjects"):
        if (kind := text_at(each, "kind")) in ("User", "Group", "ServiceAccount") and text_at(each, "name"):
            yield Principal(kind=kind, name=each["name"], namespace=text_at(each, "namespace") or namespace)
