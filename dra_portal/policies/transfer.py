"""Import and export as YAML, for keeping policies in git."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction

import allocator
from dra_portal.accounts.models import User
from dra_portal.common.errors import Refused, engine_refusals, problem
from dra_portal.policies import access, active, annotations, drafts, impact, services
from dra_portal.policies.drafts import Draft
from dra_portal.policies.history import Diff
from dra_portal.policies.models import Impact, Policy, Revision
from dra_portal.snapshots.models import Cluster
from dra_portal.teams.models import Team

MAX_POLICIES = 1000
NOTE = "Imported"

REVISIONS_COMPARED = 50
_BREAKS_A_STREAM = re.compile(r"^(---|\.\.\.|%|\ufeff)", re.MULTILINE)
_BLOCK_SCALAR = re.compile(r": +[|>]")
_BLOCK_STYLE = re.compile(r"^kind: +\W?SchedulingPolicy\b", re.MULTILINE)


@dataclass(frozen=True)
class Outcome:
    change: str
    """`created`, `changed`, `unchanged` or `deleted`."""
    policy: Policy


@dataclass(frozen=True)
class Differences:
    """How the saved policies differ from some files. `diffs` and `drift` are by the policy's name."""

    outcomes: list[Outcome]
    diffs: dict[str, str]
    drift: dict[str, str]
    impact: Impact | None


def by_change(outcomes: list[Outcome]) -> dict[str, list[str]]:
    changes = ("created", "changed", "unchanged", "deleted")
    return {change: [each.policy.name for each in outcomes if each.change == change] for change in changes}


def export(user: User, cluster: Cluster, team: Team | None = None) -> str:
    """A cluster-wide policy as it was typed. A team's is narrowed, and annotated so that an import can undo it."""
    chosen = access.policies(user).filter(cluster=cluster, deleted=False)
    chosen = chosen.filter(team=team) if team else chosen
    owned = active.namespaces_by_team(cluster)
    return "---\n".join(_exported(each, owned) for each in sorted(chosen, key=lambda each: each.name))


def _exported(policy: Policy, owned: dict[str, list[str]]) -> str:
    if policy.team:
        return drafts.as_text(annotations.marked(policy.document, policy.team.name, owned.get(policy.team.name, [])))
    text = policy.text if policy.text.endswith("\n") else f"{policy.text}\n"
    lengthened = text != policy.text and _BLOCK_SCALAR.search(text)
    if lengthened or _BREAKS_A_STREAM.search(text) or annotations.TEAM in text:  # that would name a former owner
        return drafts.as_text(policy.document)
    return text


def import_policies(
    user: User,
    cluster: Cluster,
    files: Sequence[allocator.NamedBytes],
    *,
    team: Team | None = None,
    prune: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    source: str = "",
) -> list[Outcome]:
    """All or nothing. `team` owns the new policies that name none, and bounds what `prune` deletes.

    With a `source` the policies are marked as kept in git there, and one that has drifted needs `overwrite`.
    """
    access.require_writer(user)
    if team:
        access.require_owner(user, team)
    found = _read(files, cluster)
    with services.writing(user, cluster):
        saved = {each.name: each for each in access.policies(user).filter(cluster=cluster, deleted=False)}
        drifted = _drifted(cluster) if source and not overwrite else {}
        outcomes, refusals = [], []
        for draft in found:
            try:
                outcomes.append(_import_one(user, cluster, draft, saved.pop(draft.name, None), team, overwrite))
                if draft.name in drifted and outcomes[-1].change != "unchanged":
                    message = f"{_drift(drifted[draft.name])} Bring that into git, or choose `overwrite`."
                    raise Refused(draft.problem(message, "metadata", "name"))
            except Refused as refusal:
                refusals.append(refusal)
            except PermissionDenied as error:
                refusals.append(Refused(draft.problem(str(error), "metadata", "name"), forbidden=True))
        if refusals:
            errors = [error for each in refusals for error in each.errors]
            raise Refused(*errors, forbidden=any(each.forbidden for each in refusals))
        if prune:
            outcomes += _prune(user, list(saved.values()), team)
        for policy in (each.policy for each in outcomes if source and access.may_change(user, each.policy)):
            Policy.objects.filter(pk=policy.pk).update(source=source, applied_revision=policy.revision)
        if dry_run:
            transaction.set_rollback(True)
        elif any(each.change != "unchanged" for each in outcomes):
            impact.audit_newest(cluster)
    return outcomes


