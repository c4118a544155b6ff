"""The routes under /api/v1/."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from drf_spectacular.views import SpectacularAPIView
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.routers import DefaultRouter

from dra_portal.accounts.api import TokenViewSet, UserViewSet
from dra_portal.common.middleware import CONTENT_SECURITY_POLICY
from dra_portal.runs.api import RunViewSet
from dra_portal.snapshots.api import ClusterViewSet, SnapshotViewSet
from dra_portal.workbench import api as workbench

app_name = "api"

router = DefaultRouter()
router.include_format_suffixes = False
router.register("clusters", ClusterViewSet, "cluster")
router.register("snapshots", SnapshotViewSet, "snapshot")
router.register("runs", RunViewSet, "run")
router.register("tokens", TokenViewSet, "token")
router.register("users", UserViewSet, "user")


@login_not_required
def docs(request: HttpRequest) -> HttpResponse:
    response = render(request, "api_docs.html")
    # Swagger UI colours its examples with style attributes.
    response["Content-Security-Policy"] = f"{CONTENT_SECURITY_POLICY}; style-src-attr 'unsafe-inline'"
    return response


urlpatterns = [
    path("schema/", SpectacularAPIView.as_view(content_negotiation_class=DefaultContentNegotiation), name="schema"),
    path("docs/", docs, name="docs"),
    *workbench.urlpatterns,
    *router.urls,
]
