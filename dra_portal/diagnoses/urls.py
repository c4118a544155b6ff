from django.urls import path, register_converter

from dra_portal.common.pages import NameConverter
from dra_portal.diagnoses import metrics, views

register_converter(NameConverter, "name")

urlpatterns = [
    path("metrics/clusters", metrics.clusters, name="cluster-metrics"),
    path("snapshots/<int:pk>/", views.overview, name="snapshot"),
    path("snapshots/<int:pk>/nodes/<name:name>/", views.node, name="node"),
    path("snapshots/<int:pk>/changes/", views.changes, name="changes"),
    path("snapshots/<int:pk>/diagnose/", views.diagnose, name="diagnose-again"),
]
