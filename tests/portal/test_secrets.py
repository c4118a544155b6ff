"""No secret of a dump is stored, whichever way it comes in or goes out."""

import contextlib
import gzip
import io
import json
import resource
import sys
import zlib

import pytest
from django.core.management import call_command

from allocator.kube import snapshot as reader
from benchmarks.portal import EMBEDDED, POSTGRES
from dra_portal.common.fields import unpack_text
from dra_portal.runs.models import Run
from dra_portal.snapshots.models import Part
from tests.collector import mocks
from tests.engine.expected import Expected
from tests.engine.kube import planted
from tests.portal import samples
from tests.portal.cast import Api
from tests.portal.server import Portal, contents
from tests.releases import keep

ALLOWED = Expected("kept_strings.txt").texts["kept"].splitlines()
DUMP = [*samples.cluster(), *planted.OBJECTS]
LISTS = ("devices", "nodes", "pools", "classes", "claims", "diagnosis", "findings")


def all_rows(portal):
    """Every value in the database as text, unpacked if it is compressed."""
    listing = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    tables = portal.sql(listing if portal.setup == POSTGRES else "SELECT name FROM sqlite_master WHERE type = 'table'")
    values = [value for (table,) in tables for row in portal.sql(f"SELECT * FROM {table}") for value in row]
    for index, value in enumerate(values):
        with contextlib.suppress(TypeError, zlib.error):
            values[index] = zlib.decompress(value)
    return repr(values)


def test_only_allow_listed_fields_reach_the_database_a_backup_an_export_or_the_log(own_portal, tmp_path):
    portal = own_portal
    with portal.serving():
        snapshot = portal.imported("prod", samples.dump(DUMP))
        shown = [portal.api("GET", f"snapshots/{snapshot}/{each}/").expecting(200).text for each in LISTS]
        shown += [portal.page(f"/snapshots/{snapshot}/{each}/?format=csv") for each in ("claims", "stuck", "nodes")]
        shown.append(
            portal.page(f"/snapshots/{snapshot}/explanation/?namespace=ml&name=resourceclaim&kind=ResourceClaim")
        )
        run = portal.api("POST", f"runs/?snapshot={snapshot}&wait=30", samples.text(samples.claim())).json
        shown += [json.dumps(run), portal.page(f"/runs/{run['id']}/export/")]
        portal.command("backup", str(tmp_path / "backup")).check_returncode()
        files = [contents(each) for each in [portal.log, *portal.home.rglob("*")] if each.is_file()]
    assert planted.found_in(all_rows(portal)) == ALLOWED
    assert set(planted.found_in(repr([shown, files]))) <= set(ALLOWED)

    (tmp_path / "copy").mkdir()
    copy = Portal(tmp_path / "copy")
    copy.command("restore", str(tmp_path / "backup")).check_returncode()
    assert planted.found_in(all_rows(copy) + repr(gzip.decompress((tmp_path / "backup").read_bytes()))) == ALLOWED


def test_collect_writes_the_same_fields_and_the_annotations_that_it_is_told_to_keep(monkeypatch, tmp_path, capfd):
    from dra_portal.collector.command import main

    with mocks.api_server(monkeypatch, tmp_path) as server:
        server.objects = DUMP
        assert main([]) == 0 and planted.found_in(capfd.readouterr().out) == ALLOWED
        assert main(["--keep-annotations", "example.com/note"]) == 0
        more = set(planted.found_in(capfd.readouterr().out)) - set(ALLOWED)
    assert more and all(each.endswith("annotations.example.com/note") for each in more)


def stored_text():
    parts = [unpack_text(each.data) for each in Part.objects.all()]
    return repr([parts, [each.report for each in Run.objects.all()]])


