"""Sets of policies: loading one, narrowing a team's policy, and adding those of a snapshot."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from allocator.kube import Caveat, InputError, Objects, Problem, Source
from allocator.kube.kinds import describe
from allocator.kube.paths import Raw, render, text_at
from allocator.kube.reading.entries import Entry, UnlocatedProblem, locate, read_entries
from allocator.kube.validation.field_path import quote
from allocator.kube.validation.names import dns_label
from allocator.policy.model import KIND, NAME_LABEL, TEAM_ANNOTATION, Policy
from allocator.policy.reading.resource import TEAM_PRIORITY, Repeats, canonical
from allocator.policy.reading.typed import policy_of

_UNSEPARATED = "a line with `---` is missing above this object, so kubectl would lose the one before"


@dataclass(frozen=True, eq=False)
class PolicySet:
    """Policies in evaluation order. Immutable, and safe to share between threads."""

    policies: tuple[Policy, ...] = ()
    caveats: tuple[Caveat, ...] = ()

    @classmethod
    def of(cls, policies: Iterable[Policy], caveats: Iterable[Caveat] = ()) -> PolicySet:
        return cls(tuple(sorted(policies, key=lambda policy: policy.rank)), tuple(dict.fromkeys(caveats)))

    def __iter__(self) -> Iterator[Policy]:
        return iter(self.policies)

    def __len__(self) -> int:
        return len(self.policies)


Policies: TypeAlias = "PolicySet | Source | None"
_NONE = PolicySet()


class Loaded(NamedTuple):
    """A policy, with the object as it was written and its place."""

    policy: Policy
    entry: Entry


def load(source: Source) -> list[Loaded]:
    """The policies of a source in input order. Raises InputError with all that is wrong with any of them."""
    findings: list[UnlocatedProblem | Problem] = []
    loaded, names, repeats = [], set(), Repeats()
    for entry in list(read_entries(source)):
        if isinstance(entry, Problem):
            findings.append(entry)
            continue
        document, faults = canonical(entry.value)
        name = text_at(document, "metadata", "name")
        faults += repeats.faults(entry.place) if document else []
        if entry.place.unseparated:
            faults.append(((), _UNSEPARATED))
        if name and name in names:
            faults.append((("metadata", "name"), f"another policy is named {quote(name)} too; each must be unique"))
        names.add(name)
        label = f"{KIND} {name[:300]}".strip() if document else describe(entry.value)
        findings += [UnlocatedProblem(label, path, message, entry.place.inside(*path)) for path, message in faults]
        if not faults:
            loaded.append(Loaded(policy_of(document), entry))
    if findings:
        raise InputError(sorted(locate(findings), key=lambda problem: (problem.file, problem.line or 0)))
    return loaded


def compile_policies(source: Policies) -> PolicySet:
    """Load policies once, for any number of calls and threads. Raises InputError as `read_policies` does."""
    if isinstance(source, PolicySet):
        return source
    loaded = [] if source is None else load(source)
    return PolicySet.of(each.policy for each in loaded) if loaded else _NONE


def merge_policies(given: PolicySet, objects: Objects) -> PolicySet:
    """The policies in force: those given, and those among `objects` whose names are free. Merging twice does no harm.

    A team's policy does not displace an admin's of the same name, so then both are in the set.
    """
    admins, teams = ({policy.name for policy in given if bool(policy.team) is side} for side in (False, True))
    added, caveats = [], []
    for raw in objects.of_kind(KIND):
        name = text_at(raw, "metadata", "name")
        if name in admins or (name in teams and text_at(raw, "metadata", "annotations", TEAM_ANNOTATION)):
            continue
        document, faults = canonical(raw)
        if faults:
            why = ": ".join(filter(None, [render(faults[0][0]), faults[0][1]]))
            caveats.append(Caveat("PolicySkipped", f"{KIND} {name[:300]} of the snapshot is left out: {why}"))
        else:
            added.append(policy_of(document, from_snapshot=True))
    return PolicySet.of([*given, *added], [*given.caveats, *caveats]) if added or caveats else given


def narrow_policy(policy: Source, team: str, namespaces: Iterable[str]) -> dict[str, Any] | None:
    """One policy as a team's: its canonical object, limited to `namespaces` and annotated `dra-portal.io/team`.

    None if there are no namespaces. Raises InputError if it does not load or its priority is not `default`.
    """
    loaded = load(policy)
    if len(loaded) != 1:
        raise InputError(Problem("", "policy", None, f"expected one {KIND}, but found {len(loaded)}"))
    (found, entry), names = loaded[0], _checked(team, namespaces)
    if found.priority != "default":
        path = "spec", "priority"
        raise InputError(
            locate([UnlocatedProblem(f"{KIND} {found.name}", path, TEAM_PRIORITY, entry.place.inside(*path))])
        )
    if not names:
        return None
    document = found.document()
    document["metadata"].setdefault("annotations", {})[TEAM_ANNOTATION] = team
    selector = document["spec"].setdefault("rules", {}).setdefault("namespaceSelector", {})
    limit: Raw = {"key": NAME_LABEL, "operator": "In", "values": names}
    selector["matchExpressions"] = [each for each in selector.get("matchExpressions", ()) if each != limit] + [limit]
    return canonical(document)[0]


def _checked(team: object, namespaces: object) -> list[str]:
    if not isinstance(team, str) or not team:
        raise InputError(Problem("", "team", None, "must be the team's name"))
    if isinstance(namespaces, str | bytes) or not isinstance(namespaces, Iterable):
        raise InputError(Problem("", "namespaces", None, "must be a list of names"))
    names = list(namespaces)
    for index, name in enumerate(names):
        if fault := dns_label(name) if isinstance(name, str) else "is not text":
            raise InputError(Problem("", f"namespaces[{index}]", None, f"{quote(str(name))} {fault}"))
    return sorted(set(names))
