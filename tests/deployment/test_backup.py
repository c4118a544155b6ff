"""Backup and restore, on both set-ups."""

import gzip
import stat
import subprocess

import pytest

from benchmarks.portal import EMBEDDED, POSTGRES, SETUPS
from tests.needs import program
from tests.portal import samples
from tests.portal.server import Portal

DUMP = samples.dump(samples.cluster())
CLAIM = samples.text(samples.claim())


def new_portal(tmp_path, name, setup, **options):
    (tmp_path / name).mkdir()
    return Portal(tmp_path / name, setup, **options)


@pytest.mark.parametrize("setup", SETUPS)
def test_a_backup_of_a_running_portal_comes_back_whole_on_another(tmp_path, setup):
    if setup == POSTGRES:
        program("pg_dump")
    old, new, file = (
        new_portal(tmp_path, "old", setup, migrated=True),
        new_portal(tmp_path, "new", setup),
        tmp_path / "b",
    )
    with old.serving("--no-worker"):
        with old.running("worker"):
            snapshot = old.imported("prod", DUMP)
            run = old.api("POST", "runs/?cluster=prod&wait=30", CLAIM).expecting(201).json
        queued = [
            old.api("POST", f"{path}/?cluster=prod", body).json["id"]
            for path, body in [("runs", CLAIM), ("snapshots", DUMP)]
        ]
        devices = old.everything(f"snapshots/{snapshot}/devices/")
        assert old.command("backup", str(file)).stderr == ""
        old.api("POST", "clusters/", {"name": "later"}).expecting(201)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    contents = gzip.decompress(file.read_bytes())
    assert not any(each in contents for each in (samples.SECRET.encode(), samples.SECRET.encode().hex().encode()))

    piped = subprocess.run([*new.program, "restore", "-"], env=new.env, input=file.read_bytes(), capture_output=True)
    assert piped.stdout.startswith(b"Restored"), piped.stderr
    assert (new.home / "secret-key").read_text() == (old.home / "secret-key").read_text()
    new.token, new.password = old.token, old.password
    with new.serving("--no-worker"), new.running("worker"):
        assert new.api("GET", f"runs/{run['id']}/").json == run
        assert new.everything(f"snapshots/{snapshot}/devices/") == devices
        assert new.finished(f"runs/{queued[0]}/")["verdict"] == "schedulable"
        assert "Upload the dump again" in new.finished(f"snapshots/{queued[1]}/")["errors"][0]["message"]
        assert new.imported("prod", DUMP) > queued[1]
        assert "prod" in new.page("/")

    assert old.command("restore", "--replace", str(file)).stderr == ""
    assert old.sql("SELECT name FROM snapshots_cluster") == [("prod",)]


def test_a_failed_backup_keeps_the_earlier_one(tmp_path):
    (tmp_path / "backup").write_text("yesterday")
    assert "The database is empty" in Portal(tmp_path, EMBEDDED).command("backup", str(tmp_path / "backup")).stderr
    assert (tmp_path / "backup").read_text() == "yesterday"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["backup", "home"]
