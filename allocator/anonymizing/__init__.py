"""Replacing the names in a dump, so that it can be given to a stranger and still has the same answers.

Every text is cut into words, and each word that is not in `vocabulary.txt` gets a pseudonym. A word has the same
pseudonym wherever it stands, so references, selectors, prefixes and the names in messages go on matching.
"""

import hmac
import ipaddress
import re
import secrets
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from itertools import count
from typing import Any

from allocator.kube.kept_fields import kept_shapes
from allocator.kube.paths import Raw, text_at
from allocator.kube.provenance import is_record
from allocator.kube.reading.entries import Entry, read_entries
from allocator.kube.reading.scalars import dump_yaml
from allocator.kube.schema.shapes import api_shapes

_HEX = "[0-9a-fA-F]"
_ADDRESSES = (
    rf"(?P<uid>{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}})"
    rf"|(?P<mac>{_HEX}{{2}}(?::{_HEX}{{2}}){{5,}})"
    rf"|(?P<ipv6>(?:{_HEX}{{1,4}}:){{7}}{_HEX}{{1,4}}|(?:{_HEX}{{1,4}}:)+(?::{_HEX}{{1,4}})+)"
    r"|(?P<ipv4>(?!0\.0\.0\.0)\d{1,3}(?P<separator>[.-])\d{1,3}(?P=separator)\d{1,3}(?P=separator)\d{1,3})"
)
# Times, quantities, durations, versions, short numbers and the sizes of instance types mean something, and name nobody.
MEASURES = (
    r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)|\d+(?:[KMGTPE]i|[numkMGTPE]|[eE]\d{1,2})|(?:\d+(?:[hms]|ms))+"
    r"|v\d+(?:(?:alpha|beta)\d+)?|\d{1,9}|\d*xlarge|large|medium|small|micro|nano|metal"
)
_DOTTED = re.compile(r"[^\W_](?:[\w.-]*[^\W_])?")
_AMOUNTS = frozenset(("requests", "limits", "allocatable", "capacity", "hard", "used", "overhead", "nominalQuota"))
# A selector can read any part of these, so changing a letter could change what it selects.
_HARDWARE = frozenset(
    ("attributes", "derivedAttributes", "cel", "matchAttribute", "distinctAttribute", "matchExpression")
)
_SECRET = "(secret for addresses)"
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


@cache
def vocabulary() -> frozenset[str]:
    """The words that stay: the API's fields, and what else Kubernetes and its add-ons mean something by."""
    lines = files(__name__).joinpath("vocabulary.txt").read_text().splitlines()
    listed = (word for line in lines if not line.startswith("#") for word in line.split())
    shapes = [*kept_shapes().items(), *api_shapes(False).items()]
    return frozenset([*listed, *(word for name, shape in shapes for word in (name, *shape))])


