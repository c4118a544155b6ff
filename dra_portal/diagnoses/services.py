"""What a cluster's answers are worked out under now, and diagnosing a snapshot again under that."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.shortcuts import get_object_or_404
from msgspec import json

import allocator
from dra_portal.accounts import audit
from dra_portal.accounts.models import User
from dra_portal.common.errors import Conflict, refusals_as_invalid
from dra_portal.common.fields import pack_text
from dra_portal.jobs import services as jobs
from dra_portal.jobs.models import UNFINISHED, State
from dra_portal.policies import active
from dra_portal.snapshots import cache, listings, parts, tenants, terms
from dra_portal.snapshots.models import IMPORT, Cluster, Part, Snapshot
from dra_portal.stages import catalogues


def in_force(cluster: Cluster) -> dict[str, bytes]:
    """The JSON of the settings, the catalogue and the policies. Each is empty if there are none."""
    return {
        "settings": json.encode(tenants.unnamed(cluster, cluster.settings), order="sorted")
        if cluster.settings
        else b"",
        "catalogue": catalogues.in_force(cluster),
        "policies": active.for_the_record(cluster),
    }


def present_arguments(cluster: Cluster) -> dict[str, Any]:
    """`policies` and `settings` for the engine, for a question that is not recorded."""
    now = in_force(cluster)
    return {
        "policies": terms.compiled_policies(now["policies"]) if now["policies"] else None,
        "settings": json.decode(now["settings"] or b"{}")
        | ({"catalogue": now["catalogue"]} if now["catalogue"] else {}),
    }


def changed_since(snapshot: Snapshot) -> list[str]:
    """Every import may add to the catalogue, which matters only where there are NodePools."""
    kinds = terms.changed(snapshot, in_force(tenants.cluster_of(snapshot)))
    return [kind for kind in kinds if kind != "catalogue" or snapshot.summary.get("nodePools")]


def why(snapshot: Snapshot, name: str | None, namespace: str | None, selector: str | None) -> dict[str, Any]:
    """A report of the stored answers. The cluster is needed only to know what belongs to whom."""
    if snapshot.tenant and namespace and namespace not in snapshot.namespaces:
        raise PermissionDenied(f"Your namespaces in this cluster are {', '.join(snapshot.namespaces)}.")
    rows = cache.table(snapshot, listings.DIAGNOSIS).select({"namespace": namespace})
    with cache.engine(snapshot) as cluster, refusals_as_invalid():
        where = namespace or snapshot.namespaces or None
        report = allocator.why(cluster, name, namespace=where, selector=selector, diagnosed=rows).to_dict()
    return tenants.readable(snapshot, report) | {"collectedAt": f"{snapshot.observed_at:%Y-%m-%dT%H:%M:%SZ}"}


@transaction.atomic
def diagnose_again(user: User, snapshot: Snapshot) -> Snapshot:
    """A snapshot never changes, so this makes a copy. Only the latest can be copied, since the copy takes its place."""
    user.require_editor()
    tenants.require_whole(snapshot)
    cache.require_imported(snapshot)
    cluster = get_object_or_404(Cluster.objects.select_for_update(no_key=True), pk=snapshot.cluster_id)
    later = cluster.snapshots.filter(snapshot.later(), job__state__in=(*UNFINISHED, State.SUCCEEDED)).first()
    if later and not later.job.succeeded and (later.summary or {}).get("copyOf") == snapshot.pk:
        return later
    if later:
        raise Conflict(f"Only a cluster's latest snapshot can be diagnosed again, and that is snapshot {later.pk}.")
    summary = {key: snapshot.summary[key] for key in ("skipped", "skippedCount")} | {"copyOf": snapshot.pk}
    copy = cluster.snapshots.create(job=jobs.submit(IMPORT, user), overrides=snapshot.overrides, summary=summary)
    # Its objects are as old as the original's.
    for name in tenants.TIMES:
        setattr(copy, name, getattr(snapshot, name))
    copy.save(update_fields=tenants.TIMES)
    parts.write(copy, Part.OBJECTS, pack_text(parts.read(snapshot.pk, Part.OBJECTS)))
    audit.record(user, "snapshot.copied", f"snapshot {copy.pk}", cluster.name, f"of snapshot {snapshot.pk}")
    return copy
