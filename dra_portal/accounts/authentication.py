from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import authentication, exceptions
from rest_framework.exceptions import PermissionDenied
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response

from dra_portal.accounts import tokens
from dra_portal.accounts.models import Scope, Token, User
from dra_portal.common import bodies

_STATE_OF_AN_UPLOAD = ("id", "cluster", "state", "progress", "errors", "createdBy", "createdAt", "finishedAt")
_QUESTIONS = ("api:run-list", "api:policy-diff")


def check(token: Token, request: Request) -> None:
    """Names what is allowed, so that a new route is closed to narrow tokens."""
    route = request.resolver_match.view_name if request.resolver_match else ""
    reads = request.method in SAFE_METHODS
    uploads = request.method == "POST" and route == "api:snapshot-list"
    if token.scope == Scope.READ and not reads:
        raise PermissionDenied("This token is read-only.")
    if token.scope == Scope.WHAT_IF and not (reads or (request.method == "POST" and route in _QUESTIONS)):
        raise PermissionDenied("This token can only read, and run what-ifs.")
    if token.scope == Scope.UPLOAD and not (uploads or (reads and route == "api:snapshot-detail")):
        raise PermissionDenied("This token can only upload snapshots and read the state of its uploads.")
    creates_cluster = request.method == "POST" and route == "api:cluster-list"
    if token.cluster and (creates_cluster or (uploads and _destination(request) not in (None, token.cluster.name))):
        raise PermissionDenied(f"This token is only for the cluster {token.cluster.name}.")


def _destination(request: Request) -> str | None:
    name = request.query_params.get("cluster")
    if not bodies.is_multipart(request):
        return name
    bodies.check_size(request, settings.MAX_UPLOAD_BYTES)
    return request.POST.get("cluster", name)


class UploadStateMiddleware:
    """Blanks all but the state and the flags in a snapshot that is shown to an upload token."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        return self.get_response(request)

    def process_template_response(self, request: HttpRequest, response: Any) -> Any:
        token = getattr(request, "auth", None)
        if token and token.scope == Scope.UPLOAD and isinstance(response, Response) and response.status_code < 300:
            response.data = {
                key: value if key in _STATE_OF_AN_UPLOAD or isinstance(value, bool) else None
                for key, value in response.data.items()
            }
        return response


class BearerAuthentication(authentication.BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        scheme, _, secret = authentication.get_authorization_header(request).partition(b" ")
        if not scheme:
            return None
        if scheme.lower() != b"bearer":
            raise exceptions.AuthenticationFailed("Send the token as `Authorization: Bearer TOKEN`.")
        token = tokens.use_token(secret.strip())
        if token is None:
            raise exceptions.AuthenticationFailed("The token is unknown or revoked.")
        if token.expires_at and token.expired:
            raise exceptions.AuthenticationFailed(f"The token expired on {tokens.when(token.expires_at)}.")
        check(token, request)
        token.user.token = token
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BrowserAuthentication(authentication.SessionAuthentication):
    """Lets someone who is signed in follow links into the API. Writing takes a token, so there is no CSRF to check."""

    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        return super().authenticate(request) if request.method in SAFE_METHODS else None


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class BrowserScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    """Keeps the browser's cookie out of the schema: clients use tokens."""

    target_class = BrowserAuthentication
    name: list[str] = []  # noqa: RUF012

    def get_security_requirement(self, auto_schema: Any) -> list[Any]:
        return []

    def get_security_definition(self, auto_schema: Any) -> list[Any]:
        return []
