"""The audit log's page and API, which take the same filters."""

import django_filters
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from rest_framework import serializers, viewsets

from dra_portal.accounts import audit
from dra_portal.accounts.models import AuditEntry
from dra_portal.accounts.services import signed_in
from dra_portal.common.filters import MomentFilter
from dra_portal.common.pages import page_of, render_list

_MENUS = ("action", "actor", "cluster")


class AuditFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(method="search", help_text="Text in any column.")
    actor = django_filters.CharFilter()
    action = django_filters.CharFilter()
    subject = django_filters.CharFilter()
    cluster = django_filters.CharFilter()
    since = MomentFilter("at", "gte")
    until = MomentFilter("at", "lt")

    def search(self, entries: QuerySet[AuditEntry], field: str, text: str) -> QuerySet[AuditEntry]:
        return audit.search(entries, text)


class AuditEntrySerializer(serializers.ModelSerializer):
    actor = serializers.CharField(help_text="Empty for the portal, its command line, or someone not signed in.")
    token = serializers.CharField(help_text="The name of the token that the actor used, if any.")

    class Meta:
        model = AuditEntry
        fields = ("id", "at", "actor", "token", "action", "subject", "cluster", "detail")


class AuditViewSet(viewsets.ReadOnlyModelViewSet):
    """Who changed what, newest first. For admins."""

    queryset = AuditEntry.objects.none()
    serializer_class = AuditEntrySerializer
    filterset_class = AuditFilter

    def get_queryset(self) -> QuerySet[AuditEntry]:
        return audit.entries(signed_in(self.request))


def audit_log(request: HttpRequest) -> HttpResponse:
    entries = audit.entries(signed_in(request))
    filters = AuditFilter(request.GET, entries)
    context = {
        "page": page_of(request, filters.qs if filters.is_valid() else entries.none()),
        "problems": filters.errors.items(),
        "menus": [
            {"name": name, "label": name.title(), "chosen": request.GET.get(name), "choices": _values(entries, name)}
            for name in _MENUS
        ],
        "chips": [(name, request.GET[name]) for name in ("subject", "since", "until") if request.GET.get(name)],
    }
    return render_list(request, "accounts/audit.html", context)


def _values(entries: QuerySet[AuditEntry], column: str) -> QuerySet:
    return entries.exclude(**{column: ""}).order_by(column).values_list(column, flat=True).distinct()
