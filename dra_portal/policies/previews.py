"""What the editor asks as one types. It is answered in the web process, under a short deadline."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import allocator
from dra_portal.accounts.models import User
from dra_portal.common.errors import Refused, engine_refusals, problem
from dra_portal.policies import active, drafts, impact, yaml_edit
from dra_portal.policies.models import Policy
from dra_portal.snapshots import cache
from dra_portal.snapshots.models import Cluster, Snapshot
from dra_portal.teams.models import Team

TRY_SECONDS = 2.0


def check(user: User, cluster: Cluster, text: str, team: Team | None, policy: Policy | None) -> dict[str, Any]:
    """The errors that saving would give, or else the draft as it would be evaluated, with its lints."""
    try:
        draft = drafts.checked(user, cluster, text, team, policy)
    except Refused as refusal:
        return {"errors": refusal.errors, "lints": [], "summary": None, "shadowedBy": None}
    changed = impact.with_draft(cluster, active.in_force(cluster), draft, team, policy)
    rows = allocator.review_policies(changed, settings=cluster.settings)
    row = next((each for each in rows if each["name"] == draft.name), {})
    # Narrowing adds a rule, which hides some lints and brings others.
    lints = {(each["code"], each["path"]): each for each in draft.lints + row.get("lints", [])}.values()
    return {
        "errors": [],
        "lints": [each | {"line": yaml_edit.line_of(text, each["path"].split("."))} for each in lints],
        "summary": row.get("summary", f"Its team owns no namespace in {cluster.name}, so it has no effect."),
        "shadowedBy": row.get("shadowedBy"),
    }


def try_pod(
    user: User,
    cluster: Cluster,
    workload: str,
    *,
    text: str | None = None,
    team: Team | None = None,
    policy: Policy | None = None,
    snapshot_id: int | None = None,
    requester: Any = None,
) -> dict[str, Any]:
    """Against the saved set, with the draft `text` in it if there is one. With no snapshot, the cluster is empty."""
    user.require_editor()
    if not 0 < len(workload.strip()) <= drafts.MAX_CHARACTERS:
        raise Refused(problem(f"Give a pod or a controller, in at most {drafts.MAX_CHARACTERS:,} characters.", "pod"))
    saved = active.in_force(cluster)
    policies = saved.policies
    if text is not None:
        policies = impact.with_draft(cluster, saved, drafts.checked(user, cluster, text, team, policy), team, policy)
    snapshot = impact.chosen_snapshot(cluster, snapshot_id) if snapshot_id else impact.snapshots_of(cluster).first()
    manifests = allocator.blank_secrets(workload).encode(errors="replace")
    with _loaded(snapshot) as loaded, engine_refusals():
        control = allocator.Control(seconds=TRY_SECONDS)
        result = allocator.try_pod(
            loaded, policies, manifests, settings=cluster.settings, requester=requester, control=control
        )
    return {"snapshot": snapshot.pk if snapshot else None, **result}


@contextmanager
def _loaded(snapshot: Snapshot | None) -> Iterator[allocator.Cluster]:
    if snapshot is None:
        yield allocator.load_cluster([])
        return
    with cache.engine(snapshot) as cluster:
        yield cluster
