"""Brings the database up to date. Any command may be the first to run, and several may start at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from dra_portal.accounts.services import ensure_first_user

ADVISORY_LOCK = int.from_bytes(b"dra-port")


def prepare_database() -> None:
    with schema_lock():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", interactive=False, verbosity=0)
        ensure_first_user()


@contextmanager
def schema_lock() -> Iterator[None]:
    """Held by one process at a time, on any machine. It is released if that process dies."""
    if connection.vendor == "sqlite":
        with FileLock(settings.HOME / "migrate.lock"):
            yield
        return
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [ADVISORY_LOCK])
    except OperationalError as error:
        raise CommandError(f"Cannot reach the database in DATABASE_URL: {error}") from None
    try:
        yield
    finally:
        connection.close()  # the lock belongs to the connection
