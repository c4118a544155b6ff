"""The pages about policies: the list, one policy with its history, the editor, and previews."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_POST

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common.edits import edits, is_outdated
from dra_portal.common.errors import Conflict, Refused, problem
from dra_portal.common.pages import as_download, page_of
from dra_portal.jobs import services as jobs
from dra_portal.jobs import views as job_views
from dra_portal.jobs.models import State
from dra_portal.jobs.views import QUICK_SECONDS
from dra_portal.policies import access, fields, history, impact, listing, presets, previews, services, transfer
from dra_portal.policies.forms import (
    OFFERED_SNAPSHOTS,
    BaseRevisionForm,
    DefaultsForm,
    EditorForm,
    ImportForm,
    OwnerForm,
    SnapshotForm,
)
from dra_portal.policies.models import Impact, Policy, Question, Stale
from dra_portal.snapshots import access as snapshot_access
from dra_portal.snapshots.models import Cluster
from dra_portal.snapshots.services import named_bytes
from dra_portal.teams.models import Team

EditorView = Callable[[HttpRequest, Cluster, Policy | None], HttpResponse]
# The effects in the order in which they are shown, with their titles. True marks those that do harm.
_EFFECTS = {
    "denied": ("Would be denied", True),
    "newlyDenied": ("Newly denied", True),
    "unschedulable": ("Would no longer schedule", True),
    "unknown": ("May no longer schedule", True),
    "newlyAllowed": ("Newly allowed", False),
    "changed": ("Changed", False),
    "warned": ("Warned", False),
    "newlyWarned": ("Newly warned", False),
    "audited": ("Recorded for audit", False),
    "newlyAudited": ("Newly recorded for audit", False),
    "undetermined": ("Cannot be previewed", False),
}
_SHOWN_WHEN_NONE = ("denied", "warned", "newlyDenied", "unschedulable", "newlyAllowed", "changed")


def find_cluster(request: HttpRequest, pk: int) -> Cluster:
    return get_object_or_404(snapshot_access.clusters(signed_in(request)), pk=pk)


def _own_part_of(request: HttpRequest, pk: int) -> Cluster:
    """The cluster, which is open to its tenants too."""
    user = signed_in(request)
    return snapshot_access.as_seen_by(user, get_object_or_404(snapshot_access.reachable_clusters(user), pk=pk))


def find_policy(request: HttpRequest, pk: int) -> Policy:
    policy = get_object_or_404(access.policies(signed_in(request)), pk=pk)
    snapshot_access.as_seen_by(signed_in(request), policy.cluster)
    return policy


def posted(form: forms.Form) -> dict[str, Any]:
    """For a form that the user cannot get wrong."""
    if not form.is_valid():
        raise BadRequest
    return form.cleaned_data


@contextmanager
def refusals_as_messages(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except (Refused, Conflict) as error:
        messages.error(request, str(error))


def policies(request: HttpRequest, pk: int) -> HttpResponse:
    user, cluster = signed_in(request), _own_part_of(request, pk)
    audit = impact.newest_audit(cluster)
    defaults = DefaultsForm.current(cluster)
    context = {
        "cluster": cluster,
        "rows": listing.in_order(cluster),
        "own_teams": set(access.teams(user).values_list("name", flat=True)),
        "may_write": access.may_write(user),
        "audit": audit,
        "outdated": audit and impact.is_outdated(audit),
        "snapshot": impact.snapshots_of(cluster).first(),
        "defaults": defaults,
        "form": DefaultsForm(initial=defaults),
    }
    return render(request, "policies/list.html", context)


def deleted_policies(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = _own_part_of(request, pk)
    found = access.policies(signed_in(request)).filter(cluster=cluster, deleted=True).order_by("-updated_at")
    return render(request, "policies/deleted.html", {"cluster": cluster, "page": page_of(request, found)})


@require_POST
@edits
def change_defaults(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = _own_part_of(request, pk)
    signed_in(request).require_admin()
    form = DefaultsForm(request.POST, initial=DefaultsForm.current(cluster))
    if not is_outdated(request, form):
        with refusals_as_messages(request):
            services.change_defaults(signed_in(request), cluster, posted(form))
            messages.success(request, "The settings are saved.")
    return redirect("policies", pk)


def _policy_context(request: HttpRequest, policy: Policy) -> dict[str, Any]:
    return {
        "cluster": policy.cluster,
        "policy": policy,
        "may_change": access.may_change(signed_in(request), policy),
        "snapshots": impact.snapshots_of(policy.cluster)[:OFFERED_SNAPSHOTS],
    }


def policy(request: HttpRequest, pk: int) -> HttpResponse:
    policy = find_policy(request, pk)
    rows = [] if policy.deleted else listing.in_order(policy.cluster)
    context = {
        "row": next((each for each in rows if each["id"] == policy.pk), None),
        "namespaces": policy.team.namespaces_in(policy.cluster) if policy.team else [],
        "page": page_of(request, policy.revisions.defer("text"), 20),
    }
    return render(request, "policies/policy.html", _policy_context(request, policy) | context)


def revision(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    policy = find_policy(request, pk)
    shown, latest = get_object_or_404(policy.revisions, number=number), policy.revisions.get(number=policy.revision)
    previous = history.previous(shown)
    context = {
        "revision": shown,
        "previous": previous,
        "diff": history.between(previous, shown),
        "latest": latest,
        "undoing": history.between(latest, shown),
    }
    return render(request, "policies/revision.html", _policy_context(request, policy) | context)


def _conflict(request: HttpRequest, stale: Stale) -> HttpResponse:
    context = {"stale": stale, "theirs": history.of_conflict(stale)[0]}
    return render(request, "policies/stale.html", _policy_context(request, stale.policy) | context, status=409)


@require_POST
def roll_back(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    policy, base = find_policy(request, pk), posted(BaseRevisionForm(request.POST))["base"]
    try:
        with refusals_as_messages(request):
            saved = services.roll_back(signed_in(request), policy, number, base)
            messages.success(request, f"{saved.name} is back at revision {number}, as revision {saved.revision}.")
    except Stale as stale:
        return _conflict(request, stale)
    return redirect("policy", pk)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    policy = find_policy(request, pk)
    try:
        services.delete_policy(signed_in(request), policy, posted(BaseRevisionForm(request.POST))["base"])
    except Stale as stale:
        return _conflict(request, stale)
    messages.success(request, f"{policy.name} is deleted. It can be restored from the Deleted tab.")
    return redirect("policies", policy.cluster_id)


def yaml_download(text: str) -> HttpResponse:
    return as_download(HttpResponse(text, content_type="application/yaml; charset=utf-8"), "policies.yaml")


def export(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = _own_part_of(request, pk)
    team = get_object_or_404(Team, name=name) if (name := request.GET.get("team")) else None
    return yaml_download(transfer.export(signed_in(request), cluster, team))


def import_policies(request: HttpRequest, pk: int) -> HttpResponse:
    user, cluster = signed_in(request), _own_part_of(request, pk)
    access.require_writer(user)
    if request.method == "POST":
        form = ImportForm(user, request.POST, request.FILES)
    else:
        form = ImportForm(user, initial={"text": listing.snapshot_yaml(cluster) if "snapshot" in request.GET else ""})
    context: dict[str, Any] = {"cluster": cluster, "form": form}
    status = 200
    if form.is_valid():
        asked, dry_run = form.cleaned_data, "dry_run" in request.POST
        files = [*named_bytes(asked["uploads"] or ()), allocator.NamedBytes("pasted text", asked["text"].encode())]
        try:
            outcomes = transfer.import_policies(
                user,
                cluster,
                files,
                team=asked["team"],
                prune=asked["prune"],
                overwrite=asked["overwrite"],
                dry_run=dry_run,
            )
        except Refused as refusal:
            context["errors"], status = refusal.errors, 403 if refusal.forbidden else 200
        else:
            if not dry_run:
                messages.success(request, _imported(outcomes))
                return redirect("policies", pk)
            context["outcomes"] = outcomes
    return render(request, "policies/import.html", context, status=status)


def _imported(outcomes: list[transfer.Outcome]) -> str:
    counts = ", ".join(f"{len(names)} {change}" for change, names in transfer.by_change(outcomes).items() if names)
    return f"The import is done: {counts}."


def of_a_draft(view: EditorView) -> Callable[..., HttpResponse]:
    """For a route of a policy (`pk`), or of a cluster that is to get a new one (`cluster_pk`)."""

    @wraps(view)
    def found(request: HttpRequest, pk: int | None = None, cluster_pk: int = 0) -> HttpResponse:
        policy = None if pk is None else find_policy(request, pk)
        cluster = policy.cluster if policy else _own_part_of(request, cluster_pk)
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
        "manifests": policy.text if policy else presets.blank(team),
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
def offer_presets(request: HttpRequest, cluster: Cluster, policy: Policy | None) -> HttpResponse:
    team = posted(OwnerForm(signed_in(request), request.GET))["team"]
    return render(request, "workbench/examples.html", {"examples": presets.presets(cluster, team)})


def _impact_context(impact: Impact) -> dict[str, Any]:
    result = impact.result
    effects = [
        {"name": name, "title": title, "harms": harms, "count": count}
        | {"groups": result["groups"][name], "left_out": result["groupsLeftOut"][name]}
        for name, (title, harms) in _EFFECTS.items()
        if (count := result["counts"].get(name)) or (count == 0 and name in _SHOWN_WHEN_NONE)
    ]
    saved = {each["name"]: each for each in impact.inputs["revisions"]}
    matches = [
        {"name": name, "count": count, "maybe": result["mayMatch"][name], "saved": saved.get(name)}
        for name, count in result["matches"].items()
        if impact.is_audit or name == impact.name
    ]
    return {"result": result, "effects": effects, "matches": matches}


def _find(request: HttpRequest, pk: int) -> Impact:
    return get_object_or_404(access.impacts(signed_in(request)), pk=pk)


def impacts(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = _own_part_of(request, pk)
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
    cluster, policy = snapshot_access.as_seen_by(user, shown.snapshot.cluster), shown.policy
    context = {
        "cluster": cluster,
        "impact": shown,
        "policy": policy,
        "outdated": impact.is_outdated(shown),
        "newer": shown.snapshot.superseded_by(),
        "may_change": not shown.is_audit and access.may_apply(user, shown),
        **job_views.context_of(request, shown.job),
    }
    if shown.question == Question.DRAFT:
        base = policy.revisions.filter(number=shown.base).first() if policy and shown.base else None
        context["diff"] = history.Diff(history.text_of(base), shown.text, "saved", "draft")
        context["idle"] = all(each["metadata"]["name"] != shown.name for each in shown.inputs["policies"])
    if shown.result:
        context |= _impact_context(shown)
    return render(request, "policies/impact.html", context)


def _show(started: Impact) -> HttpResponse:
    jobs.wait(started.job, job_views.QUICK_SECONDS)
    return redirect("policy-impact", started.pk)


@require_POST
def start_audit(request: HttpRequest, pk: int) -> HttpResponse:
    user, cluster = signed_in(request), _own_part_of(request, pk)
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
