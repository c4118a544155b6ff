"""Copies the whole database to a file and back, by SQLite's or PostgreSQL's own means."""

import os
import sqlite3
import subprocess
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from django.core.management import CommandError
from django.db import connection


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
