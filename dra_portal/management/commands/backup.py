import os
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from dra_portal.operations import backups


class Command(BaseCommand):
    help = "Writes the portal's whole state to a file. The portal can keep running."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="such as portal.tar.gz; - is standard output")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            if options["file"] != "-":
                self.write_whole(Path(options["file"]))
            elif sys.stdout.isatty():
                raise CommandError("Standard output is a terminal. Redirect it; with `docker compose exec`, add -T.")
            else:
                backups.write(sys.stdout.buffer)
        except OSError as error:
            raise CommandError(f"Cannot write {options['file']}: {error.strerror}.") from None
        except DatabaseError as error:
            raise CommandError(f"Cannot read the database: {error}") from None

    def write_whole(self, path: Path) -> None:
        """An earlier backup of that name stays until the new one is complete."""
        if path.exists() and not path.is_file():
            raise CommandError(f"{path} is not a regular file. Give a file's name, or - for standard output.")
        with tempfile.TemporaryDirectory(prefix=f".{path.name}-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                backups.write(file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
