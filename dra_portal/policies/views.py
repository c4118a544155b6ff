"""Pages about saved policies: the list, one policy and its history, import and export."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common.edits import edits, is_outdated
from dra_portal.common.errors import Conflict
from dra_portal.common.pages import as_download, page_of
from dra_portal.policies import access, history, impact, listing, services, transfer
from dra_portal.policies.forms import OFFERED_SNAPSHOTS, BaseRevisionForm, DefaultsForm, ImportForm
from dra_portal.policies.models import Policy
from dra_portal.policies.refusals import Refused, Stale
from dra_portal.snapshots import access as snapshot_access
from dra_portal.snapshots.models import Cluster
from dra_portal.snapshots.services import named_bytes
from dra_portal.teams.models import Team


def find_cluster(request: HttpRequest, pk: int) -> Cluster:
    return get_object_or_404(snapshot_access.clusters(signed_in(request)), pk=pk)


def find_policy(request: HttpRequest, pk: int) -> Policy:
    return get_object_or_404(access.policies(signed_in(request)), pk=pk)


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
    user, cluster = signed_in(request), find_cluster(request, pk)
    audit = impact.newest_audit(cluster)
    defaults = DefaultsForm.current(cluster)
    context = {
        "cluster": cluster,
        "rows": listing.in_order(cluster),
        "own_teams": set(access.teams(user).values_list("name", flat=True)),
        "may_write": access.may_write(user),
        "audit": audit,
        "outdated": audit and impact.is_outdated(audit, cluster),
        "snapshot": impact.snapshots_of(cluster).first(),
        "defaults": defaults,
        "form": DefaultsForm(initial=defaults),
    }
    return render(request, "policies/list.html", context)


def deleted_policies(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = find_cluster(request, pk)
    found = access.policies(signed_in(request)).filter(cluster=cluster, deleted=True).order_by("-updated_at")
    return render(request, "policies/deleted.html", {"cluster": cluster, "page": page_of(request, found)})


@require_POST
@edits
def change_defaults(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = find_cluster(request, pk)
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
    cluster = find_cluster(request, pk)
    team = get_object_or_404(Team, name=name) if (name := request.GET.get("team")) else None
    return yaml_download(transfer.export(cluster, team))


def import_policies(request: HttpRequest, pk: int) -> HttpResponse:
    user, cluster = signed_in(request), find_cluster(request, pk)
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
