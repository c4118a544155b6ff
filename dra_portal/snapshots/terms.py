"""The settings, catalogue and policies that an answer was given under. Each is stored once, however many use it."""

import hashlib
from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from typing import Any

from django.db.models import Exists, ManyToOneRel, OuterRef
from django.utils import timezone
from msgspec import json

import allocator
from dra_portal.common.fields import pack_text, unpack_text
from dra_portal.snapshots.models import Cluster, Document, UsesConfig

KINDS = ("settings", "catalogue", "policies")
_GRACE = timedelta(hours=1)


def record(subject: UsesConfig, cluster: Cluster, texts: Mapping[str, bytes]) -> list[str]:
    """Gives the subject this JSON for each kind, and returns the fields to save."""
    for kind in KINDS:
        setattr(subject, f"{kind}_used_id", _stored(cluster, texts[kind]) if texts[kind] else None)
    return [f"{kind}_used" for kind in KINDS]


def changed(subject: UsesConfig, texts: Mapping[str, bytes]) -> list[str]:
    """The kinds whose JSON is not what the subject has."""
    then = _digests(subject)
    return [kind for kind in KINDS if then[kind] != _digest(texts[kind])]


def copy(source: UsesConfig, subject: UsesConfig) -> None:
    for kind in KINDS:
        setattr(subject, f"{kind}_used_id", getattr(source, f"{kind}_used_id"))


def arguments(subject: UsesConfig, over: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """`policies` and `settings` for the engine, with the settings `over` on top."""
    then = _digests(subject)
    catalogue = {"catalogue": _text(then["catalogue"])} if then["catalogue"] else {}
    return {
        "policies": compiled_policies(_text(then["policies"])) if then["policies"] else None,
        "settings": _settings(then["settings"]) | catalogue | dict(over or {}),
    }


def described(subject: UsesConfig, over: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """As the API and the pages show them."""
    then, over = _digests(subject), dict(over or {})
    settings = _settings(then["settings"]) | over
    return {
        "settings": {name: value for name, value in settings.items() if name != "catalogue" and value is not None},
        "overridden": list(over),
        "instanceTypes": None if "catalogue" in over else _length(then["catalogue"]),
        "policies": json.decode(_revisions(then["policies"])) if then["policies"] else [],
    }


def drop_unused() -> None:
    """One that was handed out lately stays: its run may not be committed yet."""
    unused = Document.objects.filter(used_at__lt=timezone.now() - _GRACE)
    for relation in Document._meta.get_fields(include_hidden=True):
        if isinstance(relation, ManyToOneRel):
            users = relation.field.model._default_manager.filter(**{relation.field.name: OuterRef("pk")})
            unused = unused.filter(~Exists(users))
    unused.only("pk").delete()


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest() if text else ""


def _stored(cluster: Cluster, text: bytes) -> int:
    lazily: dict[str, Any] = {"data": lambda: pack_text(text)}
    found, _ = Document.objects.defer("data").get_or_create(lazily, cluster=cluster, digest=_digest(text))
    if found.used_at < timezone.now() - _GRACE / 2:
        Document.objects.filter(pk=found.pk).update(used_at=timezone.now())
    return found.pk


def _digests(subject: UsesConfig) -> dict[str, str]:
    ids = {kind: getattr(subject, f"{kind}_used_id") for kind in KINDS}
    found = dict(Document.objects.filter(pk__in=list(filter(None, ids.values()))).values_list("pk", "digest"))
    if not found.keys() >= set(filter(None, ids.values())):
        raise Document.DoesNotExist  # its cluster has just been deleted
    return {kind: found[pk] if pk else "" for kind, pk in ids.items()}


@lru_cache(24)
def _text(digest: str) -> bytes:
    return unpack_text(Document.objects.filter(digest=digest).values_list("data", flat=True)[:1].get())


def _settings(digest: str) -> dict[str, Any]:
    return dict(json.decode(_text(digest))) if digest else {}


@lru_cache(8)
def compiled_policies(text: bytes) -> allocator.PolicySet:
    return allocator.compile_policies(json.decode(text)["policies"])


@lru_cache(64)
def _revisions(digest: str) -> bytes:
    return json.encode(json.decode(_text(digest))["revisions"])


@lru_cache(64)
def _length(digest: str) -> int:
    return len(json.decode(_text(digest))) if digest else 0
