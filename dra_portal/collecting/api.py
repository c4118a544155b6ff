import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dra_portal.accounts.services import signed_in
from dra_portal.collecting import services
from dra_portal.collecting.models import Collection
from dra_portal.common.serializers import StrictSerializer, validated
from dra_portal.jobs.api import WAIT, AcceptedSerializer, JobFilter, JobSerializer, JobViewSet


class CollectSerializer(StrictSerializer):
    cluster = serializers.CharField(max_length=100, help_text="One that the portal's operator has set up.")


class CollectionSerializer(JobSerializer):
    cluster = serializers.CharField(source="cluster.name")
    snapshot = serializers.IntegerField(source="snapshot_id", allow_null=True, help_text="Its import is its own job.")
    unchanged = serializers.BooleanField(help_text="The snapshot is one that was there already.")
    absent = serializers.ListField(child=serializers.CharField(), help_text="Kinds that the cluster does not serve.")
    gaps = serializers.ListField(child=serializers.CharField(), help_text="What was forbidden or could not be read.")


class CollectionFilter(JobFilter):
    cluster = django_filters.CharFilter("cluster__name")


class CollectionViewSet(JobViewSet):
    """The portal's own readings of live clusters, newest first: the last 20 of each."""

    queryset = Collection.objects.none()
    serializer_class = CollectionSerializer
    filterset_class = CollectionFilter

    def get_queryset(self) -> QuerySet[Collection]:
        return services.visible_collections(signed_in(self.request))

    @extend_schema(
        parameters=[WAIT], request=CollectSerializer, responses={201: CollectionSerializer, 202: AcceptedSerializer}
    )
    def create(self, request: Request) -> Response:
        """Collects now. Answers 409 if the cluster is not set up for it, or a collection is running."""
        user, seconds = signed_in(request), self.seconds_to_wait()
        user.require_editor()
        cluster = services.find_cluster(user, validated(CollectSerializer, request.data)["cluster"])
        return self.started(services.collect_now(user, cluster), seconds)