def test_an_admin_lists_more_annotations_for_a_cluster(cast):
    path, asked = f"clusters/{cast.cluster.pk}/", {"keptAnnotations": ["example.com/note"]}
    assert cast.api.send("PATCH", path, asked).status_code == 403
    assert cast.api.post("clusters/", {"name": "mine", **asked}).status_code == 403
    assert Api(cast.admin).send("PATCH", path, {"keptAnnotations": ["a b"]}).status_code == 400
    assert Api(cast.admin).send("PATCH", path, asked).json()["keptAnnotations"] == ["example.com/note"]
    cast.snapshot(DUMP)
    assert "Namespace.metadata.annotations.example.com/note" in planted.found_in(stored_text())


def test_redact_applies_todays_rules_to_what_is_stored_and_changes_no_verdict(cast, monkeypatch):
    def answers():
        rows = cast.api.get(f"snapshots/{snapshot.pk}/diagnosis/").json()["results"]
        return [(row["name"], row["verdict"], row["summary"]) for row in rows]

    with monkeypatch.context() as laxer:
        laxer.setattr(reader, "redact", lambda raw, annotations: raw)
        snapshot = cast.snapshot(DUMP)
        cast.run(snapshot, samples.text(samples.pod("resourceclaim")))
        before = answers()
        assert "s3cr3t" in cast.api.get(f"snapshots/{snapshot.pk}/claims/").text
    assert len(planted.found_in(stored_text())) > 600
    for words in ("Redacted 1 of 1", "Redacted 0 of 1"):
        call_command("redact", stdout=(said := io.StringIO()))
        assert words in said.getvalue()
    assert planted.found_in(stored_text()) == ALLOWED and answers() == before
    assert set(planted.found_in(cast.api.get(f"snapshots/{snapshot.pk}/claims/").text)) <= set(ALLOWED)


def test_the_snapshots_of_release_0_1_0_open_after_redact(own_portal):
    name = f"0.1.0-{own_portal.setup}"
    kept = json.loads(gzip.decompress((keep.KEPT / f"{name}.json.gz").read_bytes()))
    own_portal.command("restore", "--replace", str(keep.KEPT / f"{name}.tar.gz")).check_returncode()
    assert own_portal.command("redact").stdout.startswith("Redacted")
    own_portal._template, own_portal.token = None, kept["token"]
    with own_portal.serving():
        for path, old in kept["answers"].items():
            new = keep.answer(own_portal, path)
            assert not isinstance(old, dict) or [new.get(k) for k in ("verdict", "count")] == [
                old.get(k) for k in ("verdict", "count")
            ]
        run = kept["answers"]["runs/1/"]
        again = own_portal.api("POST", "runs/?wait=30", {"snapshot": run["snapshot"], "fix": {"run": 1, "index": 0}})
        assert again.expecting(201).json["verdict"] == "provisionable"


@pytest.mark.once
@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of another process's files")
@pytest.mark.parametrize("megabytes", [0.3, 4])
def test_a_full_disk_gives_a_clear_error_fails_readyz_and_leaves_no_upload(tmp_path, megabytes):
    """The web server keeps the smaller body in memory, and the larger in a file."""
    portal = Portal(tmp_path, EMBEDDED, migrated=True)
    secret = {"apiVersion": "v1", "kind": "Secret", "data": {"a": samples.SECRET * int(megabytes * 40_000)}}
    body = samples.dump([secret, *samples.cluster()])
    with portal.serving("--no-worker") as server:
        portal.api("POST", "clusters/", {"name": "prod"}).expecting(201)
        portal.sql("PRAGMA wal_checkpoint(TRUNCATE)")
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
        for _ in range(10):  # other tests free space on this disk, which rightly makes the portal ready again
            assert "disk is full" in portal.api("POST", "snapshots/?cluster=prod", body).expecting(507).json["detail"]
            if (ready := portal.request("GET", "/readyz")).status != 200:
                break
        assert (ready.status, ready.json["disk"]) == (503, "full")
        assert portal.files_holding(samples.SECRET) == [] and portal.sql("SELECT * FROM snapshots_snapshot") == []
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        portal.api("POST", "snapshots/?cluster=prod", body).expecting(202)
