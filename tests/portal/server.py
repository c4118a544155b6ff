"""A running portal, with what only the tests ask of it."""

import atexit
import collections
import functools
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg

from benchmarks import portal, servers
from benchmarks.portal import POSTGRES, SETUP
from tests.needs import missing


def children():
    """For each process, its living children."""
    found = collections.defaultdict(list)
    for child, parent, state in map(str.split, _ps("-A", "-o", "pid=,ppid=,stat=").splitlines()):
        found[int(parent)] += [] if state.startswith("Z") else [int(child)]
    return found


def descendants(pid, tree=None):
    """Living processes below one that a test started."""
    tree = tree or children()
    return tree[pid] + [each for child in tree[pid] for each in descendants(child, tree)]


def alive(pid):
    return _ps("-o", "stat=", "-p", str(pid)).strip()[:1] not in ("", "Z")


def _ps(*arguments):
    return subprocess.run(["ps", *arguments], capture_output=True, text=True).stdout


def need_servers():
    if absent := servers.missing_programs():
        missing(f"needs {' and '.join(absent)}")


@functools.cache
def _template(setup):
    """A migrated database and its admin's token, made once, since each costs a start of Django."""
    template = portal.Portal(Path(tempfile.mkdtemp(prefix="dra-portal-template-")), setup)
    atexit.register(shutil.rmtree, template.home.parent, ignore_errors=True)
    assert template.token, template.command("token", "admin").stderr
    return template


class Portal(portal.Portal):
    """With `migrated`, it starts from a copy of a database that holds only the user admin and a token."""

    def __init__(self, folder, setup=SETUP, migrated=False, **options):
        if setup == POSTGRES:
            need_servers()
        self._template = _template(setup) if migrated else None
        super().__init__(folder, setup, **options)

    def _create_database(self):
        self.postgres.create(self.database, self._template.database if self._template else "template1")

    def _copy_template(self):
        """Not before the first start, so that a test can bring a database of its own."""
        template, self._template = self._template, None
        if template is None:
            return
        if self.setup == POSTGRES:
            if self.env.get("DATABASE_URL") == self.postgres.url(self.database):
                self.token = template.token
        elif "DATABASE_URL" not in self.env and not (self.home / "portal.sqlite3").exists():
            shutil.copytree(template.home, self.home, dirs_exist_ok=True, ignore=shutil.ignore_patterns("secret-key*"))
            self.token = template.token

    def running(self, *arguments):
        self._copy_template()
        return super().running(*arguments)

    def sql(self, statement):
        url = self.env.get("DATABASE_URL")
        with closing(psycopg.connect(url) if url else sqlite3.connect(self.home / "portal.sqlite3", 30)) as connection:
            cursor = connection.execute(statement)
            rows = cursor.fetchall() if cursor.description else None
            connection.commit()
            return rows

    def everything(self, path):
        page = self.api("GET", path).json
        return page["results"] + (self.everything(page["next"]) if page["next"] else [])

    def files_holding(self, text):
        files = [path for path in [self.log, *self.home.rglob("*")] if path.is_file()]
        return [path.name for path in files if text.encode() in contents(path)]


def contents(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:  # a message that the worker has just taken
        return b""
