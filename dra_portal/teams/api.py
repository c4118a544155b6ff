from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from dra_portal.accounts.models import User
from dra_portal.accounts.services import signed_in
from dra_portal.common.edits import IF_MATCH, VersionedViewSet
from dra_portal.common.serializers import LOCATION, StrictSerializer, location, validated
from dra_portal.snapshots import access
from dra_portal.snapshots.models import Cluster
from dra_portal.snapshots.serializers import UsernameField as NameField
from dra_portal.teams import services
from dra_portal.teams.models import Team


class OwnedNamespaceSerializer(StrictSerializer):
    cluster = NameField(slug_field="name", queryset=Cluster.objects.all())
    name = serializers.CharField(max_length=63)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if missing := self.fields.keys() - attrs.keys():  # a PATCH makes nested fields optional too
            raise serializers.ValidationError(dict.fromkeys(missing, "This field is required."))
        return attrs


class TeamSerializer(StrictSerializer, serializers.ModelSerializer):
    members = NameField(
        source="members_by_hand",
        slug_field="username",
        queryset=User.objects.all(),
        many=True,
        required=False,
        help_text="Those added by hand.",
    )
    groupMembers = serializers.ListField(
        source="group_members.all",
        child=serializers.CharField(),
        read_only=True,
        help_text="Those who are members only through one of `groups`.",
    )
    clusters = NameField(
        slug_field="name",
        queryset=Cluster.objects.all(),
        many=True,
        required=False,
        help_text="Those that its members see whole. Of any other they see only the team's `namespaces`.",
    )
    namespaces = OwnedNamespaceSerializer(many=True, required=False)
    groups = serializers.ListField(
        child=serializers.CharField(max_length=services.MAX_GROUP_LENGTH),
        required=False,
        help_text="Groups of the identity provider, whose people join when they sign in.",
    )

    class Meta:
        model = Team
        fields = ("id", "name", "members", "groupMembers", "clusters", "namespaces", "groups")


class TeamFilter(django_filters.FilterSet):
    name = django_filters.CharFilter()
    member = django_filters.CharFilter("members__username")
    cluster = django_filters.CharFilter(method="seeing")

    def seeing(self, teams: QuerySet[Team], field: str, name: str) -> QuerySet[Team]:
        cluster = access.reachable_clusters(signed_in(self.request)).filter(name=name).first()
        return teams.filter(pk__in=services.in_cluster(cluster.pk if cluster else 0))


class TeamViewSet(VersionedViewSet, viewsets.ReadOnlyModelViewSet):
    """Your teams. Admins see them all, and create, change and delete them. A list that is left out stays as it is."""

    queryset = Team.objects.none()
    serializer_class = TeamSerializer
    filterset_class = TeamFilter

    def get_queryset(self) -> QuerySet[Team]:
        return services.visible_teams(signed_in(self.request))

    @extend_schema(parameters=[LOCATION])
    def create(self, request: Request) -> Response:
        team = self._save(None)
        return Response(TeamSerializer(team).data, 201, headers=location(request, team.pk))

    @extend_schema(parameters=[IF_MATCH])
    def update(self, request: Request, pk: str) -> Response:
        with self.editing() as team:
            return self.answer(self._save(team))

    partial_update = update

    @extend_schema(parameters=[IF_MATCH])
    def destroy(self, request: Request, pk: str) -> Response:
        with self.editing() as team:
            services.delete_team(signed_in(request), team)
        return Response(status=204)

    def _save(self, team: Team | None) -> Team:
        user = signed_in(self.request)
        user.require_portal_admin()  # before validation, which would tell which names exist
        fields = validated(TeamSerializer, self.request.data, instance=team, partial=self.request.method == "PATCH")
        if "namespaces" in fields:
            fields["namespaces"] = [(each["cluster"], each["name"]) for each in fields["namespaces"]]
        return services.save_team(user, team or Team(), members=fields.pop("members_by_hand", None), **fields)
