"""A backup is a gzipped tar of a manifest, the database, and the secret key if the portal generated it."""

import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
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
from dra_portal.common.errors import problem
from dra_portal.jobs import queues, recovery, services
from dra_portal.jobs.models import UNFINISHED, Heartbeat, State
from dra_portal.snapshots.models import Part, Snapshot, Upload

MANIFEST, DATABASE, KEY = MEMBERS = ("manifest.json", "database", "secret-key")
# Uploads are not redacted yet, and a session is as good as a password.
LEFT_OUT = (Upload, Session, Heartbeat)


def dump(target: Path, emptied: Sequence[str]) -> None:
    """One consistent state, taken while the portal runs. The `emptied` tables are left without rows."""
    if connection.vendor == "postgresql":
        options = [f"--exclude-table-data={table}" for table in emptied]
        _run("pg_dump", "--no-owner", "--no-privileges", f"--file={target}", *options)
        return
    connection.ensure_connection()
    with closing(sqlite3.connect(target, isolation_level=None)) as copy:
        connection.connection.backup(copy)
        copy.executescript("PRAGMA journal_mode=OFF; PRAGMA secure_delete=ON")
        for table in emptied:
            copy.execute(f"DELETE FROM {connection.ops.quote_name(table)}")


def load(source: Path) -> None:
    """Replaces every table in one transaction, so a failure leaves the database as it was."""
    if connection.vendor == "postgresql":
        tables = ", ".join(map(connection.ops.quote_name, connection.introspection.table_names()))
        drop = [f"--command=DROP TABLE {tables} CASCADE"] if tables else []
        _run(
            "psql", "--no-psqlrc", "--quiet", "--single-transaction", "--set=ON_ERROR_STOP=1", *drop, f"--file={source}"
        )
        return
    connection.ensure_connection()
    try:
        with closing(sqlite3.connect(source)) as copy:
            copy.backup(connection.connection)
    except sqlite3.Error as error:
        raise CommandError(f"SQLite could not copy the backup: {error}.") from None


def _run(program: str, *options: str) -> None:
    """The password goes in the environment, where other users cannot list it."""
    (_, *arguments), env = connection.client.settings_to_cmd_args_env(connection.settings_dict, options)
    try:
        done = subprocess.run(
            [program, "--no-password", *arguments], env=os.environ | (env or {}), capture_output=True, text=True
        )
    except FileNotFoundError:
        raise CommandError(
            f"{program} is not on PATH. Install PostgreSQL's client, no older than the server."
        ) from None
    if done.returncode:
        raise CommandError(f"{program} failed: {done.stderr.strip()[-1000:]}")


def write(target: IO[bytes]) -> None:
    """It does not migrate, so that it can be the step before an upgrade."""
    tables = connection.introspection.table_names()
    if not tables:
        raise CommandError("The database is empty. Check DRA_PORTAL_HOME and DATABASE_URL.")
    migrations = sorted(map(".".join, MigrationLoader(connection).applied_migrations))
    manifest = {"database": connection.vendor, "madeAt": timezone.now().isoformat(), "migrations": migrations}
    with _scratch() as folder:
        (folder / MANIFEST).write_text(json.dumps(manifest))
        dump(folder / DATABASE, [each._meta.db_table for each in LEFT_OUT if each._meta.db_table in tables])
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
            load(folder / DATABASE)
        if (folder / KEY).exists():
            environment.private_file(settings.HOME / KEY).write_bytes((folder / KEY).read_bytes())
    prepare_database()
    lost = problem("The portal was restored from a backup, which holds no uploads. Upload the dump again.")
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
    if Heartbeat._meta.db_table in tables and recovery.live().filter(role__in=queues.NAMES).exists():
        raise CommandError("A worker is using this database. Stop the whole portal first.")
    if tables and not replace:
        raise CommandError("The database is not empty. With --replace, all that it holds is lost.")
