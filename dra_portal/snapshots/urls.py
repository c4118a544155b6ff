from django.urls import path, register_converter

from dra_portal.common.converters import NameConverter
from dra_portal.snapshots import cluster_views, dashboard_views, list_views, views

register_converter(NameConverter, "name")

urlpatterns = [
    path("", cluster_views.clusters, name="clusters"),
    path("upload/", cluster_views.upload, name="upload"),
    path("clusters/<int:pk>/", cluster_views.cluster, name="cluster"),
    path("clusters/<int:pk>/settings/", cluster_views.edit_cluster, name="edit-cluster"),
    path("clusters/<int:pk>/delete/", cluster_views.delete_cluster, name="delete-cluster"),
    path("snapshots/<int:pk>/", dashboard_views.overview, name="snapshot"),
    path("snapshots/<int:pk>/stuck/", list_views.stuck, name="stuck"),
    path("snapshots/<int:pk>/findings/", list_views.findings, name="findings"),
    path("snapshots/<int:pk>/inventory/", list_views.inventory, name="inventory"),
    path("snapshots/<int:pk>/devices/", list_views.devices, name="devices"),
    path("snapshots/<int:pk>/nodes/", list_views.nodes, name="nodes"),
    path("snapshots/<int:pk>/nodes/<name:name>/", dashboard_views.node, name="node"),
    path("snapshots/<int:pk>/pools/", list_views.pools, name="pools"),
    path("snapshots/<int:pk>/classes/", list_views.classes, name="classes"),
    path("snapshots/<int:pk>/claims/", list_views.claims, name="claims"),
    path("snapshots/<int:pk>/changes/", dashboard_views.changes, name="changes"),
    path("snapshots/<int:pk>/progress/", views.progress, name="snapshot-progress"),
    path("snapshots/<int:pk>/cancel/", views.cancel, name="cancel-snapshot"),
    path("snapshots/<int:pk>/pin/", views.pin, {"pinned": True}, name="pin-snapshot"),
    path("snapshots/<int:pk>/unpin/", views.pin, {"pinned": False}, name="unpin-snapshot"),
    path("snapshots/<int:pk>/delete/", views.delete, name="delete-snapshot"),
]
