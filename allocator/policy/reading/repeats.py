"""Keys that a YAML mapping has twice. Reading keeps the last, which would drop a rule without a word."""

from __future__ import annotations

from contextlib import suppress
from functools import cache

import yaml

from allocator.kube.paths import Path
from allocator.kube.reading.entries import Place
from allocator.kube.reading.text import Unreadable
from allocator.kube.reading.yaml_text import YamlReader, walk
from allocator.policy.reading.fields import Fault


class Repeats:
    """The keys that a file writes twice. Each file is read once more, when it is first asked about."""

    def __init__(self) -> None:
        self._in_file = cache(_repeated)

    def faults(self, place: Place) -> list[Fault]:
        """Those of the object at this place."""
        depth = len(place.path)
        paths = self._in_file(place.reader) if isinstance(place.reader, YamlReader) else ()
        return [
            (path[depth:], f"`{str(path[-1])[:80]}` is written twice, and the first would be lost; merge the two")
            for path in paths
            if path[:depth] == place.path and len(path) > depth
        ]


def _repeated(reader: YamlReader) -> list[Path]:
    seen: set[Path] = set()
    twice: dict[Path, None] = {}
    with suppress(yaml.YAMLError, Unreadable):  # The first reading reports the file's own fault.
        for path, _, _ in walk(reader.data, lambda _: True, reader.unseparated):
            if path in seen and "<<" not in path:
                twice[path] = None
            seen.add(path)
    return [path for path in twice if path[:-1] not in twice]
