"""The forms that a body takes: a JSON envelope, a bare policy as YAML or JSON, a form, or files."""

import json
from collections.abc import Mapping
from typing import Any

from django.conf import settings
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request

import allocator
from dra_portal.common import bodies
from dra_portal.policies import drafts
from dra_portal.policies.models import Policy
from dra_portal.snapshots.services import named_bytes

_OTHER_NAMES = ("text", "manifest", "manifests", "source", "document", "object", "policies")
_OF_A_POLICY = ("apiVersion", "kind", "metadata", "spec", "items")


def fields_of(request: Request, bare: str = "yaml") -> dict[str, Any]:
    """From the query and the body; the body wins. A body that is no envelope is the field `bare`."""
    query = {name: value for name, value in request.query_params.items() if name != "wait"}
    return _named(query, bare) | _named(_body(request, bare), bare)


def _body(request: Request, bare: str) -> dict[str, Any]:
    value, _ = bodies.read_fields(request, 2 * settings.MAX_MANIFEST_BYTES, bare)
    if not isinstance(value, dict):
        return {bare: value}
    if value.keys() & {"apiVersion", "kind", "metadata"}:
        inner = {key: value.pop(key) for key in _OF_A_POLICY if key in value}
        return value | {bare: inner}
    return value


def import_fields(request: Request) -> tuple[dict[str, Any], list[allocator.NamedBytes]]:
    """Files are kept apart, so that an error can name its file."""
    bodies.check_size(request, 2 * settings.MAX_MANIFEST_BYTES)
    if not bodies.is_multipart(request):
        return fields_of(request), []
    return _named(request.query_params.dict() | request.POST.dict()), named_bytes(bodies.uploaded_files(request))


def _named(fields: dict[str, Any], bare: str = "yaml") -> dict[str, Any]:
    """Puts text under `yaml` and objects under `policy`, whichever of the usual names they came by."""
    if bare == "pod":  # here the manifests are the workload, as in a what-if
        fields = {"pod" if name in ("manifests", "workload") else name: value for name, value in fields.items()}
    result = {name: value for name, value in fields.items() if name not in (*_OTHER_NAMES, "yaml", "policy")}
    for name in ("yaml", "policy", *_OTHER_NAMES):
        if (value := fields.get(name)) is None:
            continue
        if isinstance(value, list):
            value = joined(value)
        target = "yaml" if isinstance(value, str) else "policy"
        if target in result:
            raise ValidationError({name: "The policy is given twice."})
        result[target] = value
    return result


def text_of_object(value: dict[str, Any]) -> str:
    header = {"apiVersion": "policy.k8s.io/v1alpha1", "kind": "SchedulingPolicy"}
    return drafts.as_text(header | value)


def policy_text(fields: Mapping[str, Any], saved: Policy | None = None, patch: bool = False) -> str | None:
    """The text that the fields stand for. An answer can be sent back with either `yaml` or `policy` changed."""
    text, document, name = fields.get("yaml"), fields.get("policy"), fields.get("name")
    if "spec" in fields:
        if text is not None or document is not None:
            raise ValidationError({"spec": "Give `spec` with `name`, or the whole policy, not both."})
        spec = _merged(saved.document["spec"], fields["spec"]) if saved and patch else fields["spec"]
        metadata = (saved.document["metadata"] if saved else {}) | ({"name": name} if name else {})
        return text_of_object({"metadata": metadata, "spec": spec})
    if text is not None and document is not None:
        if saved and document == saved.document:
            return str(text)
        if not saved or text != saved.text:
            raise ValidationError({"policy": "Give `yaml` or `policy`, not both."})
    if document is not None:
        return saved.text if saved and document == saved.document else text_of_object(document)
    return text


def _merged(target: Any, patch: Any) -> Any:
    """JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    kept = target if isinstance(target, dict) else {}
    return {k: _merged(kept.get(k), v) if k in patch else v for k, v in (kept | patch).items() if v is not None}


def joined(value: Any) -> str:
    """Text, an object, or a list of either, as one stream of documents."""
    documents = value if isinstance(value, list) else [value]
    return "\n---\n".join(each if isinstance(each, str) else json.dumps(each) for each in documents)
