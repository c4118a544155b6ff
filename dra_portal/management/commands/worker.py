from argparse import SUPPRESS, ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from dra_portal.jobs import worker


class Command(BaseCommand):
    help = "Runs a Celery worker, for use beside `serve --no-worker`."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--supervised", action="store_true", help=SUPPRESS)

    def handle(self, *args: Any, **options: Any) -> None:
        worker.run(options["supervised"])
