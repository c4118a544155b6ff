"""Policies to start from, filled in from the cluster's newest snapshot."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from django.template.loader import render_to_string

import allocator
from dra_portal.policies import impact, yaml_edit
from dra_portal.snapshots import cache, listings
from dra_portal.snapshots.models import Cluster, Snapshot
from dra_portal.teams.models import Team

_POOL_WORDS = ("team", "pool", "group", "product", "accelerator", "instance-type", "zone")
_PRESETS = (
    ("own-nodes", "Keep a team on its nodes", "Gives its pods a node selector, and denies those that choose another."),
    ("gpu-cap", "Cap GPUs per pod", "Denies a pod whose claims add up to more."),
    ("no-admin-access", "Forbid adminAccess", "Denies claims that would reach devices which others are using."),
    ("reserved-priority", "Reserve a priority class", "Denies the class to pods that it is not meant for."),
)


@dataclass(frozen=True)
class Facts:
    """Names from the snapshot, for the presets. The defaults are used where it has nothing of the kind."""

    namespace: str = "ml"
    label: tuple[str, str] = ("pool", "ml")
    device_class: str = "gpu.example.com"
    cap: int = 4
    priority_class: str = "critical"


def presets(cluster: Cluster, team: Team | None) -> list[dict[str, str]]:
    snapshot = impact.snapshots_of(cluster).first()
    facts = _facts(snapshot, team) if snapshot else Facts()
    values = {
        "namespace": facts.namespace,
        "key": facts.label[0],
        "value": facts.label[1],
        "device_class": facts.device_class,
        "priority_class": facts.priority_class,
    }
    context = {name: yaml_edit.inline(value) for name, value in values.items()}
    return [
        {"title": title, "note": note, "yaml": _text(name, team, context, facts.cap)} for name, title, note in _PRESETS
    ]


def blank(team: Team | None) -> str:
    return _text("new-policy", team, {}, 0)


def _text(preset: str, team: Team | None, values: dict[str, str], cap: int) -> str:
    """Names are unique in a cluster, so a team's start with its own."""
    name = yaml_edit.inline(f"{team.name.lower().replace('_', '-')}-{preset}" if team else preset)
    context = values | {"starter": preset, "name": name, "team": team, "cap": cap, "too_many": cap + 1}
    return render_to_string("policies/starter.yaml", context).strip() + "\n"


def _facts(snapshot: Snapshot, team: Team | None) -> Facts:
    nodes = cache.table(snapshot, listings.NODES).select({})[:]
    classes = [row for row in cache.table(snapshot, listings.INVENTORY["class"]).select({}) if row["total"]]
    largest = max(classes, key=lambda row: ("gpu" in row["name"], not row["partitioned"], row["total"]), default=None)
    with cache.engine(snapshot) as cluster:
        namespace, priority_class = _busiest_namespace(cluster), _highest_class(cluster)
    sizes = sorted(size for node in nodes if (size := node["devices"]["total"]))
    found: dict[str, Any] = {
        "namespace": namespace,
        "label": _pool_label(nodes, team.name if team else namespace),
        "device_class": largest and largest["name"],
        "cap": min(max(sizes[len(sizes) // 2] // 2, 1), Facts.cap) if sizes else None,
        "priority_class": priority_class,
    }
    return replace(Facts(), **{name: value for name, value in found.items() if value})


def _pool_label(nodes: list[dict[str, Any]], owner: str | None) -> tuple[str, str] | None:
    """One that names the owner, or else the commonest that sets a pool of nodes apart."""
    counts = Counter(pair for node in nodes for pair in node["labels"].items() if pair[1])

    def merit(pair: tuple[str, str]) -> tuple[bool, bool, int, int]:
        rank = next((-index for index, word in enumerate(_POOL_WORDS) if word in pair[0].lower()), -len(_POOL_WORDS))
        return pair[1] == owner, counts[pair] < len(nodes), rank, counts[pair]

    return max((pair for pair in counts if pair[0] != "kubernetes.io/hostname"), key=merit, default=None)


def _busiest_namespace(cluster: allocator.Cluster) -> str | None:
    counts = Counter(each.namespace for each in cluster.objects.claims or cluster.objects.pods)
    return next((name for name, _ in counts.most_common() if not name.startswith("kube-")), None)


def _highest_class(cluster: allocator.Cluster) -> str | None:
    values = {
        name: each["value"]
        for each in cluster.objects.of_kind("PriorityClass")
        if isinstance(each.get("value"), int) and not each.get("globalDefault")
        if not (name := each["metadata"]["name"]).startswith("system-")
    }
    return max(values, key=values.__getitem__, default=None)
