import socket
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from dra_portal.jobs import queues, recovery

ROLES = {"worker": queues.NAMES, "beat": (recovery.BEAT,)}


class Command(BaseCommand):
    help = "A health check: succeeds if a worker, or beat, on this host has reported to the database within a lease."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("process", choices=ROLES)

    def handle(self, *args: Any, **options: Any) -> None:
        host = socket.gethostname()
        try:
            alive = recovery.live().filter(host=host, role__in=ROLES[options["process"]]).exists()
        except DatabaseError as error:
            raise CommandError(f"Cannot read the database: {error}") from None
        if not alive:
            raise CommandError(f"No {options['process']} on {host} has reported in time.")
