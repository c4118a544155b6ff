from django.db.models import F, QuerySet
from django.http import HttpResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import viewsets
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from dra_portal.accounts.services import signed_in
from dra_portal.common.edits import IF_MATCH, if_match, with_etag
from dra_portal.common.serializers import validated
from dra_portal.enforcement import decisions, serializers, services
from dra_portal.enforcement.models import Decision
from dra_portal.enforcement.views import exported_file
from dra_portal.policies.views import find_cluster


class WebhookView(APIView):
    @extend_schema(responses=serializers.WebhookSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """Whether the cluster's admission webhook has a secret, and its `onUnknown`."""
        webhook = serializers.WebhookSerializer(services.webhook_of(find_cluster(request, pk))).data
        return with_etag(Response(webhook), webhook)

    @extend_schema(
        request=serializers.NewWebhookSecretSerializer, responses={201: serializers.WebhookConfigurationSerializer}
    )
    def post(self, request: Request, pk: int) -> Response:
        """Makes a secret in place of any old one, and shows it this once. For admins; 409 without an https address."""
        user, cluster = signed_in(request), find_cluster(request, pk)
        user.require_admin()
        fields = validated(serializers.NewWebhookSecretSerializer, request.data)
        return Response(services.issue(user, cluster, **fields), 201)

    @extend_schema(
        parameters=[IF_MATCH], request=serializers.WebhookSettingSerializer, responses=serializers.WebhookSerializer
    )
    def patch(self, request: Request, pk: int) -> Response:
        """Changes the webhook's `onUnknown`. For admins."""
        user, cluster = signed_in(request), find_cluster(request, pk)
        user.require_admin()
        with if_match(request, lambda: serializers.WebhookSerializer(services.webhook_of(cluster)).data):
            if value := validated(serializers.WebhookSettingSerializer, request.data).get("on_unknown"):
                services.set_on_unknown(user, cluster, value)
            return self.get(request, pk)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, pk: int) -> Response:
        """Revokes the secret. The setting and the log stay. For admins."""
        services.revoke(signed_in(request), find_cluster(request, pk))
        return Response(status=204)


class ExportView(APIView):
    @extend_schema(responses=serializers.AdmissionPoliciesSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """The cluster's policies as ValidatingAdmissionPolicies, with a report of what is left out or differs."""
        return Response(services.export(find_cluster(request, pk)))


class DownloadView(APIView):
    @extend_schema(responses={(200, "application/yaml"): OpenApiTypes.STR})
    def get(self, request: Request, pk: int) -> HttpResponse:
        """The same as YAML, for `kubectl apply`. The report is in its comments."""
        return exported_file(find_cluster(request, pk))


class DecisionViewSet(viewsets.ReadOnlyModelViewSet):
    """What the admission webhooks of your clusters answered, newest first."""

    queryset = Decision.objects.none()
    serializer_class = serializers.DecisionSerializer
    filterset_class = decisions.DecisionFilter

    def get_queryset(self) -> QuerySet[Decision]:
        return decisions.visible(signed_in(self.request)).annotate(cluster_name=F("cluster__name"))


urlpatterns = [
    path("clusters/<int:pk>/webhook/", WebhookView.as_view(), name="webhook"),
    path("clusters/<int:pk>/admission-policies/", ExportView.as_view(), name="admission-policies"),
    path("clusters/<int:pk>/admission-policies/download/", DownloadView.as_view(), name="download-admission-policies"),
]
