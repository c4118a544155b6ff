from django.urls import path

from dra_portal.collecting import views

urlpatterns = [
    path("clusters/<int:pk>/collection/", views.status, name="collection-status"),
    path("clusters/<int:pk>/collect/", views.collect, name="collect"),
]
