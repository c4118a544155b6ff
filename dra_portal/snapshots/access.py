"""What a user can see. Pages and the API reach clusters, and all that hangs from them, only through `clusters`."""

from django.db.models import OuterRef, QuerySet, Subquery

from dra_portal.accounts.models import Scope, User
from dra_portal.jobs.models import UNFINISHED, State
from dra_portal.snapshots.models import Cluster, Snapshot


def clusters(user: User) -> QuerySet[Cluster]:
    """All for an admin, else those of the user and of their teams. A token may narrow that to one."""
    return user.visible_clusters()


def snapshots(user: User) -> QuerySet[Snapshot]:
    found = Snapshot.objects.filter(cluster__in=clusters(user)).select_related("cluster", "job__created_by")
    return found.filter(job__created_by=user) if user.token and user.token.scope == Scope.UPLOAD else found


def imported_snapshots(user: User) -> QuerySet[Snapshot]:
    """Newest first."""
    return snapshots(user).filter(job__state=State.SUCCEEDED)


def clusters_with_newest(user: User) -> QuerySet[Cluster]:
    """Adds `newest_id`: the newest snapshot whose import succeeded, if there is one."""
    newest = imported_snapshots(user).filter(cluster=OuterRef("pk")).values("pk")[:1]
    return clusters(user).annotate(newest_id=Subquery(newest))


def latest_snapshots(user: User) -> QuerySet[Snapshot]:
    """One for each cluster that has any, by the cluster's name."""
    newest = imported_snapshots(user).filter(cluster=OuterRef("pk")).values("pk")[:1]
    return snapshots(user).filter(pk__in=clusters(user).values_list(Subquery(newest))).order_by("cluster__name")


def left_by_failed_uploads() -> QuerySet[Cluster]:
    """The clusters that an upload made, whose imports have all failed, and that have been given nothing else."""
    untouched = Cluster.objects.filter(
        provisional=True, policies=None, webhook=None, catalogue=None, owned_namespaces=None, teams=None, tokens=None
    )
    return Cluster.objects.filter(pk__in=untouched.exclude(snapshots__job__state__in=(*UNFINISHED, State.SUCCEEDED)))


def listed_clusters(user: User) -> QuerySet[Cluster]:
    return clusters_with_newest(user).exclude(pk__in=left_by_failed_uploads())
