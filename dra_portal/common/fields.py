"""Compressed JSON in a binary column: compact, keeps key order, and the same on SQLite and PostgreSQL."""

import zlib
from typing import Any

import msgspec
from django.db import models

LEVEL = 3


def pack(value: Any) -> bytes:
    return pack_text(msgspec.json.encode(value))


def pack_text(text: bytes) -> bytes:
    return zlib.compress(text, LEVEL)


def unpack_text(data: bytes | memoryview) -> bytes:
    return zlib.decompress(data)


def unpack(data: bytes | memoryview) -> Any:
    return msgspec.json.decode(unpack_text(data))


class PackedField(models.Field):
    def get_internal_type(self) -> str:
        return "BinaryField"

    def get_prep_value(self, value: Any) -> bytes | None:
        return None if value is None else pack(value)

    def from_db_value(self, value: bytes | memoryview | None, *_: object) -> Any:
        return None if value is None else unpack(value)
