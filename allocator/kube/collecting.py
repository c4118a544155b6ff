"""Gathers decoded objects into `Objects`."""

from collections.abc import Iterable
from typing import Any

from allocator.kube.kinds import KINDS, describe
from allocator.kube.meta import KubeObject
from allocator.kube.objects import Objects, other_key
from allocator.kube.paths import Raw, text_at
from allocator.kube.problems import Caveat, Problem

ObjectKey = tuple[str, str, str]
_MOST_NAMED = 5


class Collector:
    """The objects read so far: the last of each kind, namespace and name, at the position of the first."""

    def __init__(self) -> None:
        self.typed: dict[ObjectKey, KubeObject] = {}
        self.raw: dict[ObjectKey, Raw] = {}
        self._others: dict[object, Raw] = {}
        self._conflicts: dict[str, None] = {}

    def add(self, typed: KubeObject, raw: Raw | None) -> None:
        key = typed.key
        earlier = self.typed.setdefault(key, typed)
        if earlier is not typed:
            self.typed[key] = typed
            # The two Event APIs show the same events, and repeats only raise their counts.
            if earlier != typed and typed.kind != "Event":
                self._conflict({"kind": key[0], "metadata": {"namespace": key[1], "name": key[2]}})
            self.raw.pop(key, None)
        if raw is not None:
            self.raw[key] = raw

    def add_raw(self, key: ObjectKey, raw: Raw) -> None:
        """Add an object that has no model, such as a controller."""
        self._replace(self.raw, key, raw)

    def add_other(self, raw: Raw) -> None:
        named = text_at(raw, "metadata", "name")
        self._replace(self._others, other_key(raw) if named else len(self._others), raw)

    def _replace(self, store: dict[Any, Raw], key: object, raw: Raw) -> None:
        if store.get(key, raw) != raw:
            self._conflict(raw)
        store[key] = raw

    def _conflict(self, raw: Raw) -> None:
        self._conflicts[describe(raw)] = None

    def objects(self, skipped: Iterable[Problem] = ()) -> Objects:
        by_field: dict[str, list[KubeObject]] = {}
        for (kind, _, _), typed in self.typed.items():
            by_field.setdefault(KINDS[kind].field, []).append(typed)
        fields: dict[str, Any] = {name: tuple(found) for name, found in by_field.items()}
        caveats: tuple[Caveat, ...] = ()
        if self._conflicts:
            message = f"Given more than once with different content, so the last is used: {some(self._conflicts)}."
            caveats = (Caveat("DuplicateObject", message),)
        return Objects(
            **fields, raw=self.raw, others=tuple(self._others.values()), skipped=tuple(skipped), caveats=caveats
        )


def some(names: Iterable[str]) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    rest = len(listed) - _MOST_NAMED
    return ", ".join(listed[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
