"""A policy's text before it is saved: reading it, and the rules about who may save it."""

from dataclasses import dataclass
from typing import Any

import allocator
from dra_portal.accounts.models import User
from dra_portal.common.errors import Problem, Refused, engine_refusals, problem
from dra_portal.policies import access, annotations, yaml_edit
from dra_portal.policies.active import Document
from dra_portal.policies.models import Policy
from dra_portal.snapshots.models import Cluster
from dra_portal.teams.models import Team

MAX_CHARACTERS = 100_000
_TOO_LONG = f"A policy is at most {MAX_CHARACTERS:,} characters long."


@dataclass(frozen=True)
class Draft:
    """One policy that loads."""

    name: str
    text: str
    document: Document
    """Canonical, and without what an export added."""
    named_team: str | None
    lints: list[dict[str, Any]]
    line: int | None = None
    file: str = ""
    imported: bool = False
    """Then `line` is where it starts in `file`, and the lines of `text` mean nothing to the user."""

    @classmethod
    def of(cls, entry: dict[str, Any], text: str, file: str = "", imported: bool = False) -> "Draft":
        """`entry` is one of `allocator.read_policies`."""
        document, team = annotations.unmarked(entry["policy"]), annotations.team_of(entry["policy"])
        if annotations.narrowed_to(entry["policy"]) is not None:
            text = as_text(document)
        return cls(entry["name"], text, document, team, entry["lints"], entry["line"], file, imported)

    def problem(self, message: str, *path: str) -> Problem:
        line = self.line if self.imported else yaml_edit.line_of(self.text, path) or self.line
        return problem(message, ".".join(path), line, self.name and f"SchedulingPolicy {self.name}", self.file)


def as_text(document: Document) -> str:
    """One policy in canonical form."""
    with engine_refusals():
        entries = allocator.read_policies([document])
    return str(_only(entries)["yaml"])


def read(text: str, cluster: Cluster) -> Draft:
    if len(text) > MAX_CHARACTERS:
        raise Refused(problem(_TOO_LONG))
    if not text.strip():
        raise Refused(problem("The text is empty. Write one SchedulingPolicy."))
    with engine_refusals():
        entries = allocator.read_policies(text.encode(errors="replace"), settings=cluster.settings)
    return Draft.of(_only(entries), text)


def _only(entries: list[dict[str, Any]]) -> dict[str, Any]:
    if not entries:
        raise Refused(problem("The text holds no SchedulingPolicy."))
    if entries[1:]:
        message = f"The text holds {len(entries)} policies. Save one at a time, or import them together."
        raise Refused(problem(message, line=entries[1]["line"]))
    return entries[0]


def checked(user: User, cluster: Cluster, text: str, team: Team | None, policy: Policy | None) -> Draft:
    """Someone who may not touch the policy learns that first, whatever the text."""
    _require_rights(user, team, policy)
    draft = read(text, cluster)
    check(user, cluster, draft, team, policy)
    if draft.named_team and draft.named_team != (team and team.name):
        message = f"The text names the team {draft.named_team}, but the policy is to be {_whose(team)}."
        raise Refused(draft.problem(message, "metadata", "annotations", annotations.TEAM))
    return draft


def check(user: User, cluster: Cluster, draft: Draft, team: Team | None, policy: Policy | None) -> None:
    """The rules for putting `draft`, as `team`'s, in the place of `policy`. Previews go by them as saves do."""
    _require_rights(user, team, policy)
    if len(draft.text) > MAX_CHARACTERS:
        raise Refused(draft.problem(_TOO_LONG, "spec"))
    if team and (priority := draft.document["spec"]["priority"]) != "default":
        message = f"A team's policy has the priority `default`. `{priority}` is for the admins' cluster-wide policies."
        raise Refused(draft.problem(message, "spec", "priority"), forbidden=not user.is_admin)
    others = cluster.policies.filter(deleted=False, name=draft.name).exclude(pk=policy.pk if policy else 0)
    if other := others.select_related("team").first():
        whose = "" if cluster.pk in user.tenancies else f", which is {_whose(other.team)}"
        message = f"{cluster.name} has a policy named {draft.name} already{whose}."
        raise Refused(draft.problem(f"{message} Choose another name.", "metadata", "name"))


def _require_rights(user: User, team: Team | None, policy: Policy | None) -> None:
    if policy:
        access.require_owner(user, policy.owner)
    access.require_owner(user, team)


def _whose(team: Team | None) -> str:
    return f"team {team.name}'s" if team else "cluster-wide"


def team_named(name: str, path: str = "team") -> Team:
    team = Team.objects.filter(name=name).first() if name.isprintable() else None
    if team is None:
        raise Refused(problem(f"There is no team {name}.", path))
    return team


def sole_team(user: User) -> Team | None:
    """The owner of a new policy for which none is given: the editor's only team, or for an admin the cluster."""
    access.require_writer(user)
    if user.is_admin:
        return None
    teams = list(access.teams(user))
    if teams[1:]:
        raise Refused(problem(f"Say which of your teams it is for: {', '.join(each.name for each in teams)}.", "team"))
    return teams[0]
