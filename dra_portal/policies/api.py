"""`/api/v1/policies/`: the policies themselves, and their revisions."""

from typing import Any

import django_filters
from django.db.models import Q, QuerySet
from django.urls import URLPattern
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import BaseRouter

from dra_portal.accounts.services import signed_in
from dra_portal.common.serializers import LOCATION, location, validated
from dra_portal.policies import access, bodies, drafts, services, splicing
from dra_portal.policies import api_support as support
from dra_portal.policies.impact_api import ImpactViewSet
from dra_portal.policies.models import Policy
from dra_portal.policies.serializers import (
    PolicySerializer,
    RevisionSerializer,
    RollbackSerializer,
    SavePolicySerializer,
    StalePolicySerializer,
)
from dra_portal.policies.set_api import OfTheSet
from dra_portal.snapshots.models import Cluster

_BODY = {"application/json": SavePolicySerializer, "application/yaml": OpenApiTypes.STR}
_IF_MATCH = OpenApiParameter("If-Match", location="header", description="The ETag that the change starts from.")
_ETAG = OpenApiParameter(
    "ETag", location="header", required=True, response=[200, 201, 412], description="The revision, for `If-Match`."
)
_CHANGED = {200: PolicySerializer, 412: StalePolicySerializer}

urlpatterns: list[URLPattern] = []


class PolicyFilter(django_filters.FilterSet):
    cluster = django_filters.CharFilter(method="in_cluster", help_text="Its name, or its id.")
    team = django_filters.CharFilter(method="of_team")
    clusterWide = django_filters.BooleanFilter("team", "isnull")
    name = django_filters.CharFilter()
    q = django_filters.CharFilter("name", "icontains")
    deleted = django_filters.BooleanFilter(help_text="True lists the deleted ones instead.")

    def filter_queryset(self, policies: QuerySet[Policy]) -> QuerySet[Policy]:
        self.form.cleaned_data["deleted"] = bool(self.form.cleaned_data["deleted"])
        return super().filter_queryset(policies)  # type: ignore[no-any-return]

    def in_cluster(self, policies: QuerySet[Policy], _: str, name: str) -> QuerySet[Policy]:
        return policies.filter(cluster=support.named_cluster(signed_in(self.request), name))

    def of_team(self, policies: QuerySet[Policy], _: str, name: str) -> QuerySet[Policy]:
        return policies.filter(Q(team__name=name) | Q(former_team__name=name))


