"""Backup and restore, on both set-ups."""

import gzip
import io
import json
import stat
import subprocess
import tarfile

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
        assert "prod" in new.page("/clusters/")
        assert "A worker is using" in new.command("restore", "--replace", str(file)).stderr

    assert "not empty" in old.command("restore", str(file)).stderr
    assert len(old.sql("SELECT name FROM snapshots_cluster")) == 2
    assert old.command("restore", "--replace", str(file)).stderr == ""
    assert old.sql("SELECT name FROM snapshots_cluster") == [("prod",)]


def archive(**manifest):
    manifest = {"database": "sqlite", "madeAt": "2026-01-01", "migrations": []} | manifest
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, data in (("manifest.json", json.dumps(manifest).encode()), ("database", b"")):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (archive()[:-4], "not a whole backup"),
        (archive(database="postgresql"), "The backup is of postgresql"),
        (archive(migrations=["jobs.9999_future"]), "newer release"),
    ],
    ids=["cut short", "another database", "newer"],
)
def test_a_backup_that_does_not_fit_changes_nothing(tmp_path, data, message):
    portal = Portal(tmp_path, EMBEDDED)
    portal.home.mkdir()
    portal.sql("CREATE TABLE precious (id integer)")
    (tmp_path / "backup").write_bytes(data)
    done = portal.command("restore", "--replace", str(tmp_path / "backup"))
    assert done.returncode == 1 and message in done.stderr
    assert portal.sql("SELECT count(*) FROM precious") == [(0,)]


def test_a_failed_backup_keeps_the_earlier_one(tmp_path):
    (tmp_path / "backup").write_text("yesterday")
    assert "The database is empty" in Portal(tmp_path, EMBEDDED).command("backup", str(tmp_path / "backup")).stderr
    assert (tmp_path / "backup").read_text() == "yesterday"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["backup", "home"]
