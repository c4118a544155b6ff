"""Request bodies, read by what they hold: curl labels every body a form unless it is told otherwise."""

import re
from collections.abc import Iterable
from typing import IO, Any

import msgspec
from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict
from rest_framework import parsers
from rest_framework.exceptions import ParseError
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

import allocator
from dra_portal.common.errors import TooLarge
from dra_portal.common.validation import is_longer, screen

MAX_DEPTH = 64
MAX_JSON_BYTES = 2**20
_HEADER = {"kind", "apiVersion"}
_FORM = re.compile(r"\w+=")
_ENVELOPE = re.compile(r'\s*\{\s*"(snapshot|cluster|manifests|changes|team|yaml|policy|pod|revision)"')


def decode_text(data: bytes) -> str:
    try:
        return allocator.decode_text(data)
    except allocator.InputError as error:
        raise ParseError(f"The body cannot be read: {error}.") from None


def decode_json(data: bytes | str) -> Any:
    try:
        value = msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ParseError(f"{error}.") from None
    except RecursionError:
        raise ParseError("JSON is nested too deeply.") from None
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [child for item in level for child in _children(item)]
    if level:
        raise ParseError("JSON is nested too deeply.")
    if isinstance(value, dict) and not value.keys() & _HEADER:  # the engine judges Kubernetes objects
        screen(value)
    return value


def _children(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def check_size(request: Any, limit: int) -> None:
    if is_longer(request, limit):
        raise TooLarge(f"The request is larger than the limit of {limit // 2**20} MiB.")


def is_multipart(request: Request) -> bool:
    return request.content_type.lower().startswith("multipart/form-data")


def uploaded_files(request: Request) -> list[UploadedFile]:
    return [file for _, files in request.FILES.lists() for file in files]


def raw_body(request: Request) -> bytes:
    check_size(request, settings.MAX_UPLOAD_BYTES)
    return bytes(request.stream.read()) if request.stream else b""


def read_fields(request: Request, limit: int, bare: str) -> tuple[Any, str]:
    """A body's JSON value or form fields, and its text. Files, and any other text, are given as the field `bare`."""
    check_size(request, limit)
    if is_multipart(request):
        texts = [request.POST.get(bare), *(decode_text(file.read()) for file in uploaded_files(request))]
        return request.POST.dict() | ({bare: "\n---\n".join(filter(None, texts))} if texts[1:] else {}), ""
    text = decode_text(raw_body(request))
    if not text.strip():
        return {}, text
    if _FORM.match(text):
        return QueryDict(text).dict(), text
    try:
        return decode_json(text), text
    except ParseError:
        if ("json" in request.content_type and text.lstrip().startswith("{")) or _ENVELOPE.match(text):
            raise
        return {bare: text}, text


class JSONParser(parsers.BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        check_size(stream, MAX_JSON_BYTES)
        value = decode_json(stream.read())
        if isinstance(value, dict) and value.keys() & _HEADER:
            screen(value)
        return value


class AlwaysJSON(DefaultContentNegotiation):
    """Tries the view's first parser and renderer when the request names a type that none of them has."""

    def select_parser(self, request: Request, parsers: Iterable[parsers.BaseParser]) -> parsers.BaseParser:
        parsers = list(parsers)
        return super().select_parser(request, parsers) or parsers[0]

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type
