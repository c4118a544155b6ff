import gzip
import io
import json
import zipfile
from urllib.parse import urlencode

import pytest
import yaml
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

import allocator
from dra_portal.runs.models import Run
from tests.portal import samples
from tests.portal.cast import work_off

FORM = "application/x-www-form-urlencoded"
CLAIM = yaml.safe_dump(samples.claim(count=2))


def zipped(data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("dump/all.json", data)
    return archive.getvalue()


def test_an_import_answers_202_and_then_describes_the_snapshot(cast):
    response = cast.api.post("snapshots/?cluster=prod", samples.dump(samples.cluster()))
    id = response.json()["id"]
    assert (response.status_code, response.json()) == (202, {"id": id, "state": "queued"})
    assert response["Location"] == f"http://testserver/api/v1/snapshots/{id}/"
    assert cast.api.get(f"snapshots/{id}/").json()["counts"] is None
    work_off()
    snapshot = cast.api.get(f"snapshots/{id}/").json()
    assert (snapshot["state"], snapshot["kubernetes"], snapshot["errors"]) == ("succeeded", "1.35", [])
    assert snapshot["counts"] == {
        "diagnosis": 1,
        "findings": 0,
        "devices": 4,
        "nodes": 2,
        "pools": 2,
        "classes": 1,
        "claims": 2,
    }


@pytest.mark.parametrize(
    ("encode", "content_type"), [(bytes, FORM), (gzip.compress, "application/gzip"), (zipped, ""), (bytes, "text/html")]
)
def test_a_dump_is_read_whatever_it_is_labelled(cast, encode, content_type):
    snapshot = cast.api.done("snapshots/?cluster=prod", encode(samples.dump(samples.cluster())), content_type)
    assert snapshot["counts"]["devices"] == 4


def test_a_dump_may_come_as_several_files_with_a_version_and_gates(cast):
    files = [SimpleUploadedFile(f"{i}.json", json.dumps(each).encode()) for i, each in enumerate(samples.cluster())]
    path = "/api/v1/snapshots/?kubernetes=1.34&featureGates=DRADeviceTaints=true"
    location = cast.api.client.post(path, {"cluster": "prod", "files": files})["Location"]
    work_off()
    snapshot = cast.api.client.get(location).json()
    assert (snapshot["counts"]["devices"], snapshot["kubernetes"]) == (4, "1.34")
    report = cast.api.done("runs/?cluster=prod", CLAIM, FORM)["report"]
    assert (report["kubernetes"], report["featureGates"]["DRADeviceTaints"]) == ("1.34", True)


def test_the_diagnosis_and_a_run_are_the_engines_own_reports(cast):
    snapshot, cluster = cast.snapshot(), allocator.load_cluster(samples.cluster())
    diagnosis = cast.api.get(f"snapshots/{snapshot.pk}/diagnosis/").json()
    assert diagnosis["results"] == allocator.diagnose(cluster).to_dict()["workloads"]
    run = cast.api.done("runs/", {"snapshot": snapshot.pk, "manifests": CLAIM})
    assert run["report"] == allocator.simulate(cluster, CLAIM.encode()).to_dict()
    assert run["report"]["workloads"][0]["feasibleNodes"] == ["node-1"]


def test_lists_are_paged_and_filtered(cast):
    base = f"snapshots/{cast.snapshot().pk}"

    def names(query):
        return [row["name"] for row in cast.api.get(f"{base}/{query}").json()["results"]]

    page = cast.api.get(f"{base}/devices/?page_size=3").json()
    assert (page["count"], len(page["results"]), page["previous"]) == (4, 3, None)
    assert len(cast.api.client.get(page["next"]).json()["results"]) == 1
    assert names("devices/?node=node-0&state=free") == ["gpu-1"]
    assert names("devices/?claim=ml/running&class=gpu") == ["gpu-0"]
    assert names("nodes/?q=NODE-1") == ["node-1"]
    assert names("claims/?state=pending") == names("claims/?q=ml/stu") == ["stuck"]
    assert names("diagnosis/?cause=TooFewDevices&waitingHelps=false") == ["stuck"]
    assert names("diagnosis/?waitingHelps=true") == []
    assert names("inventory/") == ["gpu"]
    assert names("inventory/?by=namespace") == ["ml"]


def test_a_running_pod_shows_its_allocation(cast):
    base = f"snapshots/{cast.snapshot().pk}/pods"
    (placement,) = cast.api.get(f"{base}/ml/running/").json()["placements"]
    assert placement["claims"][0]["allocation"]["devices"]["results"][0]["device"] == "gpu-0"
    assert cast.api.get(f"{base}/ml/absent/").status_code == 404


@pytest.mark.parametrize(
    ("query", "body", "content_type"),
    [
        ("", json.dumps({"cluster": "prod", "manifests": CLAIM}), FORM),
        ("", urlencode({"cluster": "prod", "manifests": CLAIM}), FORM),
        ("?cluster=prod", CLAIM, FORM),
        ("?cluster=prod", CLAIM.encode("utf-16"), "application/yaml"),
        ("?cluster=prod", CLAIM, "application/json"),
        ("?cluster=prod", json.dumps(samples.claim(count=2)), "application/json"),
    ],
)
def test_a_what_if_is_read_in_each_of_its_forms(cast, query, body, content_type):
    cast.snapshot()
    assert cast.api.done(f"runs/{query}", body, content_type)["report"]["workloads"][0]["feasibleNodes"] == ["node-1"]


def test_a_clusters_name_stands_for_its_newest_snapshot_that_succeeded(cast):
    cast.snapshot()
    newest = cast.snapshot()
    assert cast.api.done("snapshots/?cluster=prod", b"a: [")["state"] == "failed"
    assert cast.api.done("runs/", {"cluster": "prod", "manifests": CLAIM})["snapshot"] == newest.pk


def test_options_reach_the_engine_and_leave_the_snapshot_as_it_was(cast):
    cast.snapshot()

    def report(**options):
        return cast.api.done("runs/", {"cluster": "prod", "manifests": CLAIM, **options})["report"]

    release = [{"op": "releaseClaims", "claims": ["ml/running"]}]
    assert report(node="node-0", changes=release)["verdict"] == "schedulable"
    assert report(node="node-0")["verdict"] == "unschedulable"
    assert "headroom" in report(headroom=True)["workloads"][0]
    other = report(kubernetes="1.36", featureGates={"DRAAdminAccess": False})
    assert (other["kubernetes"], other["featureGates"]["DRAAdminAccess"]) == ("1.36", False)
    assert report()["kubernetes"] == "1.35"
    assert report(manifests="", changes=[{"op": "drainNode", "node": "node-0"}])["displaced"]


def test_an_invalid_workload_is_a_run_that_succeeds(cast):
    cast.snapshot()
    run = cast.api.done("runs/?cluster=prod", CLAIM.replace("count:", "cuont:"), FORM)
    assert (run["state"], run["report"]["verdict"]) == ("succeeded", "invalid")
    assert run["report"]["errors"][0]["line"] == CLAIM.splitlines().index("        count: 2") + 1
    assert cast.api.get("runs/?verdict=invalid&state=succeeded&cluster=prod").json()["count"] == 1


def test_a_secret_in_a_what_if_is_never_stored(cast):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"key": samples.SECRET}}
    run = cast.run(cast.snapshot(), f"# mine\n{CLAIM}---\n{yaml.safe_dump(secret)}")
    assert run.manifests.startswith(f"# mine\n{CLAIM}")
    assert samples.SECRET not in str(list(Run.objects.values()))


def test_an_object_that_cannot_be_read_is_named_wherever_it_could_matter(cast):
    broken = samples.claim("broken", count="many")
    snapshot = cast.snapshot(samples.cluster(2, broken))
    assert cast.api.get(f"snapshots/{snapshot.pk}/").json()["skipped"][0]["object"] == "ResourceClaim ml/broken"
    assert "ml/broken" in str(cast.api.get(f"snapshots/{snapshot.pk}/diagnosis/").json()["caveats"])
    assert "ml/broken" in str(cast.run(snapshot).report["caveats"])
    assert "ml/broken" in cast.browser(cast.viewer).get(f"/snapshots/{snapshot.pk}/inventory/").text


def test_the_schema_is_valid_and_the_migrations_are_current(cast):
    output = io.StringIO()
    call_command("spectacular", validate=True, fail_on_warn=True, stdout=output)
    assert "/api/v1/snapshots/{id}/diagnosis/" in yaml.safe_load(output.getvalue())["paths"]
    call_command("makemigrations", check=True, dry_run=True, verbosity=0)
