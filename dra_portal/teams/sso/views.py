"""The way to the provider, and back. The sign-in page links here: its CSP would stop a form's redirect."""

import functools
import logging
import re
from collections.abc import Callable
from datetime import timedelta

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET
from mozilla_django_oidc.views import OIDCAuthenticationRequestView

from dra_portal.accounts import sign_in
from dra_portal.teams.sso import provider
from dra_portal.teams.sso.identities import SignInError

logger = logging.getLogger(__name__)
View = Callable[[HttpRequest], HttpResponse]


def _step(view: View) -> View:
    @functools.wraps(view)
    def explained(request: HttpRequest) -> HttpResponse:
        if not settings.OIDC_ISSUER:
            raise Http404
        try:
            return view(request)
        except SignInError as error:
            logger.warning("Single sign-on failed: %r, from %r", str(error), error.__cause__)
            return render(request, "accounts/not_signed_in.html", {"detail": error}, status=error.status)

    return login_not_required(require_GET(explained))


class _Request(OIDCAuthenticationRequestView):
    get_settings = staticmethod(provider.setting)


@_step
def start(request: HttpRequest) -> HttpResponse:
    with provider.failures_explained():
        view = _Request()
    response: HttpResponse = view.get(request)
    return response


@_step
def callback(request: HttpRequest) -> HttpResponse:
    """In place of the library's view, which gives no reason for a failure and signs out whoever follows a bad link."""
    attempt = request.session.get("oidc_states", {}).pop(request.GET.get("state"), None)
    if attempt is None:
        # Some providers leave the state out of a refusal. Anyone can forge such a link, so show only a bare code.
        if re.fullmatch("[a-z_]{1,30}", code := request.GET.get("error", "")):
            raise SignInError(f"The identity provider refused: {code}")
        raise SignInError("This sign-in has been used already, or was started in another browser.", 400)
    request.session.save()
    try:
        if "error" in request.GET or not request.GET.get("code"):
            reason = request.GET.get("error_description") or request.GET.get("error") or "it sent no code"
            raise SignInError(f"The identity provider refused: {reason[:300]}")
        with provider.failures_explained():
            user = provider.Backend().authenticate(
                request, nonce=attempt["nonce"], code_verifier=attempt["code_verifier"]
            )
    except SignInError as error:
        sign_in.record(request, "sign-in.failed", error.username, f"Single sign-on: {error}")
        raise
    target = request.session.pop("oidc_login_next", None)
    login(request, user, settings.SESSION_BACKEND)
    request.session.set_expiry(timedelta(hours=settings.OIDC_SESSION_HOURS))  # groups are read only here
    sign_in.record(request, "sign-in.succeeded", user.username, "Single sign-on", user)
    if user.lost_groups:
        logger.warning("The identity provider sent no groups for %s, who had some.", user.username)
        messages.warning(
            request,
            "The identity provider sent no groups, so you no longer have the role and teams that your groups gave you.",
        )
    return HttpResponseRedirect(target) if target else redirect(settings.LOGIN_REDIRECT_URL)
