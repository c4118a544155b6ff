import logging
import resource
import signal
import socket
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.core.wsgi import get_wsgi_application
from waitress.server import create_server

from dra_portal.bootstrap import prepare_database
from dra_portal.enforcement import cache
from dra_portal.jobs import recovery
from dra_portal.operations import web_server
from dra_portal.operations.web_server import Dispatcher

_MOST_FILES = 10_240  # the most that macOS allows

logger = logging.getLogger(__name__)


class Command(BaseCommand):
    help = "Migrates, then runs the web server alone. Unlike `serve`, it prints no password, so its log can be shipped."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000, help="default 8000; 0 takes any free port")
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on; default 127.0.0.1")

    def handle(self, *args: Any, **options: Any) -> None:
        listener = self.listen(options["host"], options["port"])
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: sys.exit(0))
        logging.captureWarnings(True)
        prepare_database()
        self.serve(listener, options)

    def serve(self, listener: socket.socket, options: dict[str, Any]) -> None:
        server: Any = create_server(
            get_wsgi_application(),
            sockets=[listener],
            _dispatcher=Dispatcher(settings.WEB_THREADS),  # type: ignore[arg-type]
            # At its limit waitress accepts nothing more, and idle keep-alive connections count.
            connection_limit=_connection_limit(),
            asyncore_use_poll=True,
            # Leaves room for the portal's own refusal, which says what the limit is.
            max_request_body_size=2 * settings.MAX_UPLOAD_BYTES,
            url_scheme="https" if settings.SESSION_COOKIE_SECURE else "http",
            **_proxy_options(),
        )
        server.channel_class = web_server.Channel
        # Workers do this too. Here it stops a job from showing as running when no worker is left.
        recovery.in_background(recovery.recover)
        # A webhook's thread waits this long for the interpreter after each query, for every thread that computes.
        sys.setswitchinterval(0.001)
        cache.start_all()
        self.greet(listener.getsockname()[1])
        server.run()

    def listen(self, host: str, port: int) -> socket.socket:
        try:
            return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, OverflowError) as error:
            raise CommandError(f"Cannot listen on {host}, port {port}: {error}. Choose another with --port.") from None

    def greet(self, port: int) -> None:
        logger.info("Listening on port %d. `dra-portal password admin` prints a password.", port, extra={"port": port})


def _connection_limit() -> int:
    """Raises the limit on open files as far as is needed and allowed. A connection can take three."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _MOST_FILES:
        soft = _MOST_FILES if hard == resource.RLIM_INFINITY else min(_MOST_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        return soft // 3
    return _MOST_FILES // 3


def _proxy_options() -> dict[str, Any]:
    """Waitress drops these headers from every other sender."""
    if not settings.TRUSTED_PROXY:
        return {}
    return {
        "trusted_proxy": settings.TRUSTED_PROXY,
        "trusted_proxy_count": settings.PROXY_COUNT,
        "trusted_proxy_headers": {"x-forwarded-for", "x-forwarded-proto"},
    }
