from argparse import SUPPRESS, ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from dra_portal.bootstrap import prepare_database
from dra_portal.jobs import queues, worker


class Command(BaseCommand):
    help = "Migrates, then runs jobs until interrupted. For use beside `web` or `serve`."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--queue", choices=queues.NAMES, help="only what-ifs (quick), or only the rest (long)")
        parser.add_argument("--supervised", action="store_true", help=SUPPRESS)

    def handle(self, *args: Any, **options: Any) -> None:
        if not options["supervised"]:
            prepare_database()
        worker.run([options["queue"]] if options["queue"] else queues.NAMES, options["supervised"])
