import contextlib
import shutil
import signal
import socket
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.core.wsgi import get_wsgi_application
from django.urls import reverse
from waitress.server import create_server

from dra_portal.accounts.models import User
from dra_portal.accounts.services import FIRST_USER, reset_password
from dra_portal.bootstrap import prepare_database
from dra_portal.demo.services import load_demo
from dra_portal.jobs.worker import child_worker


class Command(BaseCommand):
    help = "Migrates, then runs the web server and a worker until interrupted."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000, help="default 8000; 0 takes any free port")
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on; default 127.0.0.1")
        parser.add_argument("--demo", action="store_true", help="import a demo cluster, unless it is there already")
        parser.add_argument("--no-worker", action="store_true", help="leave jobs to `dra-portal worker`")

    def handle(self, *args: Any, **options: Any) -> None:
        listener = self.listen(options["host"], options["port"])
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: sys.exit(0))
        prepare_database()
        with contextlib.nullcontext() if options["no_worker"] else child_worker():
            if options["demo"]:
                load_demo()
            server = create_server(
                get_wsgi_application(),
                sockets=[listener],
                threads=settings.WEB_THREADS,
                # Leaves room for the portal's own refusal, which says what the limit is.
                max_request_body_size=2 * settings.MAX_UPLOAD_BYTES,
                url_scheme="https" if settings.SESSION_COOKIE_SECURE else "http",
            )
            self.greet(settings.PUBLIC_URL or f"http://127.0.0.1:{listener.getsockname()[1]}")
            server.run()

    def listen(self, host: str, port: int) -> socket.socket:
        try:
            return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, OverflowError) as error:
            raise CommandError(f"Cannot listen on {host}, port {port}: {error}. Choose another with --port.") from None

    def greet(self, url: str) -> None:
        admin = User.objects.filter(username=FIRST_USER, is_active=True).first()
        if admin and not admin.has_usable_password():
            how = f"Sign in as {FIRST_USER} with the password {reset_password(admin)}\nIt is shown only this once."
        else:
            how = "Sign in with your user name and password."
        program = "dra-portal" if shutil.which("dra-portal") else Path(sys.executable).with_name("dra-portal")
        self.stdout.write(
            f"DRA Portal is at {url}{reverse('clusters')}\n{how}\n"
            f"  New password:  {program} password {FIRST_USER}\n"
            f"  API token:     {program} token {FIRST_USER}\n"
            f"  State:         {settings.HOME}\n"
        )
        self.stdout.flush()
