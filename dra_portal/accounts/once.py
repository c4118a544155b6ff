"""For a page that shows a secret in answer to a POST. Reloading it must not make another secret."""

import hashlib

from django.contrib import messages
from django.http import HttpRequest

_KEY = "shown_secrets"
_MOST_REMEMBERED = 20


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
