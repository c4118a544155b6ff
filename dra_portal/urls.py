from django.urls import include, path

from dra_portal import monitoring

urlpatterns = [
    path("", include("dra_portal.snapshots.urls")),
    path("", include("dra_portal.diagnoses.urls")),
    path("", include("dra_portal.runs.urls")),
    path("", include("dra_portal.plans.urls")),
    path("", include("dra_portal.workbench.urls")),
    path("", include("dra_portal.workloads.urls")),
    path("", include("dra_portal.accounts.urls")),
    path("", include("dra_portal.teams.urls")),
    path("", include("dra_portal.policies.urls")),
    path("", include("dra_portal.enforcement.urls")),
    path("", include("dra_portal.stages.urls")),
    path("", include("dra_portal.collecting.urls")),
    path("api/v1/", include("dra_portal.api")),
    path("healthz", monitoring.healthz, name="healthz"),
    path("readyz", monitoring.readyz, name="readyz"),
    path("metrics", monitoring.metrics, name="metrics"),
]

handler400 = "dra_portal.common.errors.bad_request"
handler403 = "dra_portal.common.errors.forbidden"
handler404 = "dra_portal.common.errors.not_found"
handler500 = "dra_portal.common.errors.server_error"
