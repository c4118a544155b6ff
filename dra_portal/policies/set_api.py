"""The routes under `policies/` that are about a cluster's whole set: its order, import and export, and trials."""

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common.serializers import validated
from dra_portal.policies import access, bodies, listing, previews, serializers, transfer
from dra_portal.policies import api_support as support
from dra_portal.policies.views import yaml_download

_CLUSTER = OpenApiParameter("cluster", required=True, description="Its name, or its id.")
_IN_QUERY = OpenApiParameter("cluster", description="With a bare body, any field can be given in the query.")


class OfTheSet:
    @extend_schema(parameters=[_CLUSTER], responses=serializers.PlacedPolicySerializer(many=True), filters=False)
    @action(detail=False, pagination_class=None)
    def order(self, request: Request) -> Response:
        """A cluster's policies in evaluation order, with their lints and what the newest audit found."""
        fields = validated(serializers.InClusterSerializer, request.query_params.dict())
        return Response(listing.in_order(support.cluster_of(signed_in(request), fields)))

    @extend_schema(
        parameters=[_CLUSTER, OpenApiParameter("team", description="Only this team's.")],
        responses={(200, "application/yaml"): OpenApiTypes.BINARY},
    )
    @action(detail=False)
    def export(self, request: Request) -> HttpResponse:
        """A cluster's policies as YAML. A team's are narrowed to its namespaces."""
        fields = validated(serializers.OfTeamSerializer, request.query_params.dict())
        cluster = support.cluster_of(signed_in(request), fields)
        return yaml_download(transfer.export(cluster, support.given_team(fields)))

    @extend_schema(
        parameters=[_IN_QUERY],
        request={"application/json": serializers.ImportPoliciesSerializer, "application/yaml": OpenApiTypes.STR},
        responses=serializers.ImportedSerializer,
    )
    @action(["post"], detail=False, url_path="import", url_name="import")
    def import_policies(self, request: Request) -> Response:
        """Creates and changes policies by name, all or nothing. Multipart files are taken too."""
        user = signed_in(request)
        access.require_writer(user)
        given, files = bodies.import_fields(request)
        fields = validated(serializers.ImportPoliciesSerializer, given)
        text = bodies.joined([fields[name] for name in ("yaml", "policy") if name in fields])
        cluster = support.cluster_of(user, fields)
        if fields["fromSnapshot"]:
            files.append(allocator.NamedBytes("snapshot", listing.snapshot_yaml(cluster).encode()))
        outcomes = transfer.import_policies(
            user,
            cluster,
            [*files, allocator.NamedBytes("", text.encode())],
            team=support.given_team(fields),
            prune=fields["prune"],
            overwrite=fields["overwrite"],
            dry_run=fields["dryRun"],
        )
        return Response(transfer.by_change(outcomes) | {"dryRun": fields["dryRun"]})

    @extend_schema(
        parameters=[_IN_QUERY],
        request={"application/json": serializers.DraftSerializer, "application/yaml": OpenApiTypes.STR},
        responses=serializers.CheckedPolicySerializer,
    )
    @action(["post"], detail=False)
    def check(self, request: Request) -> Response:
        """The errors that saving a draft would give, or its lints."""
        user = signed_in(request)
        access.require_writer(user)
        fields = validated(serializers.DraftSerializer, bodies.fields_of(request))
        cluster = support.cluster_of(user, fields)
        if not (draft := support.draft_of(user, cluster, fields)):
            raise ValidationError({"yaml": "Give `yaml`, the policy as text, or `policy`, an object."})
        return Response(previews.check(user, cluster, **draft))

    @extend_schema(
        parameters=[_IN_QUERY],
        request={"application/json": serializers.TryPodSerializer, "application/yaml": OpenApiTypes.STR},
        responses=OpenApiTypes.OBJECT,
    )
    @action(["post"], detail=False, url_path="try", url_name="try")
    def try_pod(self, request: Request) -> Response:
        """What the saved policies, with a draft among them if one is given, make of a pod. A bare body is the pod."""
        user = signed_in(request)
        user.require_editor()
        fields = validated(serializers.TryPodSerializer, bodies.fields_of(request, bare="pod"))
        cluster = support.cluster_of(user, fields)
        options = {"snapshot_id": fields.get("snapshot"), "requester": fields.get("requester")}
        draft = support.draft_of(user, cluster, fields)
        return Response(previews.try_pod(user, cluster, bodies.joined(fields["pod"]), **options, **draft))
