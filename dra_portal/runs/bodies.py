"""The forms that `POST runs/` takes: a JSON envelope, bare manifests, a form, or files."""

import re
from typing import Any

from django.conf import settings
from django.http import QueryDict
from rest_framework.exceptions import ParseError
from rest_framework.request import Request

from dra_portal.common import bodies

_FORM = re.compile(r"(snapshot|cluster|manifests)=")
_ENVELOPE = re.compile(r'\s*\{\s*"(snapshot|cluster|manifests|changes)"')
_STRUCTURED = ("changes", "settings", "requester")


def run_fields(request: Request, query: dict[str, Any]) -> dict[str, Any]:
    """The run's fields from the query and the body; the body wins."""
    bodies.check_size(request, 4 * settings.MAX_MANIFEST_BYTES)
    if bodies.is_multipart(request):
        files = [bodies.decode_text(file.read()) for file in bodies.uploaded_files(request)]
        fields = query | request.POST.dict()
        return _decoded(fields | {"manifests": "\n---\n".join(filter(None, [fields.get("manifests"), *files]))})
    text = bodies.decode_text(bodies.raw_body(request))
    if _FORM.match(text):
        return _decoded(query | QueryDict(text).dict())
    return _decoded(query) | _json_or_manifests(text, "json" in request.content_type)


def _json_or_manifests(text: str, labelled_json: bool) -> dict[str, Any]:
    if not text.strip():
        return {}
    try:
        value = bodies.decode_json(text)
    except ParseError:
        if (labelled_json and text.lstrip().startswith("{")) or _ENVELOPE.match(text):
            raise
        return {"manifests": text}
    is_envelope = isinstance(value, dict) and "kind" not in value and "apiVersion" not in value
    return value if is_envelope else {"manifests": text}


def _decoded(fields: dict[str, Any]) -> dict[str, Any]:
    """A query or a form holds only text, so its lists and objects are written as JSON."""
    for name in _STRUCTURED:
        if fields.get(name, "").startswith(("{", "[")):
            fields[name] = bodies.decode_json(fields[name])
    return fields
