"""A cluster's policies in evaluation order, with what is amiss with each."""

from datetime import datetime
from functools import lru_cache
from typing import Any

import allocator
from dra_portal.jobs.models import State
from dra_portal.policies import active, impact
from dra_portal.policies.active import Document, InForce
from dra_portal.policies.models import Impact, Policy
from dra_portal.snapshots import cache
from dra_portal.snapshots.models import Cluster

Row = dict[str, Any]


def in_order(cluster: Cluster) -> list[Row]:
    """Those in force and the newest snapshot's own, then the teams' policies that reach no namespace."""
    saved = active.in_force(cluster)
    revisions = {each["name"]: each for each in saved.revisions}
    matches = _matches(saved, impact.newest_audit(cluster, job__state=State.SUCCEEDED))
    rows = []
    for place, row in enumerate(_review(cluster, saved.policies), 1):
        own = {} if row["fromSnapshot"] else revisions[row["name"]]
        count = matches.get(row["name"]) if own else None
        rows.append(row | _known(own.get("id"), own.get("revision"), place, count))
    idle = cluster.policies.filter(deleted=False).exclude(pk__in=[each["id"] for each in saved.revisions])
    return rows + [_idle_row(policy, cluster) for policy in idle.select_related("team")]


def _known(pk: int | None, revision: int | None, place: int | None, matches: int | None) -> Row:
    return {"id": pk, "revision": revision, "place": place, "matches": matches, "noNamespaces": place is None}


def _idle_row(policy: Policy, cluster: Cluster) -> Row:
    (row,) = allocator.review_policies([policy.document], settings=cluster.settings)
    team = policy.team.name if policy.team else None
    return row | {"team": team} | _known(policy.pk, policy.revision, None, None)


def _review(cluster: Cluster, policies: list[Document]) -> list[Row]:
    snapshot = impact.snapshots_of(cluster).first()
    if snapshot is None or not _holds_policies(snapshot.pk, snapshot.created_at):
        return allocator.review_policies(policies, settings=cluster.settings)
    with cache.engine(snapshot) as loaded:
        return allocator.review_policies(policies, cluster=loaded, settings=cluster.settings)


@lru_cache(256)
def _holds_policies(snapshot_id: int, created_at: datetime) -> bool:
    """Few snapshots do, and this is far quicker than loading one. The time tells apart those that share an id."""
    return b'"SchedulingPolicy"' in impact.stored_objects(snapshot_id)


def _matches(saved: InForce, audit: Impact | None) -> dict[str, int]:
    """How many pods each policy matched, for those that are still as the audit saw them. 0 only where that is sure."""
    if audit is None:
        return {}
    audited = {each["metadata"]["name"]: each for each in audit.inputs["policies"]}
    same = (name for each in saved.policies if audited.get(name := each["metadata"]["name"]) == each)
    sure, unsure = audit.summary["matches"], audit.summary["mayMatch"]
    return {name: sure[name] for name in same if sure[name] or not unsure[name]}
