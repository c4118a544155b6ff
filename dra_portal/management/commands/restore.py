import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from dra_portal.operations import backups


class Command(BaseCommand):
    help = "Restores what `backup` wrote, and migrates it. Stop the portal first."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="- is standard input")
        parser.add_argument("--replace", action="store_true", help="discard all that the database holds")

    def handle(self, *args: Any, **options: Any) -> str:
        try:
            with sys.stdin.buffer if options["file"] == "-" else open(options["file"], "rb") as file:
                return f"Restored the state of {backups.restore(file, options['replace'])}."
        except OSError as error:
            raise CommandError(f"Cannot restore {options['file']}: {error.strerror}.") from None
        except DatabaseError as error:
            raise CommandError(f"Cannot use the database: {error}. If it is damaged, restore into a new one.") from None
