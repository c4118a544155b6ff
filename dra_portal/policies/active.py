"""The policies that apply to a cluster at this moment."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from django.db.models import Q
from msgspec import json

import allocator
from dra_portal.policies.models import Policy
from dra_portal.snapshots import tenants
from dra_portal.snapshots.models import Cluster
from dra_portal.teams.models import Namespace

Document = dict[str, Any]


@dataclass(frozen=True)
class InForce:
    """The policies in force, with their revisions. Its fields are stored as JSON with each result."""

    policies: list[Document]
    """For the engine. A team's are narrowed to its namespaces, and left out if it has none."""
    revisions: list[dict[str, Any]]
    """`{"id", "name", "revision", "team"}` for each of `policies`. `id` is the policy's, `team` a name or None."""


def in_force(cluster: Cluster) -> InForce:
    """Two queries, however many policies there are. A tenant gets no other team's, since those cannot reach them."""
    saved = Policy.objects.filter(cluster=cluster, deleted=False)
    if cluster.tenant:
        owners = cluster.owned_namespaces.filter(name__in=cluster.tenant.split(",")).values("team")
        saved = saved.filter(Q(team=None) | Q(team__in=owners))
    rows = list(saved.values_list("pk", "name", "revision", "team__name", "document"))
    owned = namespaces_by_team(cluster) if any(row[3] for row in rows) else {}
    found = InForce([], [])
    for pk, name, revision, team, document in rows:
        if (policy := as_evaluated(document, team, owned)) is not None:
            found.policies.append(policy)
            found.revisions.append({"id": pk, "name": name, "revision": revision, "team": team})
    if cluster.tenant:  # their own stay as they wrote them
        shared = [index for index, each in enumerate(found.revisions) if each["team"] is None]
        for own in (found.policies, found.revisions):
            for index, hidden in zip(shared, tenants.unnamed(cluster, [own[each] for each in shared]), strict=True):
                own[index] = hidden
    return found


def for_the_record(cluster: Cluster) -> bytes:
    """What a run or an import keeps of them."""
    found = in_force(cluster)
    return json.encode(found) if found.policies else b""


def namespaces_by_team(cluster: Cluster) -> dict[str, list[str]]:
    owned = defaultdict(list)
    for team, name in sorted(Namespace.objects.filter(cluster=cluster).values_list("team__name", "name")):
        owned[team].append(name)
    return dict(owned)


def as_evaluated(document: Document, team: str | None, owned: dict[str, list[str]]) -> Document | None:
    if not team:
        return document
    narrowed: Document | None = json.decode(_narrowed(json.encode(document), team, tuple(owned.get(team, ()))))
    return narrowed


@lru_cache(4096)
def _narrowed(document: bytes, team: str, namespaces: tuple[str, ...]) -> bytes:
    """Narrowing loads the policy, which is too slow for every request of a webhook. Callers get their own copies."""
    return json.encode(allocator.narrow_policy([json.decode(document)], team, namespaces))
