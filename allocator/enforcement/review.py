"""Reading an AdmissionReview, and writing its answer."""

import base64
import json
from collections.abc import Sequence
from typing import Any

from allocator.kube import InputError, Problem
from allocator.kube.paths import Raw, dig, text_at
from allocator.policy import Identity
from allocator.policy.export.objects import one_line

MODES = ("mutate", "validate")
_HEADER = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
_POLICED_ON_UPDATE = ("tolerations", "nodeSelector", "affinity")
_LEARNED = {
    ("", "Namespace"): ("CREATE", "UPDATE"),
    ("resource.k8s.io", "ResourceClaim"): ("CREATE",),
    ("resource.k8s.io", "ResourceClaimTemplate"): ("CREATE",),
}
_LONGEST_WARNING, _LONGEST_ANNOTATION = 256, 4096


class Review:
    """An AdmissionReview.

    Raises InputError unless `body` is a v1 review with a uid. Its other fields may be anything.
    """

    def __init__(self, body: Any, mode: str) -> None:
        if mode not in MODES:
            raise InputError(Problem("", "mode", None, f"must be {' or '.join(MODES)}"))
        for name, wanted in _HEADER.items():
            if text_at(body, name) != wanted:
                raise InputError(Problem("AdmissionReview", name, None, f"must be {wanted}"))
        self._request = request = dig(body, "request")
        self.mode, self.uid, self.object = mode, text_at(request, "uid"), dig(request, "object")
        if not self.uid:
            raise InputError(Problem("AdmissionReview", "request.uid", None, "is required"))
        self.operation = text_at(request, "operation")
        self.namespace = text_at(request, "namespace") or text_at(self.object, "metadata", "namespace") or "default"
        self.name = text_at(request, "name") or text_at(self.object, "metadata", "name")
        self.dry_run = dig(request, "dryRun") is True
        listed = dig(request, "userInfo", "groups")
        groups = tuple(each for each in listed if isinstance(each, str)) if isinstance(listed, list) else ()
        self.requester = Identity(text_at(request, "userInfo", "username"), groups)

    @property
    def policed(self) -> bool:
        if not self._is_of_a_pod():
            return False
        if self.operation == "UPDATE" and self.mode == "validate":
            new, old = (dig(self._request, name, "spec") for name in ("object", "oldObject"))
            return any((dig(new, name) or None) != (dig(old, name) or None) for name in _POLICED_ON_UPDATE)
        return self.operation == "CREATE"

    @property
    def stored_kind(self) -> str:
        """For the validation of a namespace, claim or template that may be stored as it is sent: its kind."""
        kind = dig(self._request, "kind")
        operations = _LEARNED.get((text_at(kind, "group"), text_at(kind, "kind")), ())
        counts = self.mode == "validate" and self.operation in operations and not text_at(self._request, "subResource")
        return text_at(kind, "kind") if counts and isinstance(self.object, dict) else ""

    def _is_of_a_pod(self) -> bool:
        kind, resource = dig(self._request, "kind"), dig(self._request, "resource")
        names = text_at(kind, "kind"), text_at(resource, "resource")
        elsewhere = text_at(kind, "group") or text_at(resource, "group") or text_at(self._request, "subResource")
        return not elsewhere and names in (("Pod", "pods"), ("Pod", ""), ("", "pods"))

    def record(self, decision: str, reason: str, message: str, **more: Any) -> Raw:
        """What a log keeps. It holds nothing of the pod but its name and the fields that decided."""
        return {
            "uid": self.uid,
            "mode": self.mode,
            "operation": self.operation,
            "namespace": self.namespace,
            "name": self.name or text_at(self.object, "metadata", "generateName"),
            "user": self.requester.username,
            "dryRun": self.dry_run,
            "decision": decision,
            "reason": reason,
            "message": message,
            "policy": None,
            "lacksDefaults": False,
            **{name: [] for name in ("policies", "filled", "warnings", "audit")},
        } | more

    def reply(
        self, denial: str = "", patch: Sequence[Raw] = (), warnings: Sequence[str] = (), **annotations: str | None
    ) -> Raw:
        response: Raw = {"uid": self.uid, "allowed": not denial}
        if denial:
            response["status"] = {"code": 403, "reason": "Forbidden", "message": denial}
        if patch:
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
        if warnings:
            response["warnings"] = [_cut(one_line(each), _LONGEST_WARNING) for each in warnings]
        if given := {name: _cut(text, _LONGEST_ANNOTATION) for name, text in annotations.items() if text}:
            response["auditAnnotations"] = given
        return _HEADER | {"response": response}


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."
