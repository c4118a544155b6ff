"""The routes under /api/v1/."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from drf_spectacular.views import SpectacularAPIView
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.routers import DefaultRouter

from dra_portal.accounts import api as accounts
from dra_portal.collecting import api as collecting
from dra_portal.common.middleware import CONTENT_SECURITY_POLICY
from dra_portal.diagnoses import latest_api
from dra_portal.diagnoses.api import SnapshotViewSet
from dra_portal.enforcement import api as enforcement
from dra_portal.plans.api import PlanViewSet
from dra_portal.policies import api as policies
from dra_portal.runs.api import RunViewSet
from dra_portal.snapshots.api import ClusterViewSet
from dra_portal.stages import api as stages
from dra_portal.teams import api as teams
from dra_portal.workbench import api as workbench
from dra_portal.workloads import api as workloads

app_name = "api"

router = DefaultRouter()
router.include_format_suffixes = False
router.register("clusters", ClusterViewSet, "cluster")
router.register("snapshots", SnapshotViewSet, "snapshot")
router.register("runs", RunViewSet, "run")
router.register("plans", PlanViewSet, "plan")
router.register("tokens", accounts.TokenViewSet, "token")
router.register("users", accounts.UserViewSet, "user")
router.register("audit", accounts.AuditViewSet, "audit")
router.register("teams", teams.TeamViewSet, "team")
router.register("policies/impact", policies.ImpactViewSet, "impact")
router.register("policies", policies.PolicyViewSet, "policy")
router.register("decisions", enforcement.DecisionViewSet, "decision")
router.register("collections", collecting.CollectionViewSet, "collection")


@login_not_required
def docs(request: HttpRequest) -> HttpResponse:
    response = render(request, "api_docs.html")
    # Swagger UI colours its examples with style attributes.
    response["Content-Security-Policy"] = f"{CONTENT_SECURITY_POLICY}; style-src-attr 'unsafe-inline'"
    return response


urlpatterns = [
    path("schema/", SpectacularAPIView.as_view(content_negotiation_class=DefaultContentNegotiation), name="schema"),
    path("docs/", docs, name="docs"),
    *latest_api.urlpatterns,
    *workbench.urlpatterns,
    *workloads.urlpatterns,
    *enforcement.urlpatterns,
    *stages.urlpatterns,
    *router.urls,
]
