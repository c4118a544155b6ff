"""What a file that cannot be read seems to be. These are only looked for after a failure."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from allocator.kube.kinds import USED_KINDS
from allocator.kube.reading.archives import File

_PASTED = {
    rb"^[^\n#]{0,200}<<-? ?['\"]?[A-Z_]+['\"]?[^\n]{0,200}$": (
        "a shell here-document; keep only the lines between the command and its closing word"
    ),
    rb"^Name: {2,}\S+[ \t\r]*$": (
        "the output of `kubectl describe`, which is not YAML; use `kubectl get ... -o yaml` instead"
    ),
    rb"^NAME(?:SPACE)? {2,}[A-Z]+": "the table that `kubectl get` prints; add `-o yaml` to the command",
    rb"^(?:[^\s:][^\n]{0,80}?)?(?:[$%>]|\S#|\xe2\x9d\xaf) (?:sudo )?(?:kubectl|oc|k|helm|cat|microk8s|k3s) "
    rb"|^(?:kubectl|oc) [a-z]": "a shell prompt or command; remove that line",
    rb"^[ \t]*(?:\.{3,}|\xe2\x80\xa6|[\[(<] ?(?:\.{3}|\xe2\x80\xa6|snip|truncated|omitted) ?[\])>])[ \t\r]*$": (
        "a mark for lines that were left out; paste the whole object"
    ),
}
_MOST_SEARCHED = 2**20
_KIND = re.compile(rb"\bkind\W{1,8}([a-z]+?)(?:List)?\b", re.IGNORECASE)


def pasted_hint(text: bytes) -> str:
    """A phrase that names a line which looks like terminal output and not YAML; empty if there is none."""
    text = text[:_MOST_SEARCHED]
    for pattern, what in _PASTED.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count(b"\n", 0, found.start()) + 1
            return f"line {line} looks like {what}"
    return ""


def may_hold_used_kind(file: File, text: bytes) -> bool:
    """Whether the file's path or text names a kind that the engine reads. A file that is cut short may name none."""
    used = {kind.lower() for kind in USED_KINDS}
    path = PurePosixPath(file.name.lower())
    for word in re.findall("[a-z]+", f"{path.parent.name} {path.name}"):
        if not used.isdisjoint((word, word.removesuffix("s"), word.removesuffix("es"))):
            return True
    named = {kind.decode().lower() for kind in _KIND.findall(text)}
    if not named:
        return b"apiVersion" in text
    return not named.isdisjoint(used) or named == {"list"} or b"config.kueue.x-k8s.io" in text
