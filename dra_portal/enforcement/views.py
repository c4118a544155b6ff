"""The endpoints that an API server calls, and the pages about them."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from msgspec import DecodeError, json

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common.edits import EditForm, edits, is_outdated
from dra_portal.common.errors import Conflict
from dra_portal.common.pages import as_download, distinct_values, page_of, render_list
from dra_portal.enforcement import answering, decisions, services
from dra_portal.enforcement.models import OnUnknown
from dra_portal.policies.impact import snapshots_of
from dra_portal.policies.views import find_cluster, posted
from dra_portal.snapshots.models import Cluster

_MENUS = ("decision", "mode", "namespace")
_STATUSES = {
    "exported": ("good", "Exported"),
    "differs": ("warn", "Exported, with differences"),
    "compiledIn": ("good", "Compiled in"),
    "leftOut": ("bad", "Left out"),
    "notNeeded": ("", "Not needed"),
}


class SecretForm(forms.Form):
    namespace = forms.CharField(
        required=False,
        initial=services.OWN_NAMESPACE,
        label="The portal's own namespace",
        help_text="Its pods, like those of kube-system, are never sent to the webhook.",
    )
    caBundle = forms.CharField(
        required=False,
        max_length=services.MAX_CA_BUNDLE,
        widget=forms.Textarea({"rows": 3, "spellcheck": "false"}),
        label="CA bundle",
        help_text="In PEM. Leave it empty if the API server trusts the proxy's certificate already.",
    )


class SettingForm(EditForm):
    onUnknown = forms.ChoiceField(
        choices=OnUnknown.choices,
        label="A deny or constraint that cannot be decided",
        help_text="It applies only to pods that the policy could match. With skip, such a pod is not checked.",
    )


@csrf_exempt
@login_not_required
@require_POST
def admission(request: HttpRequest, secret: str, mode: str) -> HttpResponse:
    webhook = services.by_secret(secret)
    if webhook is None:
        return _refusal(404, "No webhook has this address. Its secret may have been revoked or replaced.")
    try:
        return JsonResponse(answering.answer(webhook, json.decode(request.body), mode))
    except (DecodeError, UnicodeError, RecursionError):
        return _refusal(400, "The body is not JSON.")
    except allocator.InputError as error:
        return _refusal(400, "The body is not a v1 AdmissionReview with a uid.", *error.errors)


def _refusal(status: int, detail: str, *errors: dict[str, Any]) -> HttpResponse:
    return JsonResponse({"detail": detail, "errors": errors}, status=status)


def webhook(request: HttpRequest, pk: int) -> HttpResponse:
    """A POST makes a secret. Only the answer to it shows the configuration."""
    cluster, form, made, status = find_cluster(request, pk), SecretForm(), None, 200
    if request.method == "POST":
        user, form = signed_in(request), SecretForm(request.POST)
        user.require_admin()
        try:
            if form.is_valid():
                given, seen = form.cleaned_data, request.POST.get("replaces", "")
                made = services.issue(user, cluster, given["namespace"], given["caBundle"], seen)
        except ValidationError as error:
            for name, faults in error.message_dict.items():
                form.add_error(name if name in form.fields else None, f"This {faults[0]}.")
        except Conflict as error:
            form.add_error(None, str(error))
            status = 409
    own = services.webhook_of(cluster)
    context = {
        "cluster": cluster,
        "webhook": own,
        "made": made,
        "form": form,
        "setting": SettingForm(initial={"onUnknown": own.on_unknown}),
        "obstacle": "" if services.has_https() else services.NEEDS_HTTPS,
        "last": decisions.of_cluster(cluster).first(),
        "has_snapshot": snapshots_of(cluster).exists(),
    }
    return render(request, "enforcement/webhook.html", context, status=status)


@require_POST
def revoke(request: HttpRequest, pk: int) -> HttpResponse:
    services.revoke(signed_in(request), find_cluster(request, pk))
    messages.success(request, "The secret is revoked. Delete the two webhook configurations from the cluster too.")
    return redirect("webhook", pk)


@require_POST
@edits
def change_setting(request: HttpRequest, pk: int) -> HttpResponse:
    user, cluster = signed_in(request), find_cluster(request, pk)
    user.require_admin()
    form = SettingForm(request.POST, initial={"onUnknown": services.webhook_of(cluster).on_unknown})
    if not is_outdated(request, form):
        services.set_on_unknown(user, cluster, posted(form)["onUnknown"])
        messages.success(request, "The setting is saved, and applies to the next pod.")
    return redirect("webhook", pk)


def log(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = find_cluster(request, pk)
    found = decisions.of_cluster(cluster)
    filters = decisions.DecisionFilter(request.GET, found)
    menus = [(name, name.title(), distinct_values(found, name)) for name in _MENUS] + [
        ("policy", "Policy", decisions.policy_names(found)),
        ("warned", "Warned", ["true", "false"]),
    ]
    context = {
        "cluster": cluster,
        "most": decisions.KEPT,
        "page": page_of(request, filters.qs if filters.is_valid() else found.none()),
        "problems": filters.errors.items(),
        "menus": [{"name": n, "label": label, "chosen": request.GET.get(n), "choices": c} for n, label, c in menus],
        "chips": [(name, request.GET[name]) for name in ("user", "reason", "since", "until") if request.GET.get(name)],
    }
    return render_list(request, "enforcement/decisions.html", context)


def export(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = find_cluster(request, pk)
    made = services.export(cluster)
    rows = [row | dict(zip(("tone", "label"), _STATUSES[row["status"]], strict=True)) for row in made["policies"]]
    counts = {status: sum(row["status"] == status for row in rows) for status in _STATUSES}
    context = {"cluster": cluster, "export": made, "rows": rows, "counts": counts, "made": len(made["objects"]) // 2}
    context["command"] = services.APPLY if made["objects"] else services.REMOVE
    return render(request, "enforcement/export.html", context)


def download(request: HttpRequest, pk: int) -> HttpResponse:
    return exported_file(find_cluster(request, pk))


def exported_file(cluster: Cluster) -> HttpResponse:
    response = HttpResponse(services.export(cluster)["yaml"], content_type="application/yaml; charset=utf-8")
    return as_download(response, "admission-policies.yaml")
