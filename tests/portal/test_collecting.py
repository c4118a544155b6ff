"""Scheduled and pushed collections, with a mock for the cluster."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from benchmarks.portal import eventually
from dra_portal.accounts.models import AuditEntry
from dra_portal.collecting import beat, services
from dra_portal.collecting.models import Collection, Schedule
from dra_portal.collector.dump import Dump, Page
from dra_portal.collector.server import Version
from dra_portal.jobs.models import Job
from dra_portal.policies.services import change_settings
from dra_portal.snapshots.models import Cluster, Snapshot
from tests.collector import mocks
from tests.portal import samples
from tests.portal.cast import Api, work_off


@pytest.fixture
def server(monkeypatch, tmp_path):
    with mocks.api_server(monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture
def file(server, settings, tmp_path):
    (file := tmp_path / "clusters.yaml").write_text("clusters: [{name: prod, kubeconfig: kubeconfig, every: 5m}]")
    settings.CLUSTERS_FILE = str(file)
    return file


def collected():
    """The collection that beat starts once its time has come, with its import done."""
    Schedule.objects.update(due_at=timezone.now())
    services.start_due()
    work_off()
    work_off()
    return Collection.objects.first()


def page(cast, user=None):
    return cast.browser(user or cast.viewer).get(f"/clusters/{cast.cluster.pk}/").text


def test_a_cluster_is_stored_again_only_when_it_has_changed(cast, server, file):
    first = collected()
    assert first.snapshot.summary["kubernetes"] == "1.36" and first.job.created_by is None
    server.objects.reverse()
    server.objects[0]["metadata"]["resourceVersion"] = "2"
    second = collected()
    assert (second.unchanged, second.snapshot) == (True, first.snapshot)
    assert second.snapshot.last_seen_at > first.job.finished_at and "Nothing had changed since" in page(cast)
    server.objects += samples.node("new")
    assert not collected().unchanged
    del server.objects[-2:]
    assert not collected().unchanged and Snapshot.objects.count() == 3


def test_the_same_objects_under_other_gates_or_settings_are_diagnosed_again(cast, file):
    collected()
    file.write_text(file.read_text().replace("every", "featureGates: {DRADeviceTaints: false}, every"))
    assert collected().snapshot.summary["featureGates"]["DRADeviceTaints"] is False
    change_settings(cast.admin, cast.cluster, {"noMatchAction": "deny"})
    assert [collected().unchanged, collected().unchanged] == [False, True]


def test_a_collection_starts_when_due_and_never_beside_another(cast, file):
    services.start_due()
    Schedule.objects.update(due_at=timezone.now())
    services.start_due()
    assert cast.api.post("collections/", {"cluster": "prod"}).status_code == 409
    assert [each.job.kind for each in Collection.objects.all()] == ["collect"] and "Collect now" not in page(cast)
    work_off()
    assert cast.api.done("collections/", {"cluster": "prod"})["unchanged"]
    services.start_due()
    assert Collection.objects.count() == 2
    Schedule.objects.update(due_at=timezone.now() - timedelta(hours=1))
    assert "has been due for" in page(cast)


def test_beats_that_tick_together_start_one_collection(cast, file):
    def tick(_):
        services.start_due()
        connection.close()

    file.write_text("clusters: [{name: new, kubeconfig: kubeconfig}]")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(tick, range(4)))
    assert [each.cluster.name for each in Collection.objects.all()] == ["new"]
    assert Api(cast.editor).get("collections/").json()["count"] == 0


def test_beat_runs_as_a_thread_too(cast, file, monkeypatch):
    monkeypatch.setattr("dra_portal.jobs.recovery.in_background", lambda chore: None)  # it would outlive the test
    monkeypatch.setattr(beat.app, "send_task", lambda task, *_, **__: sent.append(task))
    monkeypatch.setattr(services, "start_due", lambda: sent.append("due"))
    sent = []
    with beat.in_background():
        eventually(lambda: set(sent) == {"retain", "due"})


def test_the_page_shows_the_last_error_and_what_was_forbidden(cast, server, file):
    server.script["/version"] = [(401, {"message": "<b>expired</b>"})]
    assert collected().job.state == "failed" and not Snapshot.objects.exists()
    assert "401 (&lt;b&gt;expired&lt;/b&gt;)" in page(cast)
    server.script["/api/v1/pods"] = [mocks.refusal(403)]
    snapshot = collected().snapshot
    assert "Forbidden: Pod." in page(cast) and "expired" not in page(cast)
    assert "KindForbidden" in {each["code"] for each in cast.api.get(f"snapshots/{snapshot.pk}/").json()["caveats"]}


def test_only_the_last_collections_and_their_jobs_are_kept(cast, file, monkeypatch):
    monkeypatch.setattr(services, "MOST_KEPT", 2)
    ids = [collected().pk for _ in range(4)]
    assert sorted(Collection.objects.values_list("pk", flat=True)) == ids[2:]
    assert Job.objects.filter(kind="collect").count() == 2 and Snapshot.objects.count() == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("clusters:\n- name: [", "line 2: this is not valid YAML"),
        ("", "top level: Expected `object`"),
        ("clusters: [{name: a, kubeConfig: k}]", r"clusters\[0\]: .* unknown field `kubeConfig`"),
        ("clusters: [{name: a}]", r"clusters\[0\].kubeconfig: Give either"),
        ("clusters: [{name: a, kubeconfig: {users: []}}]", r"clusters\[0\].kubeconfig: Expected `str"),
        ("clusters: [{name: a, kubeconfig: k, every: 0m}, {name: a, kubeconfig: k}]", r"\[0\].every.*listed twice"),
        ("clusters: [{name: a, kubeconfig: k, kubernetes: 1.35}]", "in quotes"),
        ("clusters: [{name: a, kubeconfig: k, featureGates: {DRAAdmin: true}}]", r"\[0\].featureGates: unknown"),
    ],
)
def test_beat_does_not_start_with_a_bad_file(file, text, words):
    file.write_text(text)
    with pytest.raises(CommandError, match=words):
        call_command("beat")


def test_edits_of_the_file_take_effect_and_a_bad_one_shows_on_the_page(cast, file):
    collected()
    file.write_text("clusters: [{name: prod}]")
    assert collected().pk == Collection.objects.get().pk
    assert "Give either" in page(cast, cast.admin) and str(file) not in page(cast) and "has stopped" in page(cast)
    file.write_text("clusters: [{name: prod, kubeconfig: missing, every: 2h}]")
    services.start_due()
    assert "every 2 hours" in page(cast) and "has stopped" not in page(cast)
    assert "There is no kubeconfig at" in collected().job.errors[0]["message"]
    file.write_text("clusters: []")
    services.start_due()
    assert "Collected every" not in page(cast) and Snapshot.objects.exists()


def test_a_kubeconfig_is_taken_from_no_upload_form_or_request(cast, server, tmp_path):
    ran = tmp_path / "ran"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable}
    path = mocks.kubeconfig(tmp_path / "sent", server.url, {"exec": plugin | {"args": ["-c", f"open('{ran}', 'w')"]}})
    api, browser, text = Api(cast.admin), cast.browser(cast.admin), path.read_text()
    assert api.done("snapshots/?cluster=prod", text)["state"] == "failed"
    beside = api.done("snapshots/?cluster=prod", samples.dump([*samples.cluster(), json.loads(text)]))
    assert beside["state"] == "succeeded"
    for value in (str(path), text):
        for method, route, body in (
            ("POST", "clusters/", {"name": "new"}),
            ("PATCH", f"clusters/{cast.cluster.pk}/", {}),
            ("POST", "collections/", {"cluster": "prod"}),
        ):
            assert api.send(method, route, body | {"kubeconfig": value}).json()["errors"][0]["path"] == "kubeconfig"
        for route in ("settings", "collect"):
            browser.post(f"/clusters/{cast.cluster.pk}/{route}/", {"name": "prod", "kubeconfig": value})
    assert api.post(f"snapshots/?cluster=prod&kubeconfig={path}", text).status_code == 400
    with path.open() as upload:
        browser.post("/upload/", {"cluster": "prod", "dump": upload})
    assert api.post("collections/", {"cluster": "prod"}).status_code == 409
    assert collected() is None and not ran.exists() and not server.requests


def push(api, objects, cluster="prod"):
    dump = Dump(Version("v1.35.1"), [Page.of(objects)])
    response = api.post(f"snapshots/?cluster={cluster}&fingerprint={dump.fingerprint}", b"".join(dump.json_chunks()))
    work_off()
    return response


def test_a_push_of_the_same_cluster_answers_with_the_snapshot_that_is_there(cast):
    objects, uploader = samples.cluster()[:5], Api(cast.colleague, scope="upload")
    first = push(cast.api, objects).json()["id"]
    again = push(uploader, objects)
    assert (again.status_code, again.json()) == (200, {"id": first, "state": "succeeded", "unchanged": True})
    assert cast.api.get(f"snapshots/{first}/").json()["lastSeenAt"] and Snapshot.objects.count() == 1
    assert [push(Api(user), objects).status_code for user in (cast.outsider, cast.viewer)] == [403, 403]
    assert push(uploader, objects[:3]).status_code == push(uploader, objects[:3], "other").status_code == 202


def test_an_ordinary_upload_always_gets_a_snapshot_of_its_own(cast):
    objects = samples.cluster()[:5]
    first = push(cast.api, objects).json()["id"]
    second = cast.api.done(
        "snapshots/?cluster=prod", b"".join(Dump(Version("v1.35.1"), [Page.of(objects)]).json_chunks())
    )
    assert second["id"] != first and cast.api.get(f"snapshots/{second['id']}/nodes/").json()["count"] == 2
    assert push(cast.api, objects).json()["id"] == second["id"]
    cast.queued_snapshot()  # will be the newest, so the cluster is no longer as the portal has it
    assert push(cast.api, objects).status_code == 202


def test_changes_to_clusters_and_snapshots_are_audited(cast):
    AuditEntry.objects.all().delete()
    api = Api(cast.admin)
    snapshot = cast.api.done("snapshots/?cluster=lab", samples.dump(samples.cluster()))["id"]
    lab = Cluster.objects.get(name="lab").pk
    for _ in range(2):
        api.send("PATCH", f"clusters/{lab}/", {"description": "GPUs", "members": ["viewer"]})
        api.post(f"snapshots/{snapshot}/pin/")
    for route in (f"snapshots/{snapshot}/pin/", f"snapshots/{snapshot}/", f"clusters/{lab}/"):
        api.send("DELETE", route)
    entries = AuditEntry.objects.filter(cluster="lab").order_by("pk")
    assert [f"{each.actor} {each.action}" for each in entries] == [
        *("editor cluster.created", "editor snapshot.uploaded", "admin cluster.changed", "admin cluster.access"),
        *("admin snapshot.pinned", "admin snapshot.unpinned", "admin snapshot.deleted", "admin cluster.deleted"),
    ]
    assert entries[3].detail == "members: +viewer -editor"
