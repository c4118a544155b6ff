"""The pages for tokens, users, passwords and the audit log."""

import hashlib
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import PasswordChangeView
from django.contrib.messages.views import SuccessMessageMixin
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.views.decorators.http import require_POST

from dra_portal.accounts import audit, services
from dra_portal.accounts import tokens as token_services
from dra_portal.accounts.api import AuditFilter
from dra_portal.accounts.forms import TokenForm, UserForm
from dra_portal.accounts.models import User
from dra_portal.accounts.services import signed_in
from dra_portal.common.edits import edits
from dra_portal.common.errors import Conflict, refusal
from dra_portal.common.pages import distinct_values, errors_shown_on, page_of, render_list

_KEY = "shown_secrets"
_MOST_REMEMBERED = 20
_MENUS = ("action", "actor", "cluster")


def _submission(request: HttpRequest) -> str:
    """The CSRF token is masked anew each time that a form is drawn, so only a repeat has the same fields."""
    if "csrfmiddlewaretoken" not in request.POST:
        return ""
    return hashlib.sha256(f"{request.path}?{request.POST.urlencode()}".encode()).hexdigest()[:20]


def is_repeat(request: HttpRequest) -> bool:
    """Whether this very form has had its secret. If so, it leaves a message for the next page."""
    if repeated := _submission(request) in request.session.get(_KEY, ()):
        messages.warning(request, "That was done already, and is not repeated. Its secret was shown only once.")
    return repeated


def note_shown(request: HttpRequest) -> None:
    if submission := _submission(request):
        request.session[_KEY] = [*request.session.get(_KEY, ()), submission][-_MOST_REMEMBERED:]


def audit_log(request: HttpRequest) -> HttpResponse:
    entries = audit.entries(signed_in(request))
    filters = AuditFilter(request.GET, entries)
    context = {
        "page": page_of(request, filters.qs if filters.is_valid() else entries.none()),
        "problems": filters.errors.items(),
        "menus": [
            {
                "name": name,
                "label": name.title(),
                "chosen": request.GET.get(name),
                "choices": distinct_values(entries, name),
            }
            for name in _MENUS
        ],
        "chips": [(name, request.GET[name]) for name in ("subject", "since", "until") if request.GET.get(name)],
    }
    return render_list(request, "accounts/audit.html", context)


class ChangePassword(SuccessMessageMixin, PasswordChangeView):
    template_name = "accounts/password.html"
    success_url = reverse_lazy("clusters")
    success_message = "Your password is changed."

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(**context, passwords=settings.PASSWORD_SIGN_IN)

    @transaction.atomic
    def form_valid(self, form: Any) -> HttpResponse:
        audit.record(form.user, "password.changed", form.user.username)
        return super().form_valid(form)


def tokens(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    if is_repeat(request):
        return redirect("tokens")
    form, secret = TokenForm(user, request.POST or None), None
    if form.is_valid():
        with errors_shown_on(form):
            _, secret = token_services.create_token(user, **form.cleaned_data)
            note_shown(request)
            form = TokenForm(user)
    page = page_of(request, token_services.visible_tokens(user))
    return render(request, "accounts/tokens.html", {"form": form, "secret": secret, "page": page})


@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(token_services.visible_tokens(signed_in(request)), pk=pk)
    token_services.revoke_token(signed_in(request), token)
    messages.success(request, f"The token {token.name} is revoked.")
    return redirect("tokens")


def users(request: HttpRequest) -> HttpResponse:
    page = page_of(request, services.managed_users(signed_in(request)))
    return render(request, "accounts/users.html", {"page": page})


@edits
def edit_user(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    managed = services.managed_users(signed_in(request))
    if is_repeat(request):
        return redirect("users")
    user = User() if pk is None else get_object_or_404(managed, pk=pk)
    clusters = list(user.clusters.all()) if pk else []
    initial = {"username": user.username, "role": user.role, "is_active": user.is_active, "clusters": clusters}
    form = UserForm(request.POST or None, initial=initial)
    if form.is_valid():
        with errors_shown_on(form):
            services.save_user(signed_in(request), user, **form.cleaned_data)
            if pk is None:
                return _show_new_password(request, user)
            messages.success(request, f"{user.username} is saved.")
            return redirect("users")
    return render(request, "accounts/user.html", {"form": form, "subject": user})


@require_POST
def reset_password(request: HttpRequest, pk: int) -> HttpResponse:
    user = get_object_or_404(services.managed_users(signed_in(request)), pk=pk)
    return redirect("users") if is_repeat(request) else _show_new_password(request, user)


def _show_new_password(request: HttpRequest, user: User) -> HttpResponse:
    try:
        password = services.reset_password(user, signed_in(request))
    except Conflict as error:
        return refusal(request, 409, "No password", str(error))
    note_shown(request)
    return render(request, "accounts/new_password.html", {"subject": user, "password": password})
