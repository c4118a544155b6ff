"""One search over the latest snapshot of each cluster that a user may see, and over the policies."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from django.urls import reverse

from dra_portal.accounts.models import User
from dra_portal.policies import access as policy_access
from dra_portal.snapshots import access, cache, listings
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.tables import Row

MOST_OF_A_KIND = 10
"""In one cluster."""


@dataclass(frozen=True)
class Match:
    """Something that was found. `url` is its page."""

    cluster: str
    kind: str
    name: str
    detail: str
    url: str


def search(user: User, text: str) -> list[Match]:
    """Each word must be in the name, which for a namespaced object is `namespace/name`."""
    words = text.replace("\0", "").casefold().split()[:10]
    if not words:
        return []
    found: list[Match] = []
    for snapshot in access.latest_snapshots(user):
        if not snapshot.job.succeeded:
            wait = "Your namespaces are not ready to be searched yet"
            found.append(
                Match(
                    snapshot.cluster.name, "Snapshot", str(snapshot.pk), wait, reverse("snapshot", args=[snapshot.pk])
                )
            )
            continue
        for matches in (_workloads, _claims, _nodes, _devices):
            found += islice(matches(snapshot, words), MOST_OF_A_KIND)
    policies = policy_access.policies(user).filter(deleted=False)
    for word in words:
        policies = policies.filter(name__icontains=word)
    for each in policies[:MOST_OF_A_KIND]:
        owner = f"Team {each.team}" if each.team else "Cluster-wide"
        found.append(Match(each.cluster.name, "Policy", each.name, owner, reverse("policy", args=[each.pk])))
    return sorted(found, key=lambda each: words[-1] not in (each.name.casefold(), each.name.casefold().split("/")[-1]))


def _holds(name: str, words: list[str]) -> bool:
    return all(word in name.casefold() for word in words)


def _rows(snapshot: Snapshot, listing: listings.Listing, words: list[str]) -> Iterator[Row]:
    """Those that have the words anywhere, of which the caller keeps the ones that have them in a name."""
    return iter(cache.table(snapshot, listing).select({"q": " ".join(words).replace("/", " ")}))


def _workloads(snapshot: Snapshot, words: list[str]) -> Iterator[Match]:
    """The stuck ones and their owners, and then the pods that use a claim and their owners."""

    def candidates() -> Iterator[tuple[str, str]]:
        for row in _rows(snapshot, listings.DIAGNOSIS, words):
            state = f"{row['verdict']}: {row['cause']['code']}" if row["cause"] else row["verdict"]
            yield from (
                (each, state) for each in (row.get("owner"), f"{row['kind']} {row['namespace']}/{row['name']}") if each
            )
        for row in _rows(snapshot, listings.CLAIMS, words):
            yield from ((each, "Uses a claim") for each in (*row["owners"], *(f"Pod {pod}" for pod in row["pods"])))

    seen = set()
    for text, detail in candidates():
        kind, _, name = text.partition(" ")
        if text not in seen and _holds(name, words):
            seen.add(text)
            url = reverse("workload", args=[snapshot.cluster_id, kind, *name.partition("/")[::2]])
            yield Match(snapshot.cluster.name, kind, name, detail, url)


def _claims(snapshot: Snapshot, words: list[str]) -> Iterator[Match]:
    for row in _rows(snapshot, listings.CLAIMS, words):
        if _holds(name := f"{row['namespace']}/{row['name']}", words):
            url = reverse("claims", args=[snapshot.pk], query={key: row[key] for key in ("namespace", "name")})
            yield Match(snapshot.cluster.name, "Claim", name, row["state"], url)


def _nodes(snapshot: Snapshot, words: list[str]) -> Iterator[Match]:
    for row in _rows(snapshot, listings.NODES, words):
        if _holds(row["name"], words):
            detail = f"{row['devices']['free']} of {row['devices']['total']} devices free"
            yield Match(
                snapshot.cluster.name, "Node", row["name"], detail, reverse("node", args=[snapshot.pk, row["name"]])
            )


def _devices(snapshot: Snapshot, words: list[str]) -> Iterator[Match]:
    for row in _rows(snapshot, listings.DEVICES, words):
        # A node's name alone would find all its devices, through their pool.
        if _holds(name := f"{row['pool']}/{row['name']}", words) and not _holds(row["pool"], words):
            url = reverse("devices", args=[snapshot.pk], query={key: row[key] for key in ("driver", "pool", "name")})
            yield Match(snapshot.cluster.name, "Device", name, f"{row['product']}, {row['state']}", url)
