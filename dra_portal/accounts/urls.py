from django.contrib.auth.views import LogoutView
from django.urls import path

from dra_portal.accounts import sign_in, views

urlpatterns = [
    path("sign-in/", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("password/", views.ChangePassword.as_view(), name="password"),
    path("tokens/", views.tokens, name="tokens"),
    path("tokens/<int:pk>/revoke/", views.revoke_token, name="revoke-token"),
    path("users/", views.users, name="users"),
    path("users/new/", views.edit_user, name="new-user"),
    path("users/<int:pk>/", views.edit_user, name="edit-user"),
    path("users/<int:pk>/reset-password/", views.reset_password, name="reset-password"),
    path("audit/", views.audit_log, name="audit"),
]