def differences(
    user: User, cluster: Cluster, files: Sequence[allocator.NamedBytes], team: Team | None, prune: bool
) -> Differences:
    """What an import with `overwrite` would do. It starts a job for the impact, and changes no policy."""
    with services.writing(user, cluster):
        saved, drifted = {each.name: each for each in cluster.policies.filter(deleted=False)}, _drifted(cluster)
        outcomes = import_policies(user, cluster, files, team=team, prune=prune, overwrite=True)
        changed = active.in_force(cluster).policies
        transaction.set_rollback(True)
    changes = {each.policy.name: each for each in outcomes if each.change != "unchanged"}
    diffs = {
        name: Diff(_compared(saved.get(name)), _compared(each.policy), f"portal/{name}", f"git/{name}").unified()
        for name, each in changes.items()
    }
    drift = {name: _drift(policy) for name, policy in drifted.items() if name in changes}
    for name in sorted(saved.keys() - {each.policy.name for each in outcomes}):
        if team in (None, saved[name].team) and access.may_change(user, saved[name]):
            drift[name] = f"{name} is in the portal and not in these files. `prune` would delete it."
    snapshot = impact.snapshots_of(cluster).first() if diffs else None
    return Differences(outcomes, diffs, drift, impact.preview_set(user, snapshot, changed) if snapshot else None)


def _compared(policy: Policy | None) -> str:
    """In canonical form, since a change of layout or comments is none."""
    if policy is None or policy.deleted:
        return ""
    return f"# Owner: {f'team {policy.team}' if policy.team else 'the cluster'}\n{drafts.as_text(policy.document)}"


def _drifted(cluster: Cluster) -> dict[str, Policy]:
    """Of several that have had a name, the one that has it now, or else the last."""
    by_name = {each.name: each for each in cluster.policies.order_by("-deleted", "updated_at")}
    return {name: each for name, each in by_name.items() if each.has_drifted}


def _drift(policy: Policy) -> str:
    done = "deleted" if policy.deleted else "changed"
    return f"{policy.updated_by} {done} {policy.name} in the portal after it was applied from {policy.source}."


def _import_one(
    user: User, cluster: Cluster, draft: Draft, policy: Policy | None, team: Team | None, overwrite: bool
) -> Outcome:
    """What is unchanged takes no rights, so a team can import the export of the whole cluster."""
    try:
        if draft.named_team:
            team = drafts.team_named(draft.named_team)
        elif policy:
            team = policy.team
        elif team is None:
            team = drafts.sole_team(user)
    except Refused as refusal:
        raise Refused(draft.problem(refusal.errors[0]["message"], "metadata", "annotations")) from None
    if policy and (policy.team, policy.document) == (team, draft.document):
        return Outcome("unchanged", policy)
    drafts.check(user, cluster, draft, team, policy)
    if policy and not overwrite and (edit := _edit_undone(policy, draft)):
        message = (
            f"this is an earlier revision, and would undo revision {edit.number} by {edit.author}; "
            "export again, or choose `overwrite`"
        )
        raise Refused(draft.problem(message, "metadata", "name"))
    stored = services.store(user, policy or Policy(cluster=cluster), draft, team, NOTE)
    return Outcome("changed" if policy else "created", stored)


def _edit_undone(policy: Policy, draft: Draft) -> Revision | None:
    """An edit that was made here since the policy was as the draft has it. Going back in git is no such edit."""
    edit = None
    for revision in policy.revisions.order_by("-number")[:REVISIONS_COMPARED]:
        if edit and drafts.read(revision.text, policy.cluster).document == draft.document:
            return edit
        if edit is None and revision.note == NOTE:
            return None
        edit = edit or revision
    return None


def _prune(user: User, absent: list[Policy], team: Team | None) -> Iterator[Outcome]:
    for policy in absent:
        if team in (None, policy.team) and access.may_change(user, policy):
            services.remove(user, policy, "Not in the import")
            yield Outcome("deleted", policy)


def _read(files: Sequence[allocator.NamedBytes], cluster: Cluster) -> list[Draft]:
    if sum(len(file.data) for file in files) > settings.MAX_MANIFEST_BYTES:
        raise Refused(problem(f"An import is at most {settings.MAX_MANIFEST_BYTES // 2**20} MiB."))
    files = [file for file in files if file.data.strip()]
    with engine_refusals():
        entries = allocator.read_policies(files, settings=cluster.settings) if files else []
    if not 0 < len(entries) <= MAX_POLICIES:
        raise Refused(problem(f"An import takes 1 to {MAX_POLICIES:,} SchedulingPolicies. This has {len(entries):,}."))
    typed = {entry["name"]: (entry["policy"], text, file.name) for file in files for entry, text in _documents(file)}
    found = []
    for entry in entries:
        document, text, file_name = typed.get(entry["name"], (None, "", files[0].name if not files[1:] else ""))
        text = text if document == entry["policy"] else entry["yaml"]
        found.append(Draft.of(entry, text, file_name, imported=True))
    return found


def _documents(file: allocator.NamedBytes) -> Iterator[tuple[dict[str, Any], str]]:
    """The policies that have a YAML document to themselves, each with its text."""
    try:
        whole = allocator.decode_text(file.data)
    except allocator.InputError:  # an archive
        return
    if "\0" not in whole:
        for text in allocator.split_documents(whole):
            with suppress(allocator.InputError):
                entries = allocator.read_policies(text.encode()) if _BLOCK_STYLE.search(text) else []
                if len(entries) == 1:
                    yield entries[0], text
