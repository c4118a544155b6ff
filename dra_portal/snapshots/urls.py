from django.urls import path

from dra_portal.snapshots import cluster_views, views

urlpatterns = [
    path("", cluster_views.clusters, name="clusters"),
    path("upload/", cluster_views.upload, name="upload"),
    path("clusters/<int:pk>/", cluster_views.cluster, name="cluster"),
    path("clusters/<int:pk>/settings/", cluster_views.edit_cluster, name="edit-cluster"),
    path("clusters/<int:pk>/delete/", cluster_views.delete_cluster, name="delete-cluster"),
    path("snapshots/<int:pk>/", views.stuck, name="snapshot"),
    path("snapshots/<int:pk>/explanation/", views.explanation, name="explanation"),
    path("snapshots/<int:pk>/findings/", views.findings, name="findings"),
    path("snapshots/<int:pk>/inventory/", views.inventory, name="inventory"),
    path("snapshots/<int:pk>/devices/", views.devices, name="devices"),
    path("snapshots/<int:pk>/nodes/", views.nodes, name="nodes"),
    path("snapshots/<int:pk>/claims/", views.claims, name="claims"),
    path("snapshots/<int:pk>/progress/", views.progress, name="snapshot-progress"),
    path("snapshots/<int:pk>/cancel/", views.cancel, name="cancel-snapshot"),
    path("snapshots/<int:pk>/delete/", views.delete, name="delete-snapshot"),
]
