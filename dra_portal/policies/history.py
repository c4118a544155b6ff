"""The difference between two texts of a policy."""

import difflib
from dataclasses import dataclass

from dra_portal.policies.models import Revision, Stale

_KINDS = {"+": "added", "-": "removed", "@": "gap", " ": "same"}


@dataclass(frozen=True)
class Diff:
    old: str
    new: str
    old_label: str
    new_label: str

    def _lines(self, context: int) -> list[str]:
        old, new = self.old.splitlines(), self.new.splitlines()
        return list(difflib.unified_diff(old, new, self.old_label, self.new_label, n=context, lineterm=""))

    def unified(self) -> str:
        return "".join(f"{line}\n" for line in self._lines(3))

    def rows(self) -> list[tuple[str, str]]:
        """The kind and the text of each line, for a page. Most policies are short enough to show whole."""
        return [(_KINDS[line[0]], "…" if line[0] == "@" else line) for line in self._lines(12)[3:]]


def text_of(revision: Revision | None) -> str:
    return "" if revision is None or revision.is_deletion else revision.text


def between(old: Revision | None, new: Revision) -> Diff:
    return Diff(text_of(old), text_of(new), f"revision {old.number}" if old else "nothing", f"revision {new.number}")


def previous(revision: Revision) -> Revision | None:
    return Revision.objects.filter(policy=revision.policy_id, number=revision.number - 1).first()


def of_conflict(stale: Stale) -> tuple[Diff, Diff]:
    """What the others changed since the base, and what going ahead would change in their version."""
    latest = stale.policy.revisions.get(number=stale.policy.revision)
    theirs = between(stale.policy.revisions.filter(number=stale.base).first(), latest)
    return theirs, Diff(theirs.new, stale.text or "", theirs.new_label, "yours")
