from django.urls import path

from dra_portal.workbench import views

urlpatterns = [
    path("snapshots/<int:pk>/explanation/", views.explanation, name="explanation"),
    path("snapshots/<int:pk>/what-if/check/", views.check_manifests, name="check-manifests"),
    path("snapshots/<int:pk>/what-if/examples/", views.examples, name="examples"),
    path("snapshots/<int:pk>/what-if/builder/", views.claim_builder, name="claim-builder"),
    path("snapshots/<int:pk>/cel/", views.cel, name="cel"),
]
