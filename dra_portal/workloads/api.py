from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from dra_portal.accounts.services import signed_in
from dra_portal.common.schema import report_list, verdict_field
from dra_portal.common.serializers import StrictSerializer, validated
from dra_portal.workloads import services
from dra_portal.workloads.search import search


class MatchSerializer(serializers.Serializer):
    cluster = serializers.CharField()
    kind = serializers.CharField()
    name = serializers.CharField()
    detail = serializers.CharField()
    url = serializers.CharField(help_text="The path of its page.")


class MatchesSerializer(serializers.Serializer):
    results = MatchSerializer(many=True)


class WorkloadQuery(StrictSerializer):
    kind = serializers.CharField(max_length=100)
    namespace = serializers.CharField(max_length=253)
    name = serializers.CharField(max_length=253)


class WorkloadStateSerializer(serializers.Serializer):
    verdict = verdict_field()
    cause = serializers.CharField(allow_null=True)


class PeriodSerializer(serializers.Serializer):
    states = WorkloadStateSerializer(many=True, help_text="Empty while nothing of it was waiting.")
    known = serializers.BooleanField(source="is_known", help_text="False if the snapshots are too incomplete to tell.")
    firstSnapshot = serializers.IntegerField(source="first.pk")
    lastSnapshot = serializers.IntegerField(source="last.pk")
    firstSeen = serializers.DateTimeField(source="first.taken_at")
    lastSeen = serializers.DateTimeField(source="last.observed_at")


class WorkloadHistorySerializer(serializers.Serializer):
    snapshot = serializers.IntegerField(source="latest.pk")
    answers = report_list("WorkloadReport", help_text="In the latest snapshot. Empty if the workload is gone.")
    periods = PeriodSerializer(many=True, help_text="Newest first.")


@extend_schema(parameters=[OpenApiParameter("q", description="Words of a name.")], responses=MatchesSerializer)
@api_view()
def find(request: Request) -> Response:
    """Workloads, claims, nodes, devices and policies of all your clusters, by name."""
    return Response(
        MatchesSerializer({"results": search(signed_in(request), request.query_params.get("q", "")[:200])}).data
    )


@extend_schema(parameters=[WorkloadQuery], responses=WorkloadHistorySerializer)
@api_view()
def workload(request: Request, pk: int) -> Response:
    """A pod's or an owner's latest answers, and its states over the cluster's recent snapshots."""
    asked = validated(WorkloadQuery, request.query_params.dict())
    return Response(WorkloadHistorySerializer(services.history(signed_in(request), pk, **asked)).data)


urlpatterns = [
    path("search/", find, name="search"),
    path("clusters/<int:pk>/workload/", workload, name="cluster-workload"),
]
