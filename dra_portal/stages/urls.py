from django.urls import path

from dra_portal.stages import views

urlpatterns = [
    path("clusters/<int:pk>/stages/", views.settings, name="stage-settings"),
    path("clusters/<int:pk>/catalogue/", views.catalogue, name="catalogue"),
    path("clusters/<int:pk>/catalogue/file/", views.download, name="download-catalogue"),
    path("clusters/<int:pk>/catalogue/remove/", views.remove, name="remove-catalogue"),
    path("clusters/<int:pk>/catalogue/forget/", views.forget, name="forget-types"),
    path("snapshots/<int:pk>/queues/", views.queue_list, name="queues"),
]
