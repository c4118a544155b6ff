"""What a user can see. Pages and the API reach clusters, and all that hangs from them, only through this module.

A tenant is never given a whole snapshot, only the copy for their namespaces. A route that uses `clusters` is closed to
tenants.
"""

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.http import Http404

from dra_portal.accounts.models import Scope, User
from dra_portal.jobs.models import UNFINISHED, State
from dra_portal.snapshots import tenants
from dra_portal.snapshots.models import Cluster, Snapshot


def clusters(user: User) -> QuerySet[Cluster]:
    """Those that the user sees whole: all for an admin, else their own and their teams'. A token may narrow that."""
    return user.visible_clusters()


def reachable_clusters(user: User) -> QuerySet[Cluster]:
    """With those in which the user is a tenant. Pass one through `as_seen_by` before reading its policies."""
    return user.reachable_clusters()


def as_seen_by(user: User, cluster: Cluster) -> Cluster:
    cluster.tenant = user.tenancies.get(cluster.pk, "")
    return cluster


def snapshots(user: User) -> QuerySet[Snapshot]:
    """Whoever sees a whole cluster can open its tenants' copies too."""
    allowed = Q(cluster__in=clusters(user))
    for cluster, tenant in user.tenancies.items():
        allowed |= Q(cluster=cluster, tenant=tenant)
    found = Snapshot.with_copies.filter(allowed).select_related("cluster", "job__created_by")
    return found.filter(job__created_by=user) if user.token and user.token.scope == Scope.UPLOAD else found


def listed_snapshots(user: User) -> QuerySet[Snapshot]:
    """Newest first, and without the copies of what the user sees whole."""
    return snapshots(user).filter(Q(tenant="") | Q(cluster__in=user.tenancies))


def snapshot(user: User, pk: int | str, wait: bool = False) -> Snapshot:
    """A tenant who names a whole snapshot gets their copy of it, which may not be imported yet. Raises Http404."""
    if found := snapshots(user).filter(pk=pk).first():
        return found
    tenancies = {} if user.token and user.token.scope == Scope.UPLOAD else user.tenancies
    original = Snapshot.objects.filter(pk=pk, cluster__in=tenancies, job__state=State.SUCCEEDED).first()
    if original is None:
        raise Http404
    return tenants.copy_for(original, tenancies[original.cluster_id], wait)


def latest_snapshot(user: User, cluster: Cluster | None, wait: bool = False) -> Snapshot | None:
    latest = (
        cluster.snapshots.filter(job__state=State.SUCCEEDED).values_list("pk", flat=True).first() if cluster else None
    )
    return snapshot(user, latest, wait) if latest else None


def latest_snapshots(user: User) -> list[Snapshot]:
    """One for each cluster that has any, by the cluster's name. A tenant's copy may not be imported yet."""
    return list(filter(None, (latest_snapshot(user, each, wait=True) for each in reachable_clusters(user))))


def clusters_with_newest(user: User) -> QuerySet[Cluster]:
    """Adds `newest_id`: the newest whole snapshot whose import succeeded, if there is one."""
    newest = Snapshot.objects.filter(cluster=OuterRef("pk"), job__state=State.SUCCEEDED).values("pk")[:1]
    return reachable_clusters(user).annotate(newest_id=Subquery(newest))


def left_by_failed_uploads() -> QuerySet[Cluster]:
    """The clusters that an upload made, whose imports have all failed, and that have been given nothing else."""
    untouched = Cluster.objects.filter(
        provisional=True, policies=None, webhook=None, catalogue=None, owned_namespaces=None, teams=None, tokens=None
    )
    return Cluster.objects.filter(pk__in=untouched.exclude(snapshots__job__state__in=(*UNFINISHED, State.SUCCEEDED)))


def listed_clusters(user: User) -> QuerySet[Cluster]:
    return clusters_with_newest(user).exclude(pk__in=left_by_failed_uploads())
