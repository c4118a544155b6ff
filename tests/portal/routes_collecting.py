"""The routes of collection and pinning, for the test of every route against every role."""

from django.utils import timezone

from dra_portal.collecting import services
from dra_portal.collecting.models import Schedule
from dra_portal.snapshots.services import create_cluster
from tests.portal.roles import editors, its_author, members, signed_in


def routes(cast):
    s = cast.snapshot().pk
    idle, busy = (create_cluster(cast.admin, cast.cluster.members.all(), name=name) for name in ("idle", "busy"))
    for cluster in (idle, busy):
        Schedule.objects.create(cluster=cluster, seconds=600, due_at=timezone.now())
    collection = services.collect_now(cast.editor, busy)
    # So that it is still unfinished once the other routes' jobs have been worked off.
    collection.job.state = "running"
    collection.job.save()
    return [
        *(("POST", f"/snapshots/{s}/{name}/", editors(302, outsider=404)) for name in ("pin", "unpin")),
        *((method, f"/api/v1/snapshots/{s}/pin/", editors(200, outsider=404)) for method in ("POST", "DELETE")),
        ("GET", f"/clusters/{busy.pk}/collection/", members(200)),
        ("POST", f"/clusters/{idle.pk}/collect/", editors(302, outsider=404)),
        ("GET", "/api/v1/collections/", signed_in(200)),
        ("POST", "/api/v1/collections/", editors(202, outsider=400), {"cluster": "idle"}),
        ("GET", f"/api/v1/collections/{collection.pk}/", members(200)),
        ("POST", f"/api/v1/collections/{collection.pk}/cancel/", its_author(200)),
    ]
