"""The editor, and the fragments that it asks for as one types."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_POST

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.jobs import services as jobs
from dra_portal.jobs.views import QUICK_SECONDS
from dra_portal.policies import access, fields, history, impact, previews, services, starters
from dra_portal.policies.forms import EditorForm, OwnerForm
from dra_portal.policies.models import Policy, Question
from dra_portal.policies.refusals import Refused, Stale, problem
from dra_portal.policies.views import find_cluster, find_policy, posted
from dra_portal.snapshots.models import Cluster

EditorView = Callable[[HttpRequest, Cluster, Policy | None], HttpResponse]


def of_a_draft(view: EditorView) -> Callable[..., HttpResponse]:
    """For a route of a policy (`pk`), or of a cluster that is to get a new one (`cluster_pk`)."""

    @wraps(view)
    def found(request: HttpRequest, pk: int | None = None, cluster_pk: int = 0) -> HttpResponse:
        policy = None if pk is None else find_policy(request, pk)
        cluster = policy.cluster if policy else find_cluster(request, cluster_pk)
        access.require_writer(signed_in(request))
        return view(request, cluster, policy)

    return found


@of_a_draft
def editor(request: HttpRequest, cluster: Cluster, policy: Policy | None) -> HttpResponse:
    user = signed_in(request)
    if request.method != "POST":
        if policy:
            access.require_owner(user, policy.owner)
        return _page(request, cluster, policy, EditorForm(user, cluster, initial=_initial(request, cluster, policy)))
    form = EditorForm(user, cluster, request.POST)
    if not form.is_valid():
        return _page(request, cluster, policy, form)
    try:
        return (_preview if "preview" in request.POST else _save)(request, cluster, policy, form.cleaned_data)
    except Refused as refusal:
        return _page(request, cluster, policy, form, 403 if refusal.forbidden else 200, errors=refusal.errors)
    except PermissionDenied as error:  # the right may have been taken away while they typed
        return _page(request, cluster, policy, form, 403, errors=[problem(str(error))], read_only=True)
    except Stale as stale:
        again = EditorForm(user, cluster, request.POST.dict() | {"base": stale.policy.revision})
        theirs, yours = history.of_conflict(stale)
        return _page(request, cluster, stale.policy, again, 409, stale=stale, theirs=theirs, yours=yours)


def _page(
    request: HttpRequest, cluster: Cluster, policy: Policy | None, form: EditorForm, status: int = 200, **more: Any
) -> HttpResponse:
    context = {"cluster": cluster, "policy": policy, "form": form, "sections": fields.SECTIONS}
    return render(request, "policies/editor.html", context | more, status=status)


def _initial(request: HttpRequest, cluster: Cluster, policy: Policy | None) -> dict[str, Any]:
    """The policy as it is, one of its revisions (`?revision=`), or the draft of a preview (`?draft=`)."""
    user = signed_in(request)
    own = access.teams(user)
    team = policy.owner if policy else None if user.is_admin else own.filter(namespaces__cluster=cluster).first()
    team = team or (None if user.is_admin else own.first())
    namespace = next(iter(team.namespaces_in(cluster)), "default") if team else "default"
    initial = {
        "manifests": policy.text if policy else starters.blank(team),
        "team": team.name if team else "",
        "base": policy.revision if policy else None,
        "pod": render_to_string("policies/pod.yaml", {"namespace": namespace}),
    }
    if policy and "revision" in request.GET:
        earlier = get_object_or_404(policy.revisions, number=_number(request, "revision"))
        return initial | {"manifests": earlier.text, "team": earlier.team.name if earlier.team else initial["team"]}
    if "draft" in request.GET:
        drafts = access.impacts(user).filter(snapshot__cluster=cluster, question=Question.DRAFT, policy=policy)
        asked = get_object_or_404(drafts, pk=_number(request, "draft"))
        return initial | {"manifests": asked.text, "team": asked.team_name, "base": asked.base, "note": asked.note}
    return initial


def _number(request: HttpRequest, name: str) -> int:
    text = request.GET.get(name, "")
    if not text.isdecimal() or len(text) > 18:
        raise Http404
    return int(text)


def _save(request: HttpRequest, cluster: Cluster, policy: Policy | None, asked: dict[str, Any]) -> HttpResponse:
    # A form that has lost its base is taken as stale, never as the latest.
    options = {"team": asked["team"], "policy": policy, "base": asked["base"] or 0, "note": asked["note"]}
    saved = services.save_policy(signed_in(request), cluster, asked["manifests"], **options)
    same = saved.revision == asked["base"]
    messages.success(request, "Nothing has changed." if same else f"{saved} is saved as revision {saved.revision}.")
    return redirect("policy", saved.pk)


def _preview(request: HttpRequest, cluster: Cluster, policy: Policy | None, asked: dict[str, Any]) -> HttpResponse:
    user = signed_in(request)
    access.require_owner(user, policy.owner if policy else asked["team"])
    options = {"team": asked["team"], "policy": policy, "base": asked["base"], "note": asked["note"]}
    started = impact.preview(user, impact.chosen_snapshot(cluster, asked["snapshot"]), asked["manifests"], **options)
    jobs.wait(started.job, QUICK_SECONDS)
    return redirect("policy-impact", started.pk)


def _first_error(form: EditorForm) -> str:
    name, errors = next(iter(form.errors.items()))
    return f"{form.fields[name].label or name}: {errors[0]}"


@require_POST
@of_a_draft
def check(request: HttpRequest, cluster: Cluster, policy: Policy | None) -> HttpResponse:
    user = signed_in(request)
    form = EditorForm(user, cluster, request.POST)
    if not form.is_valid():
        return render(request, "policies/problems.html", {"errors": [problem(_first_error(form))]})
    checked = previews.check(user, cluster, form.cleaned_data["manifests"], form.cleaned_data["team"], policy)
    return render(request, "policies/problems.html", checked)


@require_POST
@of_a_draft
def try_pod(request: HttpRequest, cluster: Cluster, policy: Policy | None) -> HttpResponse:
    user = signed_in(request)
    form = EditorForm(user, cluster, request.POST)
    if not form.is_valid():
        return render(request, "policies/trial.html", {"errors": [problem(_first_error(form))]})
    asked = form.cleaned_data
    draft = {"text": asked["manifests"], "team": asked["team"], "policy": policy}
    try:
        result = previews.try_pod(
            user, cluster, asked["pod"], snapshot_id=asked["snapshot"], requester=form.requester(), **draft
        )
    except Refused as refusal:
        return render(request, "policies/trial.html", {"errors": refusal.errors})
    trace = mark_safe(allocator.render_policy(result, "html"))
    return render(request, "policies/trial.html", {"result": result, "trace": trace})


@require_POST
@of_a_draft
def sync_fields(request: HttpRequest, cluster: Cluster, policy: Policy | None) -> HttpResponse:
    text, path, line = (request.POST.get(name, "") for name in ("manifests", "path", "line"))
    if path and path not in fields.FIELDS:
        raise BadRequest
    return JsonResponse(fields.in_step(text, path, line))


@of_a_draft
def offer_starters(request: HttpRequest, cluster: Cluster, policy: Policy | None) -> HttpResponse:
    team = posted(OwnerForm(signed_in(request), request.GET))["team"]
    return render(request, "workbench/examples.html", {"examples": starters.starters(cluster, team)})
