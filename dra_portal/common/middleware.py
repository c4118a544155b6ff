from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, HttpResponsePermanentRedirect
from django.middleware.common import CommonMiddleware
from django.utils.cache import add_never_cache_headers
from django_htmx.http import HttpResponseClientRefresh

from dra_portal.common.pages import wants_fragment

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
Handler = Callable[[HttpRequest], HttpResponse]


def page_headers(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if response.status_code == 302 and wants_fragment(request):
            # The user has been signed out. htmx would swap the sign-in page into the fragment's place.
            response = HttpResponseClientRefresh()
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        add_never_cache_headers(response)
        return response

    return middleware


class _SameRequestElsewhere(HttpResponsePermanentRedirect):
    status_code = 308


class AppendSlashMiddleware(CommonMiddleware):
    """Clients follow Django's usual 301 with a GET, so a POST to `runs` would seem to succeed and do nothing."""

    response_redirect_class = _SameRequestElsewhere
