"""A cluster as one tenant may see it: its own namespaces and the hardware as they are, and pseudonyms for the rest.

An answer that is worked out from these objects cannot name a neighbour, because no neighbour's name is in them.
"""

import hmac
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from allocator.anonymizing import MEASURES, vocabulary
from allocator.kube.kinds import KINDS, kind_of
from allocator.kube.paths import Raw, dig, list_at, text_at
from allocator.kube.provenance import is_record

ANOTHER_TENANT = "another tenant"
_SHARED_KINDS = frozenset({
    "Node", "ResourceSlice", "DeviceClass", "DeviceTaintRule", "PriorityClass", "RuntimeClass", "StorageClass",
    "CSINode", "CSIDriver", "CSIStorageCapacity", "ResourceFlavor", "Topology", "AdmissionCheck",
    "WorkloadPriorityClass", "NodePool", "NodeClaim", "ClusterTrainingRuntime",
})  # fmt: skip
# An answer needs the words in these, so only the neighbours' names are taken out.
_KINDS_WITH_NAMES_REPLACED = ("ClusterRole", "ClusterRoleBinding", "ConfigMap")
_MESSAGES = ("message", "note")
_WORD = re.compile(rf"(?<![^\W_])(?:(?P<kept>{MEASURES})|[^\W_]+)(?![^\W_])")
_NAME = re.compile(r"[^\W_](?:[\w.-]*[^\W_])?")
_PSEUDONYM = r"(?:another-tenant-|hidden0)[0-9a-f]{10}"
_REFERENCE = re.compile(rf"(?<![\w.-])[\w.-]*{_PSEUDONYM}[\w.-]*(?:/[\w.-]+)?(?<!\.)")


class Neighbours:
    """The pseudonyms for what belongs to other namespaces than these. With the same `secret` they are the same.

    `names` are the other namespaces and the values of their labels. `TenantObjects` finds them.
    """

    def __init__(self, secret: bytes, names: Collection[str]) -> None:
        self._secret, self.names = secret, frozenset(names)
        longest_first = sorted(self.names - vocabulary(), key=len, reverse=True)
        alternatives = "|".join(map(re.escape, longest_first)) or "(?!)"
        self._mention = re.compile(rf"(?<![^\W_])(?:{alternatives})(?![^\W_])")

    def pseudonym(self, word: str) -> str:
        digest = hmac.digest(self._secret, word.encode(errors="replace"), "sha256").hex()[:10]
        return f"another-tenant-{digest}" if word in self.names else f"hidden0{digest}"

    def unnamed(self, value: Any) -> Any:
        """A copy of JSON, such as a policy, with pseudonyms wherever it mentions one of the `names`."""
        return _mapped(value, lambda text, _: self._mention.sub(lambda found: self.pseudonym(found[0]), text))


class TenantObjects:
    """The redacted objects of a cluster for the tenant of some namespaces. `objects` is called twice."""

    def __init__(self, objects: Callable[[], Iterable[Raw]], namespaces: Collection[str], secret: bytes) -> None:
        self._objects, self._own = objects, frozenset(namespaces)
        self._visible = set(self._own)
        self._hidden: set[str] = set()
        others: set[str] = set()
        labels: set[str] = set()
        for raw in objects():
            if self._is_shown(raw):
                _mapped(raw, self._note_visible)
                continue
            others.add(_namespace_of(raw))
            if raw.get("kind") == "Namespace" and isinstance(own := dig(raw, "metadata", "labels"), dict):
                labels.update(each for each in own.values() if isinstance(each, str) and not each.isdecimal())
            if raw.get("kind") not in _KINDS_WITH_NAMES_REPLACED:
                owners = list_at(raw, "metadata", "ownerReferences")
                self._hidden.update(
                    text_at(each, key) for each in (raw.get("metadata"), *owners) for key in ("name", "uid")
                )
        self._namespaces = others - self._own - {""}
        self._hidden -= self._visible
        self.neighbours = Neighbours(secret, (self._namespaces | labels) - self._visible - {""})
        names = "|".join(map(re.escape, self._namespaces)) or "(?!)"
        self._qualified_name = re.compile(rf"(?<![\w.-])(?:{names})/[\w.-]*\w")
        self._for_namespaces = Neighbours(secret, self._namespaces)

    def __iter__(self) -> Iterator[Raw]:
        for raw in self._objects():
            if is_record(raw):
                yield raw
            elif self._is_shown(raw):
                yield _mapped(raw, lambda text, field: self._message(text) if field in _MESSAGES else text)
            elif raw.get("kind") in _KINDS_WITH_NAMES_REPLACED:
                yield self.neighbours.unnamed(raw)
            elif raw.get("kind") not in ("Event", "SchedulingPolicy"):
                copy = _mapped(raw, self._of_a_neighbour)
                if raw.get("kind") == "Namespace":
                    copy["metadata"]["name"] = self._for_namespaces.pseudonym(_namespace_of(raw))
                yield copy

    def _is_shown(self, raw: Raw) -> bool:
        return raw.get("kind") in _SHARED_KINDS or _namespace_of(raw) in self._own

    def _note_visible(self, text: str, field: str | None) -> str:
        if field not in _MESSAGES:
            self._visible.add(text)
        return text

    def _of_a_neighbour(self, text: str, field: str | None) -> str:
        """A text that the tenant can see elsewhere stays, such as a node's name, since it refers to that."""
        if field in ("namespace", "namespaces") and text in self._namespaces:
            return self._for_namespaces.pseudonym(text)
        if text in self._visible or field in ("kind", "apiVersion") or (field is None and text in vocabulary()):
            return text
        if field == "expression":
            return self._message(text)
        if text in self.neighbours.names and text not in vocabulary():
            return self.neighbours.pseudonym(text)
        kept = () if text in self._hidden else vocabulary()
        return _WORD.sub(
            lambda word: word[0] if word["kept"] or word[0] in kept else self.neighbours.pseudonym(word[0]), text
        )

    def _message(self, text: str) -> str:
        """What Kubernetes said stays readable. It may name a neighbour's object, even one that is gone."""

        def name(found: re.Match[str]) -> str:
            if found[0] in self._visible or found[0] in vocabulary():
                return found[0]
            return (
                self.neighbours.pseudonym(found[0]) if found[0] in self._hidden else self.neighbours.unnamed(found[0])
            )

        return _NAME.sub(name, self._qualified_name.sub(ANOTHER_TENANT, text))


def names_a_neighbour(text: str) -> bool:
    return re.search(_PSEUDONYM, text) is not None


def without_pseudonyms(value: Any) -> Any:
    """A copy of JSON that says `another tenant` for each pseudonym. This only makes it easier to read."""
    return _mapped(value, lambda text, _: _REFERENCE.sub(ANOTHER_TENANT, text) if names_a_neighbour(text) else text)


def _namespace_of(raw: Raw) -> str:
    """A namespaced object that names none is in `default`. One that is not namespaced gives an empty text."""
    if raw.get("kind") == "Namespace":
        return text_at(raw, "metadata", "name")
    kind = KINDS.get(kind_of(raw))
    return text_at(raw, "metadata", "namespace") or ("default" if kind and kind.namespaced else "")


def _mapped(value: Any, change: Callable[[str, str | None], str], field: str = "") -> Any:
    """A copy with each text changed. `change` is told the text's field, or None if the text is a key."""
    if isinstance(value, dict):
        return {change(key, None): _mapped(each, change, key) for key, each in value.items()}
    if isinstance(value, list):
        return [_mapped(each, change, field) for each in value]
    return change(value, field) if isinstance(value, str) else value
