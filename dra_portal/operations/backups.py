"""A backup is a gzipped tar of a manifest, the database, and the secret key if the portal generated it."""

import gzip
import json
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.core.management import CommandError
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from dra_portal import environment
from dra_portal.bootstrap import prepare_database, schema_lock
from dra_portal.jobs import heartbeats, queues, services
from dra_portal.jobs.models import UNFINISHED, Heartbeat, State
from dra_portal.operations import dumps
from dra_portal.snapshots.models import Part, Snapshot, Upload

MANIFEST, DATABASE, KEY = MEMBERS = ("manifest.json", "database", "secret-key")
# Uploads are not redacted yet, and a session is as good as a password.
LEFT_OUT = (Upload, Session, Heartbeat)


def write(target: IO[bytes]) -> None:
    """It does not migrate, so that it can be the step before an upgrade."""
    tables = connection.introspection.table_names()
    if not tables:
        raise CommandError("The database is empty. Check DRA_PORTAL_HOME and DATABASE_URL.")
    migrations = sorted(map(".".join, MigrationLoader(connection).applied_migrations))
    manifest = {"database": connection.vendor, "madeAt": timezone.now().isoformat(), "migrations": migrations}
    with _scratch() as folder:
        (folder / MANIFEST).write_text(json.dumps(manifest))
        dumps.dump(folder / DATABASE, [each._meta.db_table for each in LEFT_OUT if each._meta.db_table in tables])
        if not os.environ.get("DRA_PORTAL_SECRET_KEY"):
            shutil.copy(settings.HOME / KEY, folder)
        with gzip.GzipFile("", "wb", 1, target) as packed, tarfile.open(fileobj=packed, mode="w|") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name)


def restore(source: IO[bytes], replace: bool) -> str:
    """Gives the time at which the backup was made. Nothing changes until all of it has been read and checked."""
    with _scratch() as folder:
        manifest = _unpack(source, folder)
        _check_fit(manifest)
        with schema_lock():
            _check_target(replace)
            dumps.load(folder / DATABASE)
        if (folder / KEY).exists():
            environment.private_file(settings.HOME / KEY).write_bytes((folder / KEY).read_bytes())
    prepare_database()
    lost = services.problem("The portal was restored from a backup, which holds no uploads. Upload the dump again.")
    for snapshot in Snapshot.objects.filter(job__state__in=UNFINISHED).exclude(parts__name=Part.OBJECTS):
        services.end(snapshot.job_id, State.FAILED, [lost])
    return str(manifest["madeAt"])


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="backup-", dir=settings.HOME) as folder:
        yield Path(folder)


def _unpack(source: IO[bytes], folder: Path) -> dict[str, Any]:
    try:
        with gzip.GzipFile("", "rb", fileobj=source) as packed, tarfile.open(fileobj=packed, mode="r|") as archive:
            for member in archive:
                if member.name in MEMBERS and member.isfile() and (data := archive.extractfile(member)):
                    with (folder / member.name).open("wb") as file:
                        shutil.copyfileobj(data, file)
            packed.read()  # the checksum comes last
        if not ((folder / MANIFEST).exists() and (folder / DATABASE).exists()):
            raise ValueError("it has no manifest or no database")
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return {name: manifest[name] for name in ("database", "madeAt", "migrations")}
    except (gzip.BadGzipFile, zlib.error, tarfile.TarError, EOFError, ValueError, LookupError, TypeError) as error:
        raise CommandError(f"This is not a whole backup made by `dra-portal backup`: {error}.") from None


def _check_fit(manifest: dict[str, Any]) -> None:
    if manifest["database"] != connection.vendor:
        raise CommandError(f"The backup is of {manifest['database']}, and this portal uses {connection.vendor}.")
    known = set(map(".".join, MigrationLoader(None).disk_migrations))
    apps = {name.partition(".")[0] for name in known}
    if newer := [name for name in manifest["migrations"] if name not in known and name.partition(".")[0] in apps]:
        raise CommandError(f"The backup is from a newer release, with the migration {newer[0]}. Upgrade first.")


def _check_target(replace: bool) -> None:
    tables = connection.introspection.table_names()
    if Heartbeat._meta.db_table in tables and heartbeats.live().filter(role__in=queues.NAMES).exists():
        raise CommandError("A worker is using this database. Stop the whole portal first.")
    if tables and not replace:
        raise CommandError("The database is not empty. With --replace, all that it holds is lost.")
