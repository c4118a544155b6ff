"""Saving, deleting and rolling back. Each writes one revision, and a cluster's writers take turns."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.shortcuts import get_object_or_404

import allocator
from dra_portal.accounts import audit
from dra_portal.accounts.models import User
from dra_portal.common.errors import Conflict, Refused, engine_refusals, problem
from dra_portal.policies import access, drafts, impact
from dra_portal.policies.drafts import Draft
from dra_portal.policies.models import MAX_NOTE, Change, Policy, Stale
from dra_portal.snapshots import access as snapshot_access
from dra_portal.snapshots import configuration
from dra_portal.snapshots.models import Cluster
from dra_portal.teams.models import Team

_ACTIONS = {
    Change.CREATED: "policy.saved",
    Change.CHANGED: "policy.saved",
    Change.ROLLED_BACK: "policy.rolled_back",
    Change.DELETED: "policy.deleted",
    Change.RESTORED: "policy.restored",
}


@contextmanager
def writing(user: User, cluster: Cluster) -> Iterator[None]:
    """A transaction that has the cluster's policies to itself. On SQLite, every transaction has."""
    if not snapshot_access.reachable_clusters(user).contains(cluster):
        raise PermissionDenied("You have no access to this cluster.")
    with transaction.atomic():
        get_object_or_404(Cluster.objects.select_for_update(no_key=True).only("pk"), pk=cluster.pk)
        yield


def save_policy(
    user: User,
    cluster: Cluster,
    text: str | Mapping[str, Any],
    *,
    team: Team | None = None,
    policy: Policy | None = None,
    base: int | None = None,
    note: str = "",
) -> Policy:
    """Saves YAML text or an object as `team`'s, or as cluster-wide. It replaces `policy`, or else is a new one.

    Raises `Refused` for bad text, and `Stale` if `base` is given and is no longer the policy's revision.
    """
    text = text if isinstance(text, str) else drafts.as_text(dict(text))
    with writing(user, cluster):
        policy = policy and _latest(user, policy, base, text)
        draft = drafts.checked(user, cluster, text, team, policy)
        if policy and not policy.deleted and (policy.text, policy.team) == (draft.text, team):
            return policy
        policy = store(user, policy or Policy(cluster=cluster), draft, team, note)
        impact.audit_newest(cluster)
    return policy


def roll_back(user: User, policy: Policy, number: int | None = None, base: int | None = None) -> Policy:
    """Saves the text and the owner of an earlier revision as a new one. With no number, undoes the last change."""
    with writing(user, policy.cluster):
        policy = _latest(user, policy, None, None)
        number = policy.revision - 1 if number is None else number
        earlier = policy.revisions.filter(number=number).select_related("team").first()
        if earlier is None:
            raise Refused(problem(f"{policy.name} has no revision {number} to go back to.", "revision"))
        _require_base(policy, base, earlier.text)
        if earlier.is_deletion and not policy.deleted:
            raise Refused(problem(f"Revision {number} is a deletion. Choose another, or delete it.", "revision"))
        if earlier.team_name and earlier.team is None:
            raise Conflict(f"Revision {number} was team {earlier.team_name}'s, which is gone. Edit it instead.")
        draft = drafts.read(earlier.text, policy.cluster)
        drafts.check(user, policy.cluster, draft, earlier.team, policy)
        store(user, policy, draft, earlier.team, f"Back to revision {number}", Change.ROLLED_BACK)
        impact.audit_newest(policy.cluster)
    return policy


def delete_policy(user: User, policy: Policy, base: int | None = None) -> None:
    """The history stays, so links to its revisions hold and it can be restored."""
    with writing(user, policy.cluster):
        policy = _latest(user, policy, base, None)
        if not policy.deleted:
            remove(user, policy)
            impact.audit_newest(policy.cluster)


def change_defaults(user: User, cluster: Cluster, values: Mapping[str, Any]) -> None:
    """`noMatchAction` and `onUnknown`."""
    with writing(user, cluster), engine_refusals():
        change_settings(user, cluster, values)


def _latest(user: User, policy: Policy, base: int | None, text: str | None) -> Policy:
    """Read again under the lock: it may have changed, or changed hands."""
    policy = get_object_or_404(access.policies(user), pk=policy.pk)
    access.require_owner(user, policy.owner)
    _require_base(policy, base, text)
    return policy


def _require_base(policy: Policy, base: int | None, text: str | None) -> None:
    if base is not None and base != policy.revision:
        raise Stale(policy, base, text)


def store(
    user: User, policy: Policy, draft: Draft, team: Team | None, note: str, change: Change = Change.CHANGED
) -> Policy:
    """Call it while `writing`, with a draft that has been checked."""
    change = Change.CREATED if policy.pk is None else Change.RESTORED if policy.deleted else change
    before = _audited(policy) if change in (Change.CHANGED, Change.ROLLED_BACK) else {}
    policy.name, policy.text, policy.document = draft.name, draft.text, draft.document
    policy.deleted, policy.team, policy.former_team = False, team, None
    _revise(user, policy, change, note, audit.changes(before, _audited(policy)))
    return policy


def remove(user: User, policy: Policy, note: str = "") -> None:
    """Call it while `writing`."""
    policy.deleted, policy.team, policy.former_team = True, None, policy.team
    _revise(user, policy, Change.DELETED, note)


def _audited(policy: Policy) -> dict[str, str]:
    """What the audit log says of a policy. The rest is in its revisions."""
    enforcement = policy.document.get("spec", {}).get("enforcement", "enforce")
    return {"name": policy.name, "team": policy.team.name if policy.team else "none", "enforcement": enforcement}


def _revise(user: User, policy: Policy, change: Change, note: str, differences: str = "") -> None:
    policy.revision += 1
    policy.updated_by = user.username
    policy.save()
    team = policy.owner
    policy.revisions.create(
        number=policy.revision,
        change=change,
        name=policy.name,
        team=team,
        team_name=team.name if team else "",
        text=policy.text,
        note=note[:MAX_NOTE],
        author=user.username,
    )
    detail = "; ".join(filter(None, [f"Revision {policy.revision}", differences, note[:MAX_NOTE]]))
    audit.record(user, _ACTIONS[change], policy.name, policy.cluster.name, detail)


@transaction.atomic
def change_settings(user: User, cluster: Cluster, values: Mapping[str, Any]) -> None:
    """Sets these and keeps the others; None puts one back to its default. Bad ones raise `allocator.InputError`."""
    user.require_admin()
    current = Cluster.objects.select_for_update().get(pk=cluster.pk).settings
    merged = configuration.merged_settings(current, values)
    allocator.check_settings(merged)
    cluster.settings = merged
    cluster.save(update_fields=["settings"])
    if differing := [name for name in values if current.get(name) != merged.get(name)]:
        audit.record(user, "settings.changed", ", ".join(differing), cluster.name)
    if any(name in impact.SETTINGS for name in differing):
        impact.audit_newest(cluster)
