import contextlib
import shutil
import socket
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.urls import reverse

from dra_portal.accounts.models import User
from dra_portal.accounts.services import FIRST_USER, reset_password
from dra_portal.collecting import beat
from dra_portal.demo.services import TENANT, load_demo
from dra_portal.jobs.worker import child_worker
from dra_portal.management.commands import web


class Command(web.Command):
    help = "Migrates, then runs the web server, a worker and beat until interrupted."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--demo", action="store_true", help="import a demo cluster, unless it is there already")
        parser.add_argument("--no-worker", action="store_true", help="leave jobs to `dra-portal worker` and `beat`")

    def serve(self, listener: socket.socket, options: dict[str, Any]) -> None:
        with contextlib.ExitStack() as stack:
            if not options["no_worker"]:
                stack.enter_context(beat.in_background())
                stack.enter_context(child_worker())
            if options["demo"]:
                load_demo()
            super().serve(listener, options)

    def greet(self, port: int) -> None:
        url = settings.PUBLIC_URL or f"http://127.0.0.1:{port}"
        admin = User.objects.filter(username=FIRST_USER, is_active=True).first()
        if admin and not admin.has_usable_password():
            how = f"Sign in as {FIRST_USER} with the password {reset_password(admin)}\nIt is shown only this once."
        else:
            how = "Sign in with your user name and password."
        program = "dra-portal" if shutil.which("dra-portal") else Path(sys.executable).with_name("dra-portal")
        has_tenant = User.objects.filter(username=TENANT, is_active=True).exists()
        as_tenant = f"  As a tenant:   {program} password {TENANT}\n" if has_tenant else ""
        self.stdout.write(
            f"DRA Portal is at {url}{reverse('clusters')}\n{how}\n"
            f"  New password:  {program} password {FIRST_USER}\n"
            f"{as_tenant}"
            f"  API token:     {program} token {FIRST_USER}\n"
            f"  State:         {settings.HOME}\n"
        )
        self.stdout.flush()
