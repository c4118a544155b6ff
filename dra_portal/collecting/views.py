from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from dra_portal.accounts.services import signed_in
from dra_portal.collecting import services
from dra_portal.common.errors import Conflict
from dra_portal.snapshots import access


def status(request: HttpRequest, pk: int) -> HttpResponse:
    """Polled while a collection is running. Its end reloads the page, which may have a new snapshot."""
    cluster = get_object_or_404(access.clusters(signed_in(request)), pk=pk)
    if hasattr(cluster, "schedule") and cluster.schedule.under_way:
        return render(request, "collecting/status.html", {"cluster": cluster})
    return HttpResponseClientRefresh()


@require_POST
def collect(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = get_object_or_404(access.clusters(signed_in(request)), pk=pk)
    try:
        services.collect_now(signed_in(request), cluster)
    except Conflict as error:
        messages.warning(request, str(error))
    return redirect("cluster", pk)