class Anonymizer:
    """The pseudonyms for a set of redacted objects. `objects` is called twice, so that they need not be in memory.

    `key` maps each pseudonym to what it stands for. Give an earlier one to use the same pseudonyms again.
    """

    def __init__(self, objects: Callable[[], Iterable[Raw]], key: Mapping[str, str] | None = None) -> None:
        drivers: set[str] = set()
        self._nodes: set[str] = set()
        for raw in objects():
            if raw.get("kind") == "ResourceSlice":
                drivers.add(text_at(raw, "spec", "driver"))
                self._nodes.add(text_at(raw, "spec", "nodeName"))
            elif raw.get("kind") == "Node":
                self._nodes.add(text_at(raw, "metadata", "name"))
        kept = "|".join([*map(re.escape, sorted(filter(None, drivers), key=len, reverse=True)), MEASURES])
        self._addresses = re.compile(rf"(?<![^\W_])(?:{_ADDRESSES})(?![^\W_])")
        self._tokens = re.compile(rf"(?<![^\W_])(?:{_ADDRESSES}|(?P<kept>{kept})|(?P<word>[^\W_]+))(?![^\W_])")
        self.key = {_SECRET: secrets.token_hex(16)} | dict(key or {})
        self._pseudonyms = {original: pseudonym for pseudonym, original in self.key.items()}
        self._unnamed: dict[str, set[str]] = {}
        for raw in objects():
            self.apply(raw)
        self._name_the_unnamed()

    def apply(self, raw: Raw) -> Raw:
        """One of the objects, with pseudonyms."""
        if is_record(raw):
            return raw
        copy = dict(self._value(raw, ()))
        if raw.get("kind") == "ConfigMap":  # Kueue's Configuration, which has selectors of devices
            copy["data"] = {self.text(name): self._yaml_text(text) for name, text in raw.get("data", {}).items()}
        return copy

    def _yaml_text(self, text: str) -> str:
        entries = list(read_entries(text.encode(errors="replace")))
        documents = [dump_yaml(self._value(each.value, ())) for each in entries if isinstance(each, Entry)]
        return "---\n".join(documents) if len(documents) == len(entries) else self.text(text)

    def text(self, text: str) -> str:
        return self._tokens.sub(self._token, text)

    def _value(self, value: Any, path: tuple[str, ...]) -> Any:
        if isinstance(value, list):
            return [self._value(each, path) for each in value]
        is_of_device = ("devices" in path and not _HARDWARE.isdisjoint(path)) or "cel" in path
        if isinstance(value, dict):
            # A selector names a device's capacities, as do the requests and the allocations that consume them.
            keeps_keys = is_of_device or ("devices" in path and not {"capacity", "consumedCapacity"}.isdisjoint(path))
            return {
                key if keeps_keys else self.text(key): self._value(each, (*path, key)) for key, each in value.items()
            }
        if not isinstance(value, str) or (value.isdecimal() and not _AMOUNTS.isdisjoint(path)):
            return value
        return self._hardware_text(value) if is_of_device else self.text(value)

    def _hardware_text(self, text: str) -> str:
        """Only the names of nodes, and addresses, are replaced."""
        parts: list[str] = []
        done = 0
        for found in _DOTTED.finditer(text):
            if found[0] in self._nodes:
                parts += self._addresses.sub(self._token, text[done : found.start()]), self.text(found[0])
                done = found.end()
        return "".join([*parts, self._addresses.sub(self._token, text[done:])])

    def _token(self, found: re.Match[str]) -> str:
        original, kind = found[0], found.lastgroup or ""
        if kind == "kept" or original in vocabulary():
            return original
        separator = found["separator"] or "."
        original = original.replace(separator, ".") if kind == "ipv4" else original
        if original not in self._pseudonyms and kind.startswith("ip"):
            with suppress(ValueError):
                self._pseudonyms[original] = pseudonym = _same_prefixes(original, self.key[_SECRET])
                self.key[pseudonym] = original
        if original not in self._pseudonyms:
            self._unnamed.setdefault("number" if original.isdecimal() else kind, set()).add(original)
        return self._pseudonyms.get(original, "").replace(".", separator)

    def _name_the_unnamed(self) -> None:
        """Words keep their order, since ties between nodes, pools and workloads go by name. So do long numbers."""
        for kind, originals in self._unnamed.items():
            ordered = sorted(originals, key=int if kind == "number" else str)
            step = max(len(_SYLLABLES) ** 3 // (len(ordered) + 1), 1) if kind == "word" else 1
            numbers = count(step, step)
            for original in ordered:
                number = next(numbers)
                while (pseudonym := _pseudonym(kind, number)) in self.key or pseudonym in vocabulary():
                    number = next(numbers) if step == 1 else number + 1
                self.key[pseudonym], self._pseudonyms[original] = original, pseudonym


def _same_prefixes(text: str, secret: str) -> str:
    """Another IP address. Two that share a prefix still do, so a selector for a subnet selects the same devices."""
    address = ipaddress.ip_address(text)
    bits = f"{int(address):0{address.max_prefixlen}b}"
    flips = (hmac.digest(secret.encode(), bits[:length].encode(), "sha256")[0] % 2 for length in range(len(bits)))
    return str(type(address)(int(address) ^ int("".join(map(str, flips)), 2)))


def _pseudonym(kind: str, number: int) -> str:
    match kind:
        case "uid":
            return str(uuid.UUID(int=number))
        case "mac":
            return "02:" + number.to_bytes(5).hex(":")
        case "number":
            return str(10**9 + number)
    syllables: list[str] = []
    while number or len(syllables) < 3:
        number, digit = divmod(number, len(_SYLLABLES))
        syllables.insert(0, _SYLLABLES[digit])
    return "".join(syllables)
