"""What `restore` refuses. The round trip is in tests/deployment."""

import io
import json
import tarfile

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from dra_portal.jobs import recovery
from dra_portal.snapshots.models import Cluster


def archive(**manifest):
    manifest = {"database": connection.vendor, "madeAt": "2026-01-01", "migrations": []} | manifest
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, data in (("manifest.json", json.dumps(manifest).encode()), ("database", b"damaged " * 100)):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def refusal(cast, tmp_path):
    def restore(data, replace=True):
        (tmp_path / "backup").write_bytes(data)
        with pytest.raises(CommandError) as caught:
            call_command("restore", tmp_path / "backup", replace=replace)
        assert Cluster.objects.get() == cast.cluster
        return str(caught.value)

    return restore


def test_a_file_that_is_damaged_or_does_not_fit_changes_nothing(refusal):
    for data in (b"", b"hello", archive()[:-4], archive()[:100]):
        assert "not a whole backup" in refusal(data)
    assert "The backup is of oracle" in refusal(archive(database="oracle"))
    assert "newer release" in refusal(archive(migrations=["jobs.9999_future"]))
    assert ("psql failed" if connection.vendor == "postgresql" else "not a database") in refusal(archive())


def test_a_database_with_contents_or_a_worker_is_not_replaced_by_accident(refusal):
    assert "not empty" in refusal(archive(), replace=False)
    recovery.announce(["long"])
    assert "A worker is using" in refusal(archive())
