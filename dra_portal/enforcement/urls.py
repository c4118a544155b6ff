from django.urls import path, re_path

from dra_portal.enforcement import views

urlpatterns = [
    # An API server follows no redirect, so the slash is optional. With `$`, Django matches the whole path.
    re_path(r"admission/(?P<secret>[^/]+)/(?P<mode>mutate|validate)/?$", views.admission, name="admission"),
    path("clusters/<int:pk>/enforcement/", views.webhook, name="webhook"),
    path("clusters/<int:pk>/enforcement/revoke/", views.revoke, name="revoke-webhook"),
    path("clusters/<int:pk>/enforcement/setting/", views.change_setting, name="webhook-setting"),
    path("clusters/<int:pk>/enforcement/decisions/", views.log, name="decisions"),
    path("clusters/<int:pk>/enforcement/export/", views.export, name="admission-policies"),
    path("clusters/<int:pk>/enforcement/export/download/", views.download, name="download-admission-policies"),
]
