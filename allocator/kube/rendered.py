"""Manifests as one text, with the file that each line came from. In Helm's output that is the template."""

import re
from bisect import bisect_right
from dataclasses import replace

from allocator.kube.kinds import is_namespaced, kind_of
from allocator.kube.manifests import without_kustomizations
from allocator.kube.paths import text_at
from allocator.kube.problems import InputError, Problem
from allocator.kube.reading.entries import Entry, UnlocatedProblem, entries_of, locate, read_entries
from allocator.kube.reading.json_text import looks_like_json
from allocator.kube.reading.sources import File, Source
from allocator.kube.reading.text import decode_text

_HELM_SOURCE = re.compile(r"# Source: (.*\S)")


class ManifestText:
    """The files of a source, joined so that they can be sent to a portal. Raises InputError if one is not text."""

    def __init__(self, source: Source) -> None:
        lines: list[str] = []
        self._starts: list[int] = []
        self._files: list[str] = []
        files = []
        for file in without_kustomizations(source):
            if isinstance(file, Problem):
                raise InputError(file)
            if not isinstance(file, File):
                raise InputError("expected files of manifests, not objects")
            if any(entries_of([file])):  # one of a folder may be no manifest
                files.append(file)
        for file in files:
            lines += ["---"] if files[1:] else []
            self._add(file, lines)
        self.text = "\n".join(lines) + "\n"
        objects = [each for each in read_entries(self.text.encode()) if isinstance(each, Entry)]
        self.namespaces = {
            text_at(raw, "metadata", "namespace") for raw, _ in objects if text_at(raw, "kind") and is_namespaced(raw)
        }
        """Those that the objects name, with an empty one if some name none."""
        found = locate(UnlocatedProblem("", (), "", each.place) for each in objects)
        self._lines = {
            (kind_of(raw), text_at(raw, "metadata", "namespace"), text_at(raw, "metadata", "name")): problem.line
            for (raw, _), problem in zip(objects, found, strict=True)
            if text_at(raw, "kind")
        }

    def _add(self, file: File, lines: list[str]) -> None:
        self._starts.append(len(lines))
        self._files.append(file.name)
        try:
            text = decode_text(file.data)
        except InputError as error:
            raise InputError(replace(each, file=file.name) for each in error.problems) from None
        # The whole is YAML, which takes JSON too, but not with tabs to indent it.
        for line in (text.replace("\t", " ") if looks_like_json(text.encode()) else text).split("\n"):
            lines.append(line)
            if template := _HELM_SOURCE.match(line):
                self._starts.append(len(lines))
                self._files.append(template[1])

    def place(self, line: int | None) -> tuple[str, int | None]:
        """The file and its line, for a line of `text`. In Helm's output, lines count from the `# Source:` line."""
        if line is None or not self._files:
            return self._files[0] if len(self._files) == 1 else "", None
        index = bisect_right(self._starts, max(line - 1, self._starts[0])) - 1
        return self._files[index], max(line - self._starts[index], 1)

    def place_of(self, kind: str, namespace: str, name: str) -> tuple[str, int | None]:
        return self.place(self._lines.get((kind, namespace, name)) or self._lines.get((kind, "", name)))
