"""Gives each request an id, a line in the log, and a count in the metrics."""

import logging
import re
import time
import uuid
from http import HTTPMethod

from django.conf import settings
from django.core.signals import request_finished
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from prometheus_client import Counter, Histogram

from dra_portal.common.middleware import Handler
from dra_portal.monitoring import REGISTRY
from dra_portal.operations import logs

PROBES = ("/healthz", "/readyz", "/metrics")
_PROXY_ID = re.compile(r"[\w-]{8,64}", re.ASCII)

logger = logging.getLogger("dra_portal.requests")
_answers = Counter("dra_portal_http_requests", "Requests answered.", ["route", "method", "status"], registry=REGISTRY)
_seconds = Histogram(
    "dra_portal_http_request_seconds",
    "Time to answer a request, with any `?wait=`.",
    ["route"],
    registry=REGISTRY,
    buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30),
)


def observe(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        start = time.monotonic()
        given = request.headers.get("X-Request-ID", "")
        request_id = given if _PROXY_ID.fullmatch(given) else uuid.uuid4().hex
        logs.fields.set({"request_id": request_id})
        logs.secrets.set(logs.secrets_in(request.path, request.headers.get("Authorization", "")))
        if request.path in (*PROBES, "/metrics/clusters"):
            # Kubelets and Prometheus ask by address, and these answers hold no link that a false host could bend.
            request.META["HTTP_HOST"] = "localhost"
        response = get_response(request)
        response["X-Request-ID"] = request_id
        _record(request, response.status_code, time.monotonic() - start)
        return response

    return middleware


@receiver(request_finished)
def _forget_request(**_: object) -> None:
    """Not in the middleware, since Django logs some errors after that has returned."""
    logs.fields.set({})
    logs.secrets.set(())


def _record(request: HttpRequest, status: int, seconds: float) -> None:
    """Labels come from fixed sets, never from the path, which may hold a secret."""
    static = request.path.startswith(settings.STATIC_URL)
    route = request.resolver_match.view_name if request.resolver_match else "static" if static else "unmatched"
    method = request.method if request.method in HTTPMethod.__members__ else "OTHER"
    _answers.labels(route, method, status).inc()
    _seconds.labels(route).observe(seconds)
    if status >= 400 or not (static or request.path in PROBES):
        line = {
            "method": method,
            "route": route,
            "path": request.path if request.resolver_match else None,  # a mistyped webhook address matches no route
            "status": status,
            "seconds": round(seconds, 4),
            "client": request.META.get("REMOTE_ADDR"),
        }
        logger.info("%s %s %d", method, route, status, extra=line)
