from django.urls import path

from dra_portal.teams import views
from dra_portal.teams.sso import views as sso

urlpatterns = [
    path("teams/", views.teams, name="teams"),
    path("teams/new/", views.edit_team, name="new-team"),
    path("teams/<int:pk>/", views.edit_team, name="edit-team"),
    path("teams/<int:pk>/delete/", views.delete_team, name="delete-team"),
    path("sso/", sso.start, name="sso"),
    path("sso/callback/", sso.callback, name="sso-callback"),
]
