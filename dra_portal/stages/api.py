from django.http import HttpResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.generics import GenericAPIView, get_object_or_404
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common import bodies
from dra_portal.common.edits import IF_MATCH, if_match, with_etag
from dra_portal.common.errors import engine_refusals
from dra_portal.common.serializers import validated
from dra_portal.snapshots import access
from dra_portal.snapshots.models import Cluster
from dra_portal.snapshots.services import named_bytes
from dra_portal.stages import catalogues, serializers, services
from dra_portal.stages.forms import DEFAULTS

_ENTRIES = {"type": "array", "items": {"type": "object"}}


class OfCluster(GenericAPIView):
    queryset = Cluster.objects.none()
    filter_backends = ()

    def cluster(self) -> Cluster:
        user = signed_in(self.request)
        cluster: Cluster = get_object_or_404(access.clusters(user), pk=self.kwargs["pk"])
        if self.request.method not in ("GET", "HEAD"):
            user.require_admin()
        return cluster


class SettingsView(OfCluster):
    serializer_class = serializers.StageSettingsSerializer

    def get(self, request: Request, pk: int) -> Response:
        """The cluster's settings for policies, Kueue and Karpenter."""
        chosen = self.cluster().settings
        return with_etag(Response({"settings": chosen, "defaults": DEFAULTS}), chosen)

    @extend_schema(parameters=[IF_MATCH])
    def patch(self, request: Request, pk: int) -> Response:
        """Sets those that are named and keeps the others. If any is bad, none changes. For admins."""
        with if_match(request, lambda: self.cluster().settings):
            cluster = self.cluster()
            services.change_settings(
                signed_in(request), cluster, validated(self.serializer_class, request.data)["settings"]
            )
            return self.get(request, pk)


class CatalogueView(OfCluster):
    serializer_class = serializers.InstanceTypeSerializer
    parser_classes = (MultiPartParser,)

    @extend_schema(parameters=[serializers.TypesQuery], responses=serializers.InstanceTypeSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        """The instance types in force: those uploaded, then the learned ones of other names."""
        found = catalogues.of(self.cluster())
        rows = catalogues.table(found).select(validated(serializers.TypesQuery, request.query_params.dict()))
        page = self.get_paginated_response(self.get_serializer(self.paginate_queryset(rows), many=True).data)
        return with_etag(page, found.uploaded)

    @extend_schema(
        parameters=[IF_MATCH],
        request={"application/json": _ENTRIES, "application/yaml": OpenApiTypes.STR},
        responses=serializers.UploadedCatalogueSerializer,
    )
    def put(self, request: Request, pk: int) -> Response:
        """Replaces the uploaded types with the body, or with multipart files. A bad one changes nothing. For admins."""
        cluster = self.cluster()
        bodies.check_size(request, catalogues.MAX_BYTES)
        if bodies.is_multipart(request):
            files = named_bytes(bodies.uploaded_files(request))
        else:
            files = [allocator.NamedBytes("", bodies.raw_body(request))]
        with engine_refusals(), if_match(request, lambda: catalogues.of(cluster).uploaded):
            warnings = catalogues.upload(signed_in(request), cluster, files)
        uploaded = catalogues.of(cluster).uploaded
        return with_etag(Response({"types": len(uploaded), "warnings": warnings}), uploaded)

    @extend_schema(parameters=[IF_MATCH])
    def delete(self, request: Request, pk: int) -> Response:
        """Removes the uploaded types. The learned ones stay. For admins."""
        cluster = self.cluster()
        with if_match(request, lambda: catalogues.of(cluster).uploaded):
            catalogues.remove_uploaded(signed_in(request), cluster)
        return Response(status=204)


class CatalogueFileView(OfCluster):
    @extend_schema(parameters=[serializers.OriginQuery], responses={200: _ENTRIES})
    def get(self, request: Request, pk: int) -> HttpResponse:
        """The catalogue as a file that can be uploaded again."""
        found = catalogues.of(self.cluster())
        return catalogues.download(found, **validated(serializers.OriginQuery, request.query_params.dict()))


class LearnedView(OfCluster):
    @extend_schema(parameters=[serializers.ForgetQuery], responses={204: None})
    def delete(self, request: Request, pk: int) -> Response:
        """Forgets the types that were learned from nodes. For admins."""
        cluster = self.cluster()
        catalogues.forget(
            signed_in(request), cluster, **validated(serializers.ForgetQuery, request.query_params.dict())
        )
        return Response(status=204)


urlpatterns = [
    path("clusters/<int:pk>/settings/", SettingsView.as_view(), name="cluster-settings"),
    path("clusters/<int:pk>/catalogue/", CatalogueView.as_view(), name="cluster-catalogue"),
    path("clusters/<int:pk>/catalogue/file/", CatalogueFileView.as_view(), name="cluster-catalogue-file"),
    path("clusters/<int:pk>/catalogue/learned/", LearnedView.as_view(), name="cluster-catalogue-learned"),
]
