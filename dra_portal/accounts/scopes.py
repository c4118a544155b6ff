"""What a token's scope and cluster leave of its user's rights. `User.visible_clusters` does the rest."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from rest_framework.exceptions import PermissionDenied
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response

from dra_portal.accounts.models import Scope, Token
from dra_portal.common import bodies

_STATE_OF_AN_UPLOAD = ("id", "cluster", "state", "progress", "errors", "createdBy", "createdAt", "finishedAt")


def check(token: Token, request: Request) -> None:
    """Names what is allowed, so that a new route is closed to narrow tokens."""
    route = request.resolver_match.view_name if request.resolver_match else ""
    reads = request.method in SAFE_METHODS
    uploads = request.method == "POST" and route == "api:snapshot-list"
    if token.scope == Scope.READ and not reads:
        raise PermissionDenied("This token is read-only.")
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