class PolicyViewSet(OfTheSet, support.PolicyView, viewsets.ReadOnlyModelViewSet):
    """The SchedulingPolicies of the clusters that you have access to, by name."""

    queryset = Policy.objects.none()
    serializer_class = PolicySerializer
    filterset_class = PolicyFilter
    lookup_value_regex = support.ID

    fields_in_query = ("create", "update", "partial_update", "rollback", "import_policies", "check", "try_pod")

    def get_queryset(self) -> QuerySet[Policy]:
        return access.policies(signed_in(self.request))

    def get_object(self) -> Policy:
        """Of a deleted policy, only the history is left."""
        has_history = self.action in ("revisions", "revision", "rollback")
        found = self.get_queryset() if has_history else self.get_queryset().filter(deleted=False)
        policy: Policy = get_object_or_404(found, pk=self.kwargs["pk"])
        return policy

    @extend_schema(parameters=[_ETAG])
    def retrieve(self, request: Request, pk: str) -> Response:
        return _answer(self.get_object())

    @extend_schema(
        parameters=[
            OpenApiParameter("cluster", description="With a bare policy, any field can be given in the query."),
            OpenApiParameter("team"),
            _ETAG,
            LOCATION,
        ],
        request=_BODY,
        responses={201: PolicySerializer},
    )
    def create(self, request: Request) -> Response:
        """Saves a new policy. Without `team`, an admin's is cluster-wide and an editor's is their only team's."""
        user = signed_in(request)
        access.require_writer(user)
        fields = validated(SavePolicySerializer, bodies.fields_of(request))
        cluster = support.cluster_of(user, fields)
        text = _text(fields, cluster, None, patch=False)
        team = support.owner_of(user, cluster, fields, text, None)
        policy = services.save_policy(user, cluster, text, team=team, note=fields.get("note", ""))
        return _answer(policy, 201, location(request, policy.pk))

    @extend_schema(parameters=[_IF_MATCH, _ETAG], request=_BODY, responses=_CHANGED)
    def update(self, request: Request, pk: str) -> Response:
        """Saves a new revision, unless nothing differs. Without `team`, the owner stays."""
        user, policy = signed_in(request), self.get_object()
        access.require_owner(user, policy.owner)
        fields, cluster = validated(SavePolicySerializer, bodies.fields_of(request)), policy.cluster
        if "cluster" in fields and support.cluster_of(user, fields) != cluster:
            raise ValidationError({"cluster": "A policy stays in its cluster. Create a copy in the other."})
        with services.writing(user, cluster):  # what the request leaves out is taken from the very latest
            policy = self.get_object()
            text = _text(fields, cluster, policy, patch=request.method == "PATCH")
            team = support.owner_of(user, cluster, fields, text, policy)
            base, note = support.base_revision(request, policy, fields.get("revision")), fields.get("note", "")
            return _answer(services.save_policy(user, cluster, text, team=team, policy=policy, base=base, note=note))

    partial_update = update

    @extend_schema(parameters=[_IF_MATCH, _ETAG], responses={204: None, 412: StalePolicySerializer})
    def destroy(self, request: Request, pk: str) -> Response:
        """Deletes the policy. Its revisions stay, and a rollback restores it."""
        policy = self.get_object()
        services.delete_policy(signed_in(request), policy, support.base_revision(request, policy))
        return Response(status=204)

    @extend_schema(responses=RevisionSerializer(many=True), filters=False)
    @action(detail=True)
    def revisions(self, request: Request, pk: str) -> Response:
        """Newest first."""
        page = self.paginate_queryset(self.get_object().revisions.all())
        return self.get_paginated_response(RevisionSerializer(page, many=True).data)

    @extend_schema(parameters=[OpenApiParameter("number", int, "path")], responses=RevisionSerializer)
    @action(detail=True, url_path="revisions/(?P<number>[0-9]{1,9})")
    def revision(self, request: Request, pk: str, number: str) -> Response:
        return Response(RevisionSerializer(get_object_or_404(self.get_object().revisions.all(), number=number)).data)

    @extend_schema(parameters=[_IF_MATCH, _ETAG], request={"application/json": RollbackSerializer}, responses=_CHANGED)
    @action(["post"], detail=True)
    def rollback(self, request: Request, pk: str) -> Response:
        """Saves an earlier revision's text and owner as a new revision. This also restores a deleted policy."""
        user, policy = signed_in(request), self.get_object()
        access.require_owner(user, policy.owner)
        number = validated(RollbackSerializer, bodies.fields_of(request)).get("revision")
        return _answer(services.roll_back(user, policy, number, support.base_revision(request, policy)))


def _answer(policy: Policy, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(PolicySerializer(policy).data, status, headers=support.etag(policy) | (headers or {}))


def _text(fields: dict[str, Any], cluster: Cluster, saved: Policy | None, patch: bool) -> str:
    text = bodies.policy_text(fields, saved, patch)
    if text is None and not (saved and patch):
        raise ValidationError({"yaml": "Give `yaml`, the policy as text, or `policy`, an object."})
    text = saved.text if saved and text is None else text or ""
    name = fields.get("name")
    if name is None or (saved and name == saved.name) or name == (written := drafts.read(text, cluster).name):
        return text
    if not saved or written != saved.name:
        raise ValidationError({"name": f"The policy itself is named {written}. Make them agree."})
    try:
        return splicing.changed(text, ("metadata", "name"), name)
    except splicing.Unfit as error:
        raise ValidationError({"name": str(error)}) from None


def register(router: BaseRouter) -> None:
    router.register("policies/impact", ImpactViewSet, "impact")
    router.register("policies", PolicyViewSet, "policy")
