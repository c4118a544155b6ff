"""A cluster's policies in evaluation order, with what is amiss with each."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

import allocator
from dra_portal.jobs.models import State
from dra_portal.policies import active, impact
from dra_portal.policies.active import InForce
from dra_portal.policies.models import Impact, Policy
from dra_portal.snapshots import parts
from dra_portal.snapshots.models import Cluster, ContentsKey, Part

Row = dict[str, Any]
MOST_FROM_SNAPSHOT = 1000


def in_order(cluster: Cluster) -> list[Row]:
    """Those in force; then the teams' that reach no namespace, and those that are only in the latest snapshot."""
    saved = active.in_force(cluster)
    revisions = {each["name"]: each for each in saved.revisions}
    matches = _matches(saved, impact.newest_audit(cluster, job__state=State.SUCCEEDED))
    rows = []
    for place, row in enumerate(allocator.review_policies(saved.policies, settings=cluster.settings), 1):
        own = revisions[row["name"]]
        rows.append(row | _known(own["id"], own["revision"], place, matches.get(row["name"])))
    idle = cluster.policies.filter(deleted=False).exclude(pk__in=[each["id"] for each in saved.revisions])
    rows += [] if cluster.tenant else [_idle_row(policy, cluster) for policy in idle.select_related("team")]
    names = {row["name"] for row in rows}
    for found in in_latest_snapshot(cluster):
        if found["name"] not in names:
            (row,) = allocator.review_policies([found["policy"]], settings=cluster.settings)
            rows.append(row | _known(None, None, None, None) | {"fromSnapshot": True, "noNamespaces": False})
    return allocator.without_pseudonyms(rows) if cluster.tenant else rows


def _known(pk: int | None, revision: int | None, place: int | None, matches: int | None) -> Row:
    return {"id": pk, "revision": revision, "place": place, "matches": matches, "noNamespaces": place is None}


def _idle_row(policy: Policy, cluster: Cluster) -> Row:
    (row,) = allocator.review_policies([policy.document], settings=cluster.settings)
    team = policy.team.name if policy.team else None
    return row | {"team": team} | _known(policy.pk, policy.revision, None, None)


def in_latest_snapshot(cluster: Cluster) -> list[Row]:
    """The policies among the dump's objects that load, as `read_policies` gives them. They count for nothing."""
    snapshot = impact.snapshots_of(cluster).first()
    return _in_snapshot(snapshot.contents_key) if snapshot else []


@lru_cache(256)
def _in_snapshot(key: ContentsKey) -> list[Row]:
    text, found = parts.read(key[0], Part.OBJECTS), []
    items = msgspec.json.decode(text)["items"] if b'"SchedulingPolicy"' in text else ()
    for raw in [each for each in items if each.get("kind") == "SchedulingPolicy"][:MOST_FROM_SNAPSHOT]:
        with suppress(allocator.InputError):
            found += allocator.read_policies([raw])
    return list({each["name"]: each for each in found}.values())


def snapshot_yaml(cluster: Cluster) -> str:
    """Those of them that no saved policy has the name of, to import."""
    saved = set(cluster.policies.filter(deleted=False).values_list("name", flat=True))
    return "---\n".join(each["yaml"] for each in in_latest_snapshot(cluster) if each["name"] not in saved)


def _matches(saved: InForce, audit: Impact | None) -> dict[str, int]:
    """How many pods each policy matched, for those that are still as the audit saw them. 0 only where that is sure."""
    if audit is None:
        return {}
    audited = {each["metadata"]["name"]: each for each in audit.inputs["policies"]}
    same = (name for each in saved.policies if audited.get(name := each["metadata"]["name"]) == each)
    sure, unsure = audit.summary["matches"], audit.summary["mayMatch"]
    return {name: sure[name] for name in same if sure[name] or not unsure[name]}
