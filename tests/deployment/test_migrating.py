import subprocess

import pytest

from benchmarks.portal import SETUPS
from tests.portal.server import Portal


@pytest.mark.parametrize("setup", SETUPS)
def test_processes_that_start_together_migrate_once(tmp_path, setup):
    portal = Portal(tmp_path, setup)
    # Containers share PostgreSQL, but no folder.
    homes = [{"DRA_PORTAL_HOME": str(tmp_path / name)} if "DATABASE_URL" in portal.env else {} for name in "ab"]
    command = [*portal.program, "token", "admin"]
    started = [subprocess.Popen(command, env=portal.env | home, stdout=subprocess.DEVNULL) for home in homes]
    assert [each.wait(120) for each in started] == [0, 0]
    applied = portal.sql("SELECT app, name FROM django_migrations")
    assert len(applied) == len(set(applied)) > 0
    assert portal.sql("SELECT username FROM accounts_user") == [("admin",)]
