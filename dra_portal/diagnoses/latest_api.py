"""`snapshots/latest/?cluster=NAME`, which stands for a cluster's latest snapshot in every route under a snapshot."""

from django.http import Http404, HttpResponseBase
from django.urls import path, resolve, reverse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import permissions, serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.views import APIView

from dra_portal.accounts.services import signed_in
from dra_portal.snapshots import access
from dra_portal.snapshots.serializers import SnapshotSerializer


class LatestSnapshot(APIView):
    # The route that answers checks the query, and counts the request.
    permission_classes = (permissions.IsAuthenticated,)
    throttle_classes = ()

    @extend_schema(
        operation_id="snapshots_latest_retrieve",
        parameters=[OpenApiParameter("cluster", required=True, description="The cluster's name.")],
        responses={200: SnapshotSerializer},
    )
    def get(self, request: Request, rest: str = "") -> HttpResponseBase:
        """The snapshot that was collected last. `latest` can stand for the id in every route under a snapshot, too."""
        query = request.query_params.copy()
        name = query.pop("cluster", [""])[-1]
        if not name:
            raise serializers.ValidationError({"cluster": "Give the name of a cluster."})
        user = signed_in(request)
        latest = access.latest_snapshot(user, access.reachable_clusters(user).filter(name=name).first())
        if latest is None:
            raise NotFound("No cluster of that name that you have access to has an imported snapshot.")
        # Links to further pages then name the snapshot, so that a new one cannot come between two pages.
        inner = request._request
        inner.path = inner.path_info = reverse("api:snapshot-detail", args=[latest.whole_id]) + rest
        inner.GET, inner.META["QUERY_STRING"] = query, query.urlencode()  # type: ignore[assignment]
        inner.resolver_match = match = resolve(inner.path_info)
        if match.namespace != "api":
            raise Http404
        response: HttpResponseBase = match.func(inner, **match.kwargs)
        response["Content-Location"] = inner.get_full_path()
        return response


@extend_schema(exclude=True)
class UnderLatestSnapshot(LatestSnapshot):
    def get(self, request: Request, rest: str = "") -> HttpResponseBase:
        return super().get(request, rest)

    post = get


urlpatterns = [
    path("snapshots/latest/", LatestSnapshot.as_view(), name="snapshot-latest"),
    path("snapshots/latest/<path:rest>", UnderLatestSnapshot.as_view(), name="snapshot-under-latest"),
]
