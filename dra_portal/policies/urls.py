from django.urls import path

from dra_portal.policies import views

urlpatterns = [
    path("clusters/<int:pk>/policies/", views.policies, name="policies"),
    path("clusters/<int:pk>/policies/deleted/", views.deleted_policies, name="deleted-policies"),
    path("clusters/<int:pk>/policies/settings/", views.change_defaults, name="policy-settings"),
    path("clusters/<int:pk>/policies/import/", views.import_policies, name="import-policies"),
    path("clusters/<int:pk>/policies/export/", views.export, name="export-policies"),
    path("clusters/<int:pk>/policies/impact/", views.impacts, name="policy-impacts"),
    path("clusters/<int:pk>/policies/audit/", views.start_audit, name="audit-policies"),
    path("clusters/<int:cluster_pk>/policies/new/", views.editor, name="new-policy"),
    path("clusters/<int:cluster_pk>/policies/new/check/", views.check, name="check-new-policy"),
    path("clusters/<int:cluster_pk>/policies/new/try/", views.try_pod, name="try-new-policy"),
    path("clusters/<int:cluster_pk>/policies/fields/", views.sync_fields, name="policy-fields"),
    path("clusters/<int:cluster_pk>/policies/starters/", views.offer_presets, name="policy-starters"),
    path("policies/<int:pk>/", views.policy, name="policy"),
    path("policies/<int:pk>/edit/", views.editor, name="edit-policy"),
    path("policies/<int:pk>/edit/check/", views.check, name="check-policy"),
    path("policies/<int:pk>/edit/try/", views.try_pod, name="try-policy"),
    path("policies/<int:pk>/delete/", views.delete, name="delete-policy"),
    path("policies/<int:pk>/delete/preview/", views.preview_deletion, name="preview-policy-deletion"),
    path("policies/<int:pk>/revisions/<int:number>/", views.revision, name="policy-revision"),
    path("policies/<int:pk>/revisions/<int:number>/rollback/", views.roll_back, name="roll-back-policy"),
    path("policies/impact/<int:pk>/", views.result, name="policy-impact"),
    path("policies/impact/<int:pk>/progress/", views.progress, name="policy-impact-progress"),
    path("policies/impact/<int:pk>/cancel/", views.cancel, name="cancel-policy-impact"),
]
