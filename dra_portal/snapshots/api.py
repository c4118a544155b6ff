import django_filters
from django.conf import settings
from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import viewsets
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common import bodies
from dra_portal.common.edits import IF_MATCH, VersionedViewSet
from dra_portal.common.serializers import LOCATION, location, validated
from dra_portal.jobs.api import WAIT, AcceptedSerializer, JobFilter, JobViewSet
from dra_portal.snapshots import access, rediagnosis, services
from dra_portal.snapshots.contents_api import Contents
from dra_portal.snapshots.models import Cluster, Snapshot
from dra_portal.snapshots.serializers import (
    ClusterSerializer,
    ImportSerializer,
    SnapshotSerializer,
    UnchangedSerializer,
)

_FILES = {"type": "object", "properties": {"files": {"type": "array", "items": {"type": "string", "format": "binary"}}}}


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


class SnapshotFilter(JobFilter):
    cluster = django_filters.CharFilter("cluster__name")
    pinned = django_filters.BooleanFilter()


class SnapshotViewSet(Contents, JobViewSet):
    """Snapshots of the clusters that you have access to, newest first."""

    queryset = Snapshot.objects.none()
    serializer_class = SnapshotSerializer
    filterset_class = SnapshotFilter
    parser_classes = (MultiPartParser,)

    def get_queryset(self) -> QuerySet[Snapshot]:
        return access.snapshots(signed_in(self.request))

    @extend_schema(
        parameters=[
            OpenApiParameter("cluster", required=True, description="The cluster's name. It is created if it is new."),
            OpenApiParameter("kubernetes", description="Overrides the version that the dump shows."),
            OpenApiParameter("featureGates", description="`A=true,B=false`"),
            OpenApiParameter(
                "fingerprint",
                pattern="^[0-9a-f]{64}$",
                description="Sent by `dra-portal collect`. If the newest snapshot has it, that one is the answer.",
            ),
            WAIT,
        ],
        request={"application/octet-stream": OpenApiTypes.BINARY, "multipart/form-data": _FILES},
        responses={200: UnchangedSerializer, 201: SnapshotSerializer, 202: AcceptedSerializer},
    )
    def create(self, request: Request) -> Response:
        """Imports a dump: YAML, JSON, gzip, tar or zip, as the body or as files."""
        signed_in(request).require_editor()
        seconds = self.seconds_to_wait()
        bodies.check_size(request, settings.MAX_UPLOAD_BYTES)
        fields = self.query_fields()
        if bodies.is_multipart(request):
            fields |= request.POST.dict()
            files = services.named_bytes(bodies.uploaded_files(request))
        else:
            files = [allocator.NamedBytes("upload", bodies.raw_body(request))]
        options = validated(ImportSerializer, fields)
        fingerprint = options.pop("fingerprint", "")
        if fingerprint and (same := services.unchanged(signed_in(request), fingerprint, **options)):
            return Response(UnchangedSerializer(same).data, headers=location(request, same.pk))
        return self.started(services.start_import(signed_in(request), files=files, **options), seconds)

    @extend_schema(parameters=[WAIT], request=None, responses={201: SnapshotSerializer, 202: AcceptedSerializer})
    @action(["post"], detail=True)
    def diagnose(self, request: Request, pk: str) -> Response:
        """Imports the latest snapshot's objects again, under the present terms. 409 for any other. For editors."""
        snapshot, seconds = self.get_object(), self.seconds_to_wait()
        return self.started(rediagnosis.diagnose_again(signed_in(request), snapshot), seconds)

    def started(self, subject: Snapshot, seconds: float) -> Response:
        response = super().started(subject, seconds)
        response["Location"] = reverse("api:snapshot-detail", [subject.pk], request=self.request)
        return response

    @extend_schema(request=None, responses={200: SnapshotSerializer})
    @action(["post", "delete"], detail=True)
    def pin(self, request: Request, pk: str) -> Response:
        """POST pins the snapshot, so that retention keeps it. DELETE unpins it. For editors."""
        snapshot = self.get_object()
        services.pin(signed_in(request), snapshot, request.method == "POST")
        return Response(SnapshotSerializer(snapshot).data)

    def destroy(self, request: Request, pk: str) -> Response:
        """Deletes the snapshot and its runs. For admins."""
        services.delete_snapshot(signed_in(request), self.get_object())
        return Response(status=204)
