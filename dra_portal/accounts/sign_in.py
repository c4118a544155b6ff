"""Signing in with a password. django-axes counts the failures of each name from each address, in the database."""

import math
from typing import Any

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.utils.crypto import salted_hmac

from dra_portal.accounts import audit
from dra_portal.accounts.models import User


class SignIn(LoginView):
    template_name = "accounts/sign_in.html"

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        ways = {"single_sign_on": bool(settings.OIDC_ISSUER), "passwords": settings.PASSWORD_SIGN_IN}
        return super().get_context_data(**context, **ways)

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not settings.PASSWORD_SIGN_IN:
            raise PermissionDenied("Signing in with a password is turned off. Use single sign-on.")
        return super().post(request, *args, **kwargs)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        record(self.request, "sign-in.succeeded", form.get_user().username, "Password", form.get_user())
        return super().form_valid(form)

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        # Attempts during a lock are not counted, and not recorded either, so that they cannot flood the log.
        if failures := getattr(self.request, "axes_failures_since_start", None):
            typed = form.cleaned_data["username"]
            known = typed.isascii() and User.objects.filter(username=typed).exists()
            name = typed if known else ""  # an unknown one may be a password in the wrong field
            record(self.request, "sign-in.failed", name, "Password")
            if failures >= settings.AXES_FAILURE_LIMIT:
                record(self.request, "sign-in.locked", name, f"After {failures} failures")
        return super().form_invalid(form)


def record(request: HttpRequest, action: str, username: str, how: str, actor: User | None = None) -> None:
    audit.record(actor, action, username or "(unknown user)", detail=f"{how} (from {address(request)})")


def address(request: HttpRequest) -> str | None:
    """Never a header: only the web server knows which proxy to believe."""
    return request.META.get("REMOTE_ADDR")


def attempt_key(request: HttpRequest | None, credentials: dict[str, Any] | None) -> str:
    """What django-axes stores in place of the name that was typed."""
    name = str((credentials or {}).get("username"))
    return salted_hmac("sign-in attempts", name.encode(errors="replace"), algorithm="sha256").hexdigest()


def _attempts(username: str) -> Any:
    return AccessAttempt.objects.filter(username=attempt_key(None, {"username": username}))


def lift_locks(user: User) -> None:
    _attempts(user.username).delete()


def locked_out(request: HttpRequest, original: HttpResponse, credentials: dict[str, Any]) -> HttpResponse:
    seconds = _seconds_left(_attempts(credentials["username"]).filter(ip_address=address(request)))
    minutes = math.ceil(seconds / 60)
    detail = (
        f"Too many sign-ins with this name have failed from your address. Try again in {minutes} "
        f"minute{pluralize(minutes)}, or ask an admin for a new password, which unlocks the name."
    )
    response = render(request, "accounts/not_signed_in.html", {"detail": detail}, status=429)
    response["Retry-After"] = seconds
    return response


def _seconds_left(attempts: Any) -> int:
    """Each browser has a row that lapses on its own. The lock ends when those left are under the limit."""
    failures = 0
    for attempt in attempts.order_by("-attempt_time"):
        failures += attempt.failures_since_start
        if failures >= settings.AXES_FAILURE_LIMIT:
            left = attempt.attempt_time + settings.AXES_COOLOFF_TIME - timezone.now()
            return max(1, math.ceil(left.total_seconds()))
    return 1
