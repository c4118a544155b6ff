import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from dra_portal.accounts.services import signed_in
from dra_portal.common.edits import IF_MATCH, VersionedViewSet
from dra_portal.common.serializers import LOCATION, location, validated
from dra_portal.snapshots import access, services
from dra_portal.snapshots.models import Cluster
from dra_portal.snapshots.serializers import ClusterSerializer


class ClusterFilter(django_filters.FilterSet):
    name = django_filters.CharFilter()
    q = django_filters.CharFilter("name", "icontains")


class ClusterViewSet(VersionedViewSet, viewsets.ReadOnlyModelViewSet):
    """The clusters that you have access to. Editors create them; admins change them, their members, and delete them."""

    queryset = Cluster.objects.none()
    serializer_class = ClusterSerializer
    filterset_class = ClusterFilter

    def get_queryset(self) -> QuerySet[Cluster]:
        clusters = access.listed_clusters if self.action == "list" else access.clusters_with_newest
        return clusters(signed_in(self.request)).prefetch_related("members")

    @extend_schema(parameters=[LOCATION])
    def create(self, request: Request) -> Response:
        signed_in(request).require_editor()
        cluster = services.create_cluster(signed_in(request), **validated(ClusterSerializer, request.data))
        return Response(ClusterSerializer(cluster).data, 201, headers=location(request, cluster.pk))

    @extend_schema(parameters=[IF_MATCH])
    def update(self, request: Request, pk: str) -> Response:
        with self.editing() as cluster:
            signed_in(request).require_admin()
            fields = validated(ClusterSerializer, request.data, instance=cluster, partial=request.method == "PATCH")
            return self.answer(services.change_cluster(signed_in(request), cluster, **fields))

    partial_update = update

    @extend_schema(parameters=[IF_MATCH])
    def destroy(self, request: Request, pk: str) -> Response:
        """Deletes the cluster with its snapshots and runs."""
        with self.editing() as cluster:
            services.delete_cluster(signed_in(request), cluster)
        return Response(status=204)
