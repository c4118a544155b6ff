from django.urls import path

from dra_portal.workloads import views

urlpatterns = [
    path("search/", views.search_page, name="search"),
    path("clusters/<int:pk>/workloads/<name:kind>/<name:namespace>/<name:name>/", views.workload, name="workload"),
    *(
        path(f"clusters/<int:pk>/{route}/", views.of_latest, {"route": route}, name=f"latest-{route}")
        for route in ("stuck", "what-if", "plans")
    ),
]
