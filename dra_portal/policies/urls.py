from django.urls import path

from dra_portal.policies import editor_views, impact_views, views

urlpatterns = [
    path("clusters/<int:pk>/policies/", views.policies, name="policies"),
    path("clusters/<int:pk>/policies/deleted/", views.deleted_policies, name="deleted-policies"),
    path("clusters/<int:pk>/policies/settings/", views.change_defaults, name="policy-settings"),
    path("clusters/<int:pk>/policies/import/", views.import_policies, name="import-policies"),
    path("clusters/<int:pk>/policies/export/", views.export, name="export-policies"),
    path("clusters/<int:pk>/policies/impact/", impact_views.impacts, name="policy-impacts"),
    path("clusters/<int:pk>/policies/audit/", impact_views.start_audit, name="audit-policies"),
    path("clusters/<int:cluster_pk>/policies/new/", editor_views.editor, name="new-policy"),
    path("clusters/<int:cluster_pk>/policies/new/check/", editor_views.check, name="check-new-policy"),
    path("clusters/<int:cluster_pk>/policies/new/try/", editor_views.try_pod, name="try-new-policy"),
    path("clusters/<int:cluster_pk>/policies/fields/", editor_views.sync_fields, name="policy-fields"),
    path("clusters/<int:cluster_pk>/policies/starters/", editor_views.offer_starters, name="policy-starters"),
    path("policies/<int:pk>/", views.policy, name="policy"),
    path("policies/<int:pk>/edit/", editor_views.editor, name="edit-policy"),
    path("policies/<int:pk>/edit/check/", editor_views.check, name="check-policy"),
    path("policies/<int:pk>/edit/try/", editor_views.try_pod, name="try-policy"),
    path("policies/<int:pk>/delete/", views.delete, name="delete-policy"),
    path("policies/<int:pk>/delete/preview/", impact_views.preview_deletion, name="preview-policy-deletion"),
    path("policies/<int:pk>/revisions/<int:number>/", views.revision, name="policy-revision"),
    path("policies/<int:pk>/revisions/<int:number>/rollback/", views.roll_back, name="roll-back-policy"),
    path("policies/impact/<int:pk>/", impact_views.result, name="policy-impact"),
    path("policies/impact/<int:pk>/progress/", impact_views.progress, name="policy-impact-progress"),
    path("policies/impact/<int:pk>/cancel/", impact_views.cancel, name="cancel-policy-impact"),
]
