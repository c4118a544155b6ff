"""The syntax of names, labels and metadata."""

from __future__ import annotations

import re

from allocator.kube.validation.field_path import FieldPath, Syntax, unique

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?"
_ENDS = "starting and ending with a letter or digit"
_ANNOTATION_BYTES = 256 * 1024


def _syntax(pattern: str, longest: int, rule: str) -> Syntax:
    compiled = re.compile(pattern)

    def fault(text: str) -> str | None:
        if len(text) > longest:
            return f"has {len(text)} characters; at most {longest} are allowed"
        return None if compiled.fullmatch(text) else rule

    return fault


dns_label = _syntax(_LABEL, 63, f"is not a valid name; use lower-case letters, digits and `-`, {_ENDS}")
dns_subdomain = _syntax(
    rf"{_LABEL}(?:\.{_LABEL})*", 253, f"is not a valid name; use lower-case letters, digits, `-` and `.`, {_ENDS}"
)
label_value = _syntax(
    f"(?:{_WORD})?", 63, f"is not a valid label value; use letters, digits, `-`, `_` and `.`, {_ENDS}"
)
port_name = _syntax(
    r"(?=.*[a-z])[a-z0-9]+(?:-[a-z0-9]+)*",
    15,
    "is not a valid port name; use lower-case letters, digits and single `-`",
)
_key_name = _syntax(
    _WORD, 63, f"is not a valid key; after an optional `domain/`, use letters, digits, `-`, `_` and `.`, {_ENDS}"
)
_identifier = _syntax(
    "[A-Za-z_][A-Za-z0-9_]*",
    32,
    "is not a valid name; after the domain, use letters, digits and `_`, not starting with a digit",
)


def label_key(text: str) -> str | None:
    prefix, slash, name = text.rpartition("/")
    if slash and dns_subdomain(prefix):
        return "is not a valid key; the part before `/` must be a lower-case domain, such as example.com"
    return _key_name(name)


def driver_name(text: str) -> str | None:
    if len(text) > 63:
        return f"has {len(text)} characters; a driver or domain name has at most 63"
    return dns_subdomain(text.lower())


def pool_name(text: str) -> str | None:
    if len(text) > 253:
        return f"has {len(text)} characters; at most 253 are allowed"
    return next(filter(None, map(dns_subdomain, text.split("/"))), None)


def attribute_name(text: str) -> str | None:
    domain, slash, name = text.rpartition("/")
    if "/" in domain:
        return None  # The API server checks names of one or two parts, and lets longer ones through.
    if slash and driver_name(domain):
        return "is not a valid name; the part before `/` must be a domain of at most 63 characters"
    return _identifier(name)


def qualified_attribute(text: str) -> str | None:
    return attribute_name(text) if "/" in text else f"needs its domain, as in `gpu.example.com/{text[:32] or 'name'}`"


def is_native_resource(name: str) -> bool:
    return "/" not in name or "kubernetes.io/" in name


def extended_resource(text: str) -> str | None:
    if is_native_resource(text) or text.startswith("requests.") or label_key(f"requests.{text}"):
        return "is not an extended resource name; write it like example.com/gpu, outside kubernetes.io"
    return None


def check_labels(labels: FieldPath) -> None:
    for key, value in labels.entries():
        if not value.excused:
            labels.check(label_key, text=key)
            labels.check(label_value, text=value.text)


def check_template_metadata(metadata: FieldPath) -> None:
    check_labels(metadata["labels"])
    annotations = metadata["annotations"]
    for key, _ in annotations.entries():
        annotations.check(lambda text: label_key(text.lower()), text=key)
    size = sum(len(f"{key}{value.text}".encode(errors="replace")) for key, value in annotations.entries())
    annotations.at_most(_ANNOTATION_BYTES, size, "bytes")


def check_metadata(metadata: FieldPath, name_syntax: Syntax, namespaced: bool) -> None:
    name, prefix = metadata["name"], metadata["generateName"]
    if prefix:
        prefix.check(lambda text: name_syntax(f"{text[:58]}x"))
    if name or not (prefix or prefix.excused):
        name.check(name_syntax, required=True)
    if namespaced:
        metadata["namespace"].check_if_set(dns_label)
    check_template_metadata(metadata)
    for finalizer in metadata["finalizers"]:
        finalizer.check(label_key)
    for owner in metadata["ownerReferences"]:
        for field in ("apiVersion", "kind", "name", "uid"):
            owner[field].require()


def check_names(items: FieldPath, seen: set[str] | None = None) -> None:
    """Each item of a list has a `name` that is a DNS label, and no two are the same."""
    for item in items:
        item["name"].check(dns_label, required=True)
    unique((item["name"] for item in items), seen)
