"""Jobs that run policies against every pod of a snapshot: previews of a change, and audits of the saved set."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from dra_portal.accounts.models import User
from dra_portal.common.errors import Refused, problem
from dra_portal.jobs import services as jobs
from dra_portal.jobs.models import UNFINISHED, State
from dra_portal.policies import access, active, drafts
from dra_portal.policies.active import Document, InForce
from dra_portal.policies.drafts import Draft
from dra_portal.policies.models import MAX_NOTE, Impact, Policy, Question
from dra_portal.snapshots import tenants
from dra_portal.snapshots.models import Cluster, Snapshot
from dra_portal.teams.models import Team

SETTINGS = ("noMatchAction", "onUnknown")
IMPACT = "policy-impact"


def snapshots_of(cluster: Cluster) -> QuerySet[Snapshot]:
    """Newest first. For a tenant, the copies that have been made for them."""
    found = Snapshot.with_copies.filter(cluster=cluster, tenant=cluster.tenant, job__state=State.SUCCEEDED)
    return found.select_related("job").defer("summary")


def chosen_snapshot(cluster: Cluster, pk: int | None) -> Snapshot:
    """The one with this id, or else the newest."""
    if cluster.tenant and (latest := cluster.snapshots.filter(job__state=State.SUCCEEDED).first()):
        tenants.copy_for(latest, cluster.tenant, wait=True)
    found = (snapshots_of(cluster) if pk is None else snapshots_of(cluster).filter(pk=pk)).first()
    if found is None:
        which = "no imported snapshot" if pk is None else f"no imported snapshot {pk}"
        raise Refused(problem(f"{cluster.name} has {which}, so there are no pods to try policies on.", "snapshot"))
    return found


def without(saved: InForce, policy: Policy | None) -> list[Document]:
    pairs = zip(saved.policies, saved.revisions, strict=True)
    return [document for document, revision in pairs if policy is None or revision["id"] != policy.pk]


def with_draft(
    cluster: Cluster, saved: InForce, draft: Draft, team: Team | None, policy: Policy | None
) -> list[Document]:
    """What would be in force if the draft were saved."""
    narrowed = active.as_evaluated(draft.document, team.name if team else None, active.namespaces_by_team(cluster))
    return without(saved, policy) + ([] if narrowed is None else [narrowed])


def preview(
    user: User,
    snapshot: Snapshot,
    text: str,
    *,
    team: Team | None,
    policy: Policy | None = None,
    base: int | None = None,
    note: str = "",
) -> Impact:
    """What saving the text would change. It takes the rights that saving takes."""
    cluster = tenants.cluster_of(snapshot)
    draft = drafts.checked(user, cluster, text, team, policy)
    saved = active.in_force(cluster)
    impact = Impact(
        question=Question.DRAFT,
        policy=policy,
        base=base or (policy.revision if policy else None),
        name=draft.name,
        team_name=team.name if team else "",
        text=draft.text,
        note=note[:MAX_NOTE],
    )
    return _submit(user, snapshot, impact, saved, with_draft(cluster, saved, draft, team, policy))


def preview_deletion(user: User, snapshot: Snapshot, policy: Policy) -> Impact:
    access.require_owner(user, policy.owner)
    saved = active.in_force(tenants.cluster_of(snapshot))
    team_name = policy.owner.name if policy.owner else ""
    impact = Impact(
        question=Question.DELETION, policy=policy, base=policy.revision, name=policy.name, team_name=team_name
    )
    return _submit(user, snapshot, impact, saved, without(saved, policy))


def preview_set(user: User, snapshot: Snapshot, changed: list[Document]) -> Impact:
    return _submit(
        user, snapshot, Impact(question=Question.SET), active.in_force(tenants.cluster_of(snapshot)), changed
    )


def start_audit(user: User, snapshot: Snapshot) -> Impact:
    user.require_editor()
    return _submit(user, snapshot, Impact(question=Question.AUDIT), active.in_force(tenants.cluster_of(snapshot)), None)


def audit_newest(cluster: Cluster) -> None:
    """After a change to the saved set. Of several quick changes, only the last is audited to the end."""
    if snapshot := cluster.snapshots.filter(job__state=State.SUCCEEDED).defer("summary").first():
        _cancel(snapshot.impacts.filter(question=Question.AUDIT, job__created_by=None))
        audit(snapshot)


def _settings(cluster: Cluster) -> dict[str, str]:
    return {name: value for name, value in cluster.settings.items() if name in SETTINGS}


def cancel_for_deleted(instance: Snapshot, **_: object) -> None:
    """Receives `pre_delete`, which is also sent for the snapshots of a cluster that is deleted."""
    _cancel(instance.impacts.all())


def _cancel(impacts: QuerySet[Impact]) -> None:
    for job_id in list(impacts.filter(job__state__in=UNFINISHED).values_list("job", flat=True)):
        jobs.end(job_id, State.CANCELLED)


def audit(snapshot: Snapshot) -> None:
    """Starts one of the saved policies, if there are any."""
    saved = active.in_force(tenants.cluster_of(snapshot))
    if saved.policies:
        _submit(None, snapshot, Impact(question=Question.AUDIT), saved, None)


@transaction.atomic
def _submit(
    user: User | None, snapshot: Snapshot, impact: Impact, saved: InForce, changed: list[Document] | None
) -> Impact:
    """The policies are stored with the job, so that its result stays true of them."""
    impact.inputs = {
        "policies": saved.policies if changed is None else changed,
        "before": None if changed is None else saved.policies,
        "settings": _settings(snapshot.cluster),
        "revisions": saved.revisions,
    }
    impact.snapshot, impact.job = snapshot, jobs.submit(IMPACT, user)
    impact.save()
    return impact


def newest_audit(cluster: Cluster, **only: Any) -> Impact | None:
    audits = Impact.objects.filter(
        snapshot__cluster=cluster, snapshot__tenant=cluster.tenant, question=Question.AUDIT, **only
    )
    latest_first = audits.order_by("-snapshot__observed_at", "-snapshot_id", "-id")
    return latest_first.exclude(job__state=State.CANCELLED).select_related("job").first()


def is_outdated(impact: Impact) -> bool:
    """Whether the saved policies, the teams' namespaces or the settings have changed since it was asked."""
    cluster = tenants.cluster_of(impact.snapshot)
    then = impact.inputs["policies" if impact.is_audit else "before"]
    return (then, impact.inputs["settings"]) != (active.in_force(cluster).policies, _settings(cluster))
