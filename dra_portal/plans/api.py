from typing import Any

import django_filters
from django.conf import settings
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dra_portal.accounts.services import signed_in
from dra_portal.common import bodies
from dra_portal.common.query import IdFilter
from dra_portal.common.schema import report_type
from dra_portal.common.serializers import validated
from dra_portal.jobs.api import WAIT, AcceptedSerializer, JobFilter, JobSerializer, JobViewSet
from dra_portal.plans import services
from dra_portal.plans.models import Kind, Plan
from dra_portal.runs.services import find_snapshot
from dra_portal.snapshots import terms
from dra_portal.snapshots.serializers import OverridesSerializer, TermsSerializer


def _names(help_text: str) -> serializers.ListField:
    child = serializers.CharField(max_length=507)
    return serializers.ListField(child=child, required=False, max_length=10_000, help_text=help_text)


class PlanRequestSerializer(OverridesSerializer):
    """`kubernetes` and `featureGates` are the target of an upgrade."""

    kind = serializers.ChoiceField(Kind.choices)
    snapshot = serializers.IntegerField(required=False, allow_null=True)
    cluster = serializers.CharField(required=False, allow_null=True, help_text="Stands for its newest snapshot.")
    manifests = serializers.CharField(
        required=False, allow_blank=True, trim_whitespace=False, help_text="A workload, or for an upgrade new objects."
    )
    namespace = serializers.CharField(required=False, max_length=63, help_text="For objects that name none.")
    deviceClass = serializers.CharField(
        source="device_class", required=False, max_length=253, help_text="Defragmentation: the nodes to free."
    )
    pod = serializers.CharField(
        required=False, max_length=507, help_text="Defragmentation: a pending `namespace/name`."
    )
    keep = _names("Defragmentation: pods that must not move, as `namespace/name`, or whole namespaces.")
    like = serializers.CharField(required=False, max_length=253, help_text="Capacity: a node or an instance type.")
    spares = serializers.IntegerField(required=False, min_value=0, max_value=1000, help_text="Capacity: nodes to add.")
    nodes = _names("Drains: the nodes to put in waves. Without them, each node is judged alone.")


class ListedPlanSerializer(JobSerializer):
    kind = serializers.ChoiceField(Kind.choices)
    snapshot = serializers.IntegerField(source="snapshot_id")
    cluster = serializers.CharField(source="snapshot.cluster.name")
    summary = serializers.CharField(allow_blank=True)


class PlanSerializer(ListedPlanSerializer):
    inputs = serializers.SerializerMethodField(help_text="`manifests` is null except for the author and admins.")
    terms = serializers.SerializerMethodField(help_text="What was in force when it was asked.")
    result = serializers.SerializerMethodField()

    def get_inputs(self, plan: Plan) -> dict[str, Any]:
        return services.inputs_for(signed_in(self.context["request"]), plan)

    @extend_schema_field(TermsSerializer)
    def get_terms(self, plan: Plan) -> dict[str, Any]:
        return terms.described(plan)

    @extend_schema_field(report_type("PlanResult", nullable=True))
    def get_result(self, plan: Plan) -> Any:
        return plan.result


class PlanFilter(JobFilter):
    cluster = django_filters.CharFilter("snapshot__cluster__name")
    snapshot = IdFilter("snapshot")
    kind = django_filters.ChoiceFilter(choices=Kind.choices)


class PlanViewSet(JobViewSet):
    """Plans for the clusters that you have access to, newest first. The list leaves out inputs and results."""

    queryset = Plan.objects.none()
    filterset_class = PlanFilter

    def get_queryset(self) -> QuerySet[Plan]:
        return (services.listed_plans if self.action == "list" else services.visible_plans)(signed_in(self.request))

    def get_serializer_class(self) -> type[serializers.Serializer]:
        return ListedPlanSerializer if self.action == "list" else PlanSerializer

    @extend_schema(
        parameters=[WAIT],
        request={"application/json": PlanRequestSerializer},
        responses={201: PlanSerializer, 202: AcceptedSerializer},
    )
    def create(self, request: Request) -> Response:
        """Starts a plan. If it names a node, class or pod that the snapshot lacks, the job fails with `errors`."""
        user = signed_in(request)
        user.require_editor()
        seconds = self.seconds_to_wait()
        body, _ = bodies.read_fields(request, 4 * settings.MAX_MANIFEST_BYTES, "manifests")
        fields = validated(PlanRequestSerializer, body)
        snapshot = find_snapshot(user, fields.pop("snapshot", None), fields.pop("cluster", None))
        return self.started(services.start_plan(user, snapshot, **fields), seconds)
