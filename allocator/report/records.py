"""The base of the report's types, and their conversion to and from JSON values."""

from typing import Any, TypeVar

import msgspec

from allocator.kube import InputError

T = TypeVar("T")


class Record(msgspec.Struct, rename="camel"):
    """A part of a report. A field whose value is `UNSET` is left out of the JSON."""


def to_json(value: object) -> Any:
    """Plain JSON values, which share nothing with `value`."""
    return _with_lists(msgspec.to_builtins(value, enc_hook=str))


def from_json(value: object, kind: type[T]) -> T:
    """Raises InputError if the value does not have this type's shape."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"this is not as a report has it: {error}") from None


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if type(item) is str else _with_lists(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is str else _with_lists(item) for item in value]
    return value
