from django.urls import path

from dra_portal.plans import views

urlpatterns = [
    path("snapshots/<int:pk>/plans/", views.plans, name="plans"),
    path("plans/<int:pk>/", views.plan, name="plan"),
    path("plans/<int:pk>/export/", views.export, name="export-plan"),
    path("plans/<int:pk>/progress/", views.progress, name="plan-progress"),
    path("plans/<int:pk>/cancel/", views.cancel, name="cancel-plan"),
]
