"""What each release stored opens, whole, after all the migrations since."""

import gzip
import json
from urllib.parse import urlencode

import pytest

from tests.portal.server import Portal
from tests.releases import keep

RELEASES = sorted(path.name.removesuffix(".json.gz") for path in keep.KEPT.glob("*.json.gz"))


def within(old, new):
    """The new answer without the fields that have been added since the old one."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_both_set_ups_are_kept():
    assert {name.rpartition("-")[2] for name in RELEASES} == {"embedded", "postgres"}


@pytest.mark.parametrize("name", RELEASES)
def test_a_release_s_database_opens_whole(name, tmp_path):
    kept = json.loads(gzip.decompress((keep.KEPT / f"{name}.json.gz").read_bytes()))
    portal = Portal(tmp_path, name.rpartition("-")[2])
    restored = portal.command("restore", str(keep.KEPT / f"{name}.tar.gz"))
    assert restored.returncode == 0, restored.stderr
    portal.token, portal.password = kept["token"], kept["password"]
    with portal.serving():
        for path, old in kept["answers"].items():
            if path.endswith("/webhook/") and not old["issuedAt"]:
                continue  # nothing is stored for it, so it has today's default
            assert within(old, keep.answer(portal, path)) == old, path
        for path in kept["answers"]:
            if path.split("/")[0] in ("clusters", "snapshots", "runs", "policies") and path.count("/") == 2:
                assert portal.page(f"/{path}")
        decided = [
            portal.api("GET", f"runs/{number}/explanation/").json["workload"]["decidedBy"] for number in (1, 2, 3)
        ]
        assert decided == ["scheduler", "provisioning", "policy"]
        run = kept["answers"]["runs/1/"]
        for each in portal.everything(f"snapshots/{run['snapshot']}/diagnosis/"):
            query = urlencode({key: each[key] for key in ("kind", "namespace", "name")})
            assert portal.api("GET", f"snapshots/{run['snapshot']}/explanation/?{query}").expecting(200).json["stages"]
        again = portal.api("POST", "runs/?wait=30", {"snapshot": run["snapshot"], "fix": {"run": 1, "index": 0}})
        assert again.expecting(201).json["verdict"] == "provisionable"
        assert portal.imported("prod", keep.dump(4)) > run["snapshot"]
