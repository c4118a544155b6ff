from typing import Any

import django_filters
from django.conf import settings
from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiExample, OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common import bodies
from dra_portal.common.query import IdFilter
from dra_portal.common.schema import ChangeField, RequesterField, report_type, verdict_field
from dra_portal.common.serializers import StrictSerializer, validated
from dra_portal.jobs.api import WAIT, AcceptedSerializer, JobFilter, JobSerializer, JobViewSet
from dra_portal.runs import services
from dra_portal.runs.models import Run
from dra_portal.snapshots import terms
from dra_portal.snapshots.serializers import OverridesSerializer, TermsSerializer

_EXAMPLE = {
    "cluster": "prod",
    "manifests": "apiVersion: resource.k8s.io/v1\nkind: ResourceClaim\nmetadata: {name: one-gpu}\n"
    "spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}}\n",
}


class FixSerializer(StrictSerializer):
    """A fix of workload number `workload` of a run, or of the snapshot's stuck workload with this name."""

    index = serializers.IntegerField(min_value=0, help_text="Its place in the workload's `fixes`, from 0.")
    run = serializers.IntegerField(required=False, min_value=1, max_value=2**62)
    workload = serializers.IntegerField(required=False, min_value=0)
    kind = serializers.CharField(required=False)
    namespace = serializers.CharField(required=False)
    name = serializers.CharField(required=False)


class WhatIfSerializer(OverridesSerializer):
    snapshot = serializers.IntegerField(required=False, allow_null=True)
    cluster = serializers.CharField(required=False, allow_null=True, help_text="Stands for its newest snapshot.")
    manifests = serializers.CharField(required=False, allow_blank=True, trim_whitespace=False)
    namespace = serializers.CharField(
        required=False, allow_null=True, allow_blank=True, max_length=63, help_text="For objects that name none."
    )
    replace = serializers.BooleanField(required=False, help_text="Judge the manifests as an update of what is running.")
    separately = serializers.BooleanField(required=False, help_text="Judge each workload as if it were the only one.")
    node = serializers.CharField(required=False, allow_null=True, allow_blank=True, max_length=253)
    changes = serializers.ListField(child=ChangeField(), required=False, allow_null=True)
    settings = serializers.DictField(required=False, allow_null=True, help_text="They go over the cluster's.")
    requester = RequesterField(required=False, allow_null=True)
    headroom = serializers.BooleanField(required=False, help_text="Also count how many more would fit.")
    fix = FixSerializer(required=False, help_text="Tries a fix, in place of all fields but `snapshot` or `cluster`.")


class ListedRunSerializer(JobSerializer):
    snapshot = serializers.IntegerField(source="snapshot_id")
    cluster = serializers.CharField(source="snapshot.cluster.name")
    snapshotObservedAt = serializers.DateTimeField(source="snapshot.observed_at", help_text="Its `observedAt`.")
    title = serializers.CharField()
    verdict = serializers.SerializerMethodField()

    @extend_schema_field(verdict_field(allow_null=True))
    def get_verdict(self, run: Run) -> str | None:
        return run.verdict or None


class RunSerializer(ListedRunSerializer):
    inputs = serializers.SerializerMethodField(help_text="`manifests` is null except for the author and admins.")
    origin = serializers.DictField(allow_null=True, help_text="The fix that this run tries, if it tries one.")
    terms = serializers.SerializerMethodField(help_text="What was in force when it was asked.")
    report = serializers.SerializerMethodField()

    @extend_schema_field(TermsSerializer)
    def get_terms(self, run: Run) -> dict[str, Any]:
        return terms.described(run, run.own_settings)

    def get_inputs(self, run: Run) -> dict[str, Any]:
        readable = services.may_read_text(signed_in(self.context["request"]), run)
        return {
            "manifests": run.manifests if readable else None,
            "kubernetes": run.overrides.get("kubernetes"),
            "featureGates": run.overrides.get("feature_gates"),
            **run.options,
        }

    @extend_schema_field(report_type("Report", nullable=True))
    def get_report(self, run: Run) -> dict[str, Any] | None:
        return services.report_for(signed_in(self.context["request"]), run)


class RunFilter(JobFilter):
    cluster = django_filters.CharFilter("snapshot__cluster__name")
    snapshot = IdFilter("snapshot")
    verdict = django_filters.ChoiceFilter(choices=[(each, each) for each in allocator.VERDICTS])


class RunViewSet(JobViewSet):
    """What-ifs on the clusters that you have access to, newest first. The list leaves out inputs and reports."""

    queryset = Run.objects.none()
    filterset_class = RunFilter
    fields_in_query = ("create",)
    parser_classes = (MultiPartParser,)

    def get_queryset(self) -> QuerySet[Run]:
        return (services.listed_runs if self.action == "list" else services.visible_runs)(signed_in(self.request))

    def get_serializer_class(self) -> type[serializers.Serializer]:
        return ListedRunSerializer if self.action == "list" else RunSerializer

    @extend_schema(
        parameters=[
            OpenApiParameter("snapshot", int, description="With bare manifests, any field can be given in the query."),
            *map(OpenApiParameter, ("cluster", "namespace", "node", "kubernetes")),
            OpenApiParameter("featureGates", description="`A=true,B=false`"),
            OpenApiParameter("changes", description="A JSON list."),
            OpenApiParameter("headroom", bool),
            OpenApiParameter("replace", bool),
            OpenApiParameter("separately", bool),
            OpenApiParameter("settings", description="A JSON object."),
            OpenApiParameter("requester", description="A name, or a JSON object."),
            WAIT,
        ],
        request={"application/json": WhatIfSerializer, "application/yaml": OpenApiTypes.STR},
        responses={201: RunSerializer, 202: AcceptedSerializer},
        examples=[OpenApiExample("A claim for one GPU", _EXAMPLE, request_only=True)],
    )
    def create(self, request: Request) -> Response:
        """Starts a what-if. A workload that is invalid or does not fit is still a run that succeeds."""
        user = signed_in(request)
        user.require_editor()
        seconds = self.seconds_to_wait()
        fields = validated(WhatIfSerializer, self._given_fields())
        snapshot = services.find_snapshot(user, fields.pop("snapshot", None), fields.pop("cluster", None))
        if "fix" in fields:
            if others := sorted(fields.keys() - {"fix"}):
                raise serializers.ValidationError(dict.fromkeys(others, "A fix is tried as it was offered."))
            return self.started(services.start(user, snapshot, **fields["fix"]), seconds)
        return self.started(services.start_run(user, snapshot, **fields), seconds)

    def _given_fields(self) -> dict[str, Any]:
        """From the query, and from a body that is a JSON envelope, bare manifests, a form or files. The body wins."""
        body, text = bodies.read_fields(self.request, 4 * settings.MAX_MANIFEST_BYTES, "manifests")
        if not isinstance(body, dict) or "kind" in body or "apiVersion" in body:
            body = {"manifests": text}
        fields = self.query_fields() | body
        for name in ("changes", "settings", "requester"):  # a query or a form has these as JSON text
            if isinstance(fields.get(name), str) and fields[name].startswith(("{", "[")):
                fields[name] = bodies.decode_json(fields[name])
        return fields
