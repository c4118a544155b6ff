from django.urls import path

from dra_portal.snapshots import views

urlpatterns = [
    path("", views.clusters, name="clusters"),
    path("upload/", views.upload, name="upload"),
    path("clusters/<int:pk>/", views.cluster, name="cluster"),
    path("clusters/<int:pk>/settings/", views.edit_cluster, name="edit-cluster"),
    path("clusters/<int:pk>/delete/", views.delete_cluster, name="delete-cluster"),
    path("snapshots/<int:pk>/stuck/", views.stuck, name="stuck"),
    path("snapshots/<int:pk>/findings/", views.findings, name="findings"),
    path("snapshots/<int:pk>/inventory/", views.inventory, name="inventory"),
    path("snapshots/<int:pk>/devices/", views.devices, name="devices"),
    path("snapshots/<int:pk>/nodes/", views.nodes, name="nodes"),
    path("snapshots/<int:pk>/pools/", views.pools, name="pools"),
    path("snapshots/<int:pk>/classes/", views.classes, name="classes"),
    path("snapshots/<int:pk>/claims/", views.claims, name="claims"),
    path("snapshots/<int:pk>/progress/", views.progress, name="snapshot-progress"),
    path("snapshots/<int:pk>/newer/", views.newer, name="newer"),
    path("snapshots/<int:pk>/cancel/", views.cancel, name="cancel-snapshot"),
    path("snapshots/<int:pk>/pin/", views.pin, {"pinned": True}, name="pin-snapshot"),
    path("snapshots/<int:pk>/unpin/", views.pin, {"pinned": False}, name="unpin-snapshot"),
    path("snapshots/<int:pk>/delete/", views.delete, name="delete-snapshot"),
]
