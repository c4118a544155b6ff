"""A pod that is being judged."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from allocator.cel.paths import Path, extract
from allocator.kube import to_api
from allocator.kube.core import Pod, PodSpec
from allocator.kube.paths import Raw, text_at
from allocator.kube.resource import ResourceClaim
from allocator.policy.cluster_info import ClusterInfo
from allocator.policy.identity import Identity, possible_requesters
from allocator.policy.raw import map_at, placement_of
from allocator.policy.requests import Claim, Requests, claims_of, requests_of


class Origin(NamedTuple):
    """Who created a pod. `unseen` are those who may have been the requester without our knowing; None is anyone."""

    namespace: str
    account: Identity
    requester: Identity | None
    unseen: tuple[Identity, ...] | None


class AdmissionRequest:
    """A pod to be checked, which may be any value, and its requester.

    A `stored` one is from a snapshot, which lacks its requester and its redacted fields. `spec` may have only the
    fields that rules read. What few rules need is worked out when one asks.
    """

    def __init__(
        self,
        pod: Any,
        around: ClusterInfo,
        namespace: str,
        requester: Identity | None,
        claims: Mapping[str, ResourceClaim],
        stored: bool,
        typed: Pod | None,
    ) -> None:
        self._given, self._around, self._known_claims = pod, around, claims
        self._metadata = map_at(pod, "metadata")
        self.raw: Raw = pod if isinstance(pod, dict) else {}
        if stored:
            self.raw = _as_created(self.raw, self._metadata)
        self.namespace = namespace or text_at(self._metadata, "namespace") or "default"
        self.labels = typed.metadata.labels if typed else map_at(self._metadata, "labels")
        written = map_at(self.raw, "spec")
        self.spec = replace(typed.spec, node_name=text_at(written, "nodeName")) if typed else placement_of(written)
        self._account = text_at(written, "serviceAccountName") or text_at(written, "serviceAccount") or "default"
        self.requester, self.stored = requester, stored
        self._claims: list[Claim] | None = None
        self._requests: Requests | None = None
        self._variables: Raw | None = None
        self._values: dict[Path, Hashable] = {}

    def changed(self, written: Raw, spec: PodSpec) -> AdmissionRequest:
        """The same pod with another spec, in both its forms. Its claims and containers must be the same."""
        twin = copy.copy(self)
        twin.raw, twin.spec, twin._variables, twin._values = self.raw | {"spec": written}, spec, None, {}
        return twin

    def labels_under(self, keys: frozenset[str]) -> Hashable:
        return tuple([(key, value) for key, value in self.labels.items() if key in keys and isinstance(value, str)])

    def namespace_labels(self) -> tuple[str, tuple[tuple[str, str], ...] | None]:
        """Its namespace's name, and the labels if the namespace is known."""
        namespace = self._around.namespaces.get(self.namespace)
        return self.namespace, tuple(namespace.metadata.labels.items()) if namespace else None

    def origin(self) -> Origin:
        unseen = possible_requesters(self._metadata) if self.stored else ()
        return Origin(self.namespace, Identity.of_account(self.namespace, self._account), self.requester, unseen)

    def claims(self) -> list[Claim]:
        if self._claims is None:
            self._claims = claims_of(self._given, self.namespace, self.spec, self._known_claims, self._around.templates)
        return self._claims

    def requests(self) -> Requests:
        if self._requests is None:
            self._requests = requests_of(self.raw, self.claims(), self._around)
        return self._requests

    def variables(self, names: frozenset[str]) -> Raw:
        """What a condition sees, with at least those of `names` that are known."""
        if self._variables is None:
            metadata = self._metadata | {"namespace": self.namespace}
            self._variables = {"object": self.raw | {"metadata": metadata}}
        for name in names - self._variables.keys():
            if (value := self._variable(name)) is not None:
                self._variables[name] = value
        return self._variables

    def values_at(self, paths: Iterable[Path]) -> Hashable:
        """Equal for two pods only if a condition that reads these paths cannot tell them apart."""
        known = self._values
        return tuple([known.get(path) or known.setdefault(path, self._value_at(path)) for path in paths])

    def _value_at(self, path: Path) -> Hashable:
        try:
            return extract(self.variables(frozenset(path[:1])), path)
        except RecursionError:
            return object()

    def _variable(self, name: str) -> object:
        if name == "request" and not self.stored:
            username, groups = self.requester or Identity("")
            return {"userInfo": {"username": username, "groups": list(groups)}}
        if name == "namespaceObject" and (namespace := self._around.namespaces.get(self.namespace)):
            return {"apiVersion": "v1", "kind": "Namespace", "metadata": to_api(namespace.metadata)}
        if name == "claims" and all(claim.spec for claim in self.claims()):
            return [{"name": claim.name, "spec": to_api(claim.spec)} for claim in self.claims() if claim.spec]
        return None


def _as_created(pod: Raw, metadata: Raw) -> Raw:
    """A stored pod without what came after admission. Only a static pod is known to have been made with its node."""
    spec = dict(map_at(pod, "spec"))
    if "kubernetes.io/config.mirror" not in map_at(metadata, "annotations"):
        spec.pop("nodeName", None)
    return pod | {"spec": spec, "status": {"phase": "Pending"}}
