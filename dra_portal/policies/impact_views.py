"""Pages about audits and previews."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from dra_portal.accounts.services import signed_in
from dra_portal.common.pages import page_of
from dra_portal.jobs import services as jobs
from dra_portal.jobs import views as job_views
from dra_portal.jobs.models import State
from dra_portal.policies import access, history, impact, impact_page
from dra_portal.policies.forms import SnapshotForm
from dra_portal.policies.models import Impact, Question
from dra_portal.policies.views import find_cluster, find_policy, posted, refusals_as_messages


def _find(request: HttpRequest, pk: int) -> Impact:
    return get_object_or_404(access.impacts(signed_in(request)), pk=pk)


def impacts(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = find_cluster(request, pk)
    found = access.listed_impacts(signed_in(request)).filter(snapshot__cluster=cluster)
    superseded = {"job__state": State.CANCELLED, "job__created_by": None}
    context = {
        "cluster": cluster,
        "page": page_of(request, found.exclude(**superseded)),
        "snapshot": impact.snapshots_of(cluster).first(),
    }
    return render(request, "policies/impacts.html", context)


def result(request: HttpRequest, pk: int) -> HttpResponse:
    user, shown = signed_in(request), _find(request, pk)
    cluster, policy = shown.snapshot.cluster, shown.policy
    context = {
        "cluster": cluster,
        "impact": shown,
        "policy": policy,
        "outdated": impact.is_outdated(shown, cluster),
        "newer": shown.snapshot.superseded_by(),
        "may_change": not shown.is_audit and access.may_apply(user, shown),
        **job_views.context_of(request, shown.job),
    }
    if shown.question == Question.DRAFT:
        base = policy.revisions.filter(number=shown.base).first() if policy and shown.base else None
        context["diff"] = history.Diff(history.text_of(base), shown.text, "saved", "draft")
        context["idle"] = all(each["metadata"]["name"] != shown.name for each in shown.inputs["policies"])
    if shown.result:
        context |= impact_page.context(shown)
    return render(request, "policies/impact.html", context)


def _show(started: Impact) -> HttpResponse:
    jobs.wait(started.job, job_views.QUICK_SECONDS)
    return redirect("policy-impact", started.pk)


@require_POST
def start_audit(request: HttpRequest, pk: int) -> HttpResponse:
    user, cluster = signed_in(request), find_cluster(request, pk)
    user.require_editor()
    with refusals_as_messages(request):
        snapshot = impact.chosen_snapshot(cluster, posted(SnapshotForm(request.POST))["snapshot"])
        return _show(impact.start_audit(user, snapshot))
    return redirect("policies", pk)


@require_POST
def preview_deletion(request: HttpRequest, pk: int) -> HttpResponse:
    user, policy = signed_in(request), find_policy(request, pk)
    access.require_owner(user, policy.owner)
    with refusals_as_messages(request):
        snapshot = impact.chosen_snapshot(policy.cluster, posted(SnapshotForm(request.POST))["snapshot"])
        return _show(impact.preview_deletion(user, snapshot, policy))
    return redirect("policy", pk)


def progress(request: HttpRequest, pk: int) -> HttpResponse:
    return job_views.poll(request, get_object_or_404(access.listed_impacts(signed_in(request)), pk=pk).job)


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    job_views.cancel(request, _find(request, pk).job)
    return redirect("policy-impact", pk)
