from django.urls import path

from dra_portal.runs import views

urlpatterns = [
    path("snapshots/<int:pk>/what-if/", views.what_if, name="what-if"),
    path("snapshots/<int:pk>/try-fix/", views.try_fix, name="try-fix"),
    path("runs/", views.history, name="runs"),
    path("runs/new-change/", views.add_change, name="add-change"),
    path("runs/<int:pk>/", views.run, name="run"),
    path("runs/<int:pk>/export/", views.export, name="export-run"),
    path("runs/<int:pk>/progress/", views.progress, name="run-progress"),
    path("runs/<int:pk>/cancel/", views.cancel, name="cancel-run"),
]
