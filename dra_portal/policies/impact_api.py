import django_filters
from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dra_portal.accounts.services import signed_in
from dra_portal.common.filters import IdFilter
from dra_portal.common.serializers import validated
from dra_portal.jobs.api import WAIT, AcceptedSerializer, JobFilter, JobViewSet
from dra_portal.policies import access, bodies, impact
from dra_portal.policies import api_support as support
from dra_portal.policies.models import Impact, Question
from dra_portal.policies.serializers import AskImpactSerializer, ImpactSerializer, ListedImpactSerializer


class ImpactFilter(JobFilter):
    cluster = django_filters.CharFilter("snapshot__cluster__name")
    snapshot = IdFilter("snapshot")
    policy = IdFilter("policy")
    question = django_filters.ChoiceFilter(choices=Question.choices)


class ImpactViewSet(support.PolicyView, JobViewSet):
    """Audits of the saved policies and previews of changes to them, newest first. The list leaves out results."""

    queryset = Impact.objects.none()
    filterset_class = ImpactFilter
    lookup_value_regex = support.ID

    fields_in_query = ("create",)

    def get_queryset(self) -> QuerySet[Impact]:
        return (access.listed_impacts if self.action == "list" else access.impacts)(signed_in(self.request))

    def get_serializer_class(self) -> type[serializers.Serializer]:
        return ListedImpactSerializer if self.action == "list" else ImpactSerializer

    @extend_schema(
        parameters=[
            OpenApiParameter("cluster", description="With a bare policy, any field can be given in the query."),
            WAIT,
        ],
        request={"application/json": AskImpactSerializer, "application/yaml": OpenApiTypes.STR},
        responses={201: ImpactSerializer, 202: AcceptedSerializer},
    )
    def create(self, request: Request) -> Response:
        """Runs a draft, or a deletion, against every pod of a snapshot. With neither, audits the saved policies."""
        user = signed_in(request)
        user.require_editor()
        seconds = self.seconds_to_wait()
        fields = validated(AskImpactSerializer, bodies.fields_of(request))
        cluster = support.cluster_of(user, fields)
        draft = support.draft_of(user, cluster, fields)
        snapshot = impact.chosen_snapshot(cluster, fields.get("snapshot"))
        if fields["delete"] != bool(fields.get("id") and not draft):
            raise serializers.ValidationError(
                {"delete": "To preview a deletion, give `id` and `delete`, and no draft."}
            )
        if fields["delete"]:
            started = impact.preview_deletion(user, snapshot, access.policies(user).get(pk=fields["id"]))
        else:
            started = impact.preview(user, snapshot, **draft) if draft else impact.start_audit(user, snapshot)
        return self.started(started, seconds)
