"""The webhook's endpoints, secret and log, and the export, inside the test's process."""

import re
import threading
from importlib import import_module
from types import SimpleNamespace

import pytest
import yaml
from django.apps import apps
from django.db import DatabaseError, connection, transaction
from django.test import Client

import allocator
from benchmarks.portal import eventually
from dra_portal.accounts.models import AuditEntry
from dra_portal.enforcement import answering, decisions, services
from dra_portal.enforcement import cache as webhook_cache
from dra_portal.enforcement.models import Decision, ReviewedObject, Webhook
from dra_portal.policies import services as policies
from dra_portal.snapshots import cache
from tests.engine.enforcement.reviews import patch_of, pod, review, review_of, template, using_template
from tests.engine.policy.support import SPECS, policy, within, world
from tests.portal import policy_samples, samples
from tests.portal.cast import Api

CRITICAL = pod(priorityClassName="critical")


class Hook:
    def __init__(self, cast):
        self.cast, self.client = cast, Client(enforce_csrf_checks=True)
        self.admin, self.path = Api(cast.admin), f"clusters/{cast.cluster.pk}/webhook/"
        self.page = f"/clusters/{cast.cluster.pk}/enforcement/"
        self.url = self.admin.post(self.path, {}).json()["url"].removeprefix("https://dra.example.com")

    def save(self, *names):
        return [policy_samples.admins(self.cast, name, **SPECS[name]) for name in names]

    def post(self, body, mode="validate"):
        return self.client.post(f"{self.url}/{mode}", body, "application/json")

    def ask(self, subject=None, mode="validate", **request):
        return self.post(review(subject, **request), mode).json()["response"]

    def logged(self, query=""):
        decisions.flush()
        return Api(self.cast.viewer).get(f"decisions/?{query}").json()["results"]


@pytest.fixture
def hook(cast, settings, monkeypatch):
    """Its deadlines are long, so that a busy machine does not change the answers."""
    settings.PUBLIC_URL = "https://dra.example.com"
    monkeypatch.setattr(webhook_cache, "LOAD_WAIT_SECONDS", 60)
    monkeypatch.setattr(answering, "DEADLINE_SECONDS", 60)
    yield Hook(cast)
    decisions.flush()


@pytest.fixture
def slow_load(monkeypatch):
    """While the event is clear, no snapshot finishes loading and no request waits for one."""
    gate, load = threading.Event(), cache.cluster
    monkeypatch.setattr(webhook_cache.cache, "cluster", lambda snapshot: gate.wait(60) and load(snapshot))
    monkeypatch.setattr(webhook_cache, "LOAD_WAIT_SECONDS", 0)
    yield gate
    gate.set()


def test_it_answers_with_or_without_a_slash_and_with_no_session(hook):
    hook.save("no-crit", "pin-us")
    for slash in ("", "/"):
        assert hook.ask(CRITICAL, f"validate{slash}")["status"]["code"] == 403
        assert patch_of(hook.ask(mode=f"mutate{slash}"))[0]["value"] == {"region": "us-1"}
    assert not hook.client.cookies


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"[" * 100_000, b'"\\ud800"', {"kind": "Pod"}, review(uid="")])
def test_a_body_that_is_no_review_gets_400(hook, body):
    assert hook.post(body).status_code == 400


def test_a_secret_is_stored_hashed_and_ends_when_it_is_replaced_or_revoked(hook, cast):
    first, second = hook.url, hook.admin.post(hook.path, {}).json()["url"].removeprefix("https://dra.example.com")
    assert hook.post(review()).status_code == 404
    hook.url = second
    assert hook.ask()["allowed"]
    seen = [
        list(Webhook.objects.values()),
        hook.admin.get(hook.path).json(),
        cast.browser(cast.admin).get(hook.page).text,
    ]
    hook.admin.send("PATCH", hook.path, {"onUnknown": "skip"})
    assert hook.admin.send("DELETE", hook.path).status_code == 204
    assert hook.post(review()).status_code == 404
    assert hook.admin.get(hook.path).json().items() >= {"active": False, "onUnknown": "skip"}.items()
    entries = AuditEntry.objects.filter(action__startswith="webhook.").order_by("pk")
    assert [each.action.removeprefix("webhook.") for each in entries] == ["created", "rotated", "changed", "revoked"]
    assert not any(url[-30:] in str([seen, list(entries.values())]) for url in (first, second))


def test_a_refused_request_for_a_secret_keeps_the_old_one_and_the_users_text(hook, cast, settings):
    assert hook.admin.post(hook.path, {"caBundle": "abc"}).json()["errors"][0]["path"] == "caBundle"
    browser, edition = cast.browser(cast.admin), Webhook.objects.get().edition
    assert "no new one is made" in browser.post(hook.page, {"replaces": ""}).text
    page = browser.post(hook.page, {"namespace": "My <Space>", "replaces": edition}).text
    assert 'value="My &lt;Space&gt;"' in page and "errorlist" in page
    settings.PUBLIC_URL = "http://dra.example.com"
    assert "DRA_PORTAL_URL" in hook.admin.post(hook.path, {}).json()["detail"]
    assert hook.ask()["allowed"]


def test_policies_are_compiled_once_for_each_change_which_applies_to_the_next_pod(hook, cast, monkeypatch):
    compiled, compile_policies = [], allocator.compile_policies
    text = yaml.safe_dump(policy_samples.document("own", **SPECS["all"]))

    def allowed():
        with monkeypatch.context() as patch:
            patch.setattr(allocator, "compile_policies", lambda given: compiled.append(1) or compile_policies(given))
            return [hook.ask(pod(namespace))["allowed"] for namespace in ("ml", "lab")]

    assert allowed() == [True, True]
    saved = policies.save_policy(cast.editor, cast.cluster, text, team=cast.team)
    assert allowed() == allowed() == [False, True]
    cast.team.namespaces.create(cluster=cast.cluster, name="lab")
    assert allowed() == [False, False]
    policies.delete_policy(cast.admin, saved, None)
    assert allowed() == [True, True]
    policies.change_defaults(cast.admin, cast.cluster, {"noMatchAction": "deny"})
    assert allowed() == [False, False]
    assert len(compiled) == 4


def test_with_no_snapshot_it_follows_its_own_on_unknown_and_then_uses_the_newest(hook, cast):
    hook.save("eu")
    assert re.search("cannot be decided.*retry", hook.ask()["status"]["message"])
    hook.admin.send("PATCH", hook.path, {"onUnknown": "skip"})
    assert hook.ask()["warnings"][0].startswith("eu: skipped")
    first = cast.snapshot(world())
    assert "eu1" in hook.ask()["status"]["message"]
    second = cast.snapshot()
    cast.queued_snapshot(world())
    assert hook.ask()["allowed"]
    assert [row["snapshot"] for row in hook.logged()] == [second.pk, first.pk, None, None]


@pytest.mark.parametrize("on_unknown", ["deny", "skip"])
def test_a_cold_process_decides_what_needs_only_the_pod_and_denies_what_it_cannot(hook, cast, request, on_unknown):
    hook.save("no-crit", "pin-us")
    rules = {"namespaces": {"kubernetes.io/metadata.name": "ml"}, "devices": {"minCount": 5}}
    policy_samples.admins(cast, "cap", action="deny", rules=rules)
    hook.admin.send("PATCH", hook.path, {"onUnknown": on_unknown})
    cast.snapshot([*world(), within("ml", template(1))])
    gate, placed = request.getfixturevalue("slow_load"), {"nodeSelector": {"region": "us-1"}}
    assert "no-crit denies" in hook.ask(pod(priorityClassName="critical", **placed))["status"]["message"]
    assert patch_of(hook.ask(mode="mutate"))[0]["value"] == {"region": "us-1"}
    assert hook.ask(pod("ml", **placed))["allowed"] and hook.ask(using_template("web", **placed))["allowed"]
    assert "retry" in hook.ask(using_template("ml", **placed))["status"]["message"]
    gate.set()
    eventually(lambda: hook.ask(using_template("ml", **placed))["allowed"])


def test_a_warm_process_goes_on_with_the_snapshot_before(hook, cast, request):
    hook.save("eu")
    cast.snapshot(world())
    assert not hook.ask()["allowed"]
    cast.snapshot()
    gate = request.getfixturevalue("slow_load")
    assert "eu1" in hook.ask()["status"]["message"]
    gate.set()
    eventually(lambda: hook.ask()["allowed"])


def test_what_one_process_has_learned_another_knows_and_a_dry_run_teaches_nothing(hook, cast):
    policy_samples.admins(cast, "cap", action="deny", rules={"devices": {"minCount": 5}})
    cast.snapshot(world())
    secret = template(1)
    secret["metadata"]["annotations"] = {"note": samples.SECRET}
    assert hook.post(review_of(secret, dryRun=True)).json()["response"]["allowed"]
    assert "retry" in hook.ask(using_template())["status"]["message"]
    hook.post(review_of(secret))
    webhook_cache._caches.clear()
    assert hook.ask(using_template())["allowed"]
    assert samples.SECRET not in str([each.document for each in ReviewedObject.objects.all()])


def test_the_policies_of_a_dump_count_only_once_someone_who_may_has_imported_them(hook, cast):
    hook.save("no-crit")
    exception = policy("open", {"priority": "exception", "action": "allow", "rules": {}})
    uploader = Api(cast.editor, scope="upload")
    snapshot = uploader.done("snapshots/?cluster=prod", samples.dump([*world(), exception]))["id"]
    assert not hook.ask(CRITICAL)["allowed"]
    assert cast.api.done(f"runs/?snapshot={snapshot}", samples.text(CRITICAL))["verdict"] == "denied"
    assert "open" not in hook.admin.get(f"clusters/{cast.cluster.pk}/admission-policies/").json()["yaml"]
    listed = cast.browser(cast.viewer).get(f"/clusters/{cast.cluster.pk}/policies/").text
    assert "open" in listed and "not in force" in listed

    asked = {"cluster": "prod", "fromSnapshot": True}
    assert [each.post("policies/import/", asked).status_code for each in (uploader, cast.api)] == [403, 403]
    assert "name: open" in cast.browser(cast.admin).get(f"/clusters/{cast.cluster.pk}/policies/import/?snapshot").text
    assert hook.admin.post("policies/import/", asked).json()["created"] == ["open"]
    assert hook.ask(CRITICAL)["allowed"]


def test_a_deny_in_a_dump_refuses_no_pod(hook, cast):
    cast.snapshot([*world(), policy("closed", {"action": "deny", "rules": {}})])
    assert hook.ask()["allowed"]


def test_it_waits_neither_for_a_page_that_has_the_cluster_nor_for_a_writer(hook, cast):
    hook.save("eu")
    with cache.engine(cast.snapshot(world())), transaction.atomic():
        answers = []
        asking = threading.Thread(target=lambda: answers.append(hook.ask()) or connection.close())
        asking.start()
        asking.join(20)
        assert [each["allowed"] for each in answers] == [False]
    assert len(hook.logged()) == 1


@pytest.mark.parametrize("reason", ["Deadline", "Failed"])
def test_a_missed_deadline_or_a_fault_follows_on_unknown(hook, monkeypatch, reason):
    hook.save("cel")
    monkeypatch.setattr(
        *(answering, "DEADLINE_SECONDS", 0) if reason == "Deadline" else (webhook_cache, "_version", None)
    )
    assert not hook.ask()["allowed"] and hook.ask(mode="mutate")["allowed"]
    hook.admin.send("PATCH", hook.path, {"onUnknown": "skip"})
    assert "was not checked" in hook.ask()["warnings"][0]
    assert [row["decision"] for row in hook.logged(f"reason={reason}&mode=validate")] == ["unchecked", "deny"]


def test_the_log_is_filtered_and_holds_no_dry_run_and_no_pod(hook, cast):
    hook.save("soft", "tol", "blank")
    hook.ask(dryRun=True)
    hook.ask(mode="mutate")
    hook.ask(samples.pod("<b>\0" + "x" * 999))
    hook.ask(pod(priorityClassName="critical", schedulerName="green"))
    warned, denied = hook.logged()
    assert len(denied["name"]) == 253 and samples.SECRET not in str(list(Decision.objects.values()))
    assert hook.logged("decision=deny") == hook.logged("policy=blank&namespace=ml") == hook.logged("q=XXX") == [denied]
    assert hook.logged("warned=true&cluster=prod") == [warned] and warned["warnings"][0].startswith("soft")
    assert hook.logged("policy=soft") == [warned] and hook.logged("policy=sof") == hook.logged("policy=s.ft") == []
    assert Api(cast.outsider).get("decisions/").json()["count"] == 0
    page = cast.browser(cast.viewer).get(f"{hook.page}decisions/?decision=deny").text
    assert "ml/&lt;b&gt;" in page and "web/pod" not in page and ">soft</option>" in page


def test_decisions_of_the_first_release_get_the_policies_that_they_name(hook):
    hook.save("soft")
    hook.ask(pod(priorityClassName="critical", schedulerName="green"))
    logged = hook.logged()
    Decision.objects.update(policies="")
    migration = import_module("dra_portal.enforcement.migrations.0003_policies_of_a_decision")
    migration.name_policies(apps, SimpleNamespace(connection=connection))
    assert hook.logged("policy=soft") == logged != []


def test_with_nothing_to_export_the_page_says_how_to_remove_an_earlier_export(hook, cast):
    browser = cast.browser(cast.viewer)
    assert services.REMOVE in browser.get(f"{hook.page}export/").text
    hook.save("eu")
    assert services.REMOVE in browser.get(f"{hook.page}export/").text
    hook.save("pin-us")
    assert services.REMOVE not in browser.get(f"{hook.page}export/").text


def test_the_log_keeps_the_newest_and_a_failure_to_write_it_changes_no_answer(hook, monkeypatch, caplog):
    monkeypatch.setattr(decisions, "KEPT", 3)
    for number in range(5):
        hook.ask(name=f"pod-{number}")
    assert [row["name"] for row in hook.logged()] == ["pod-4", "pod-3", "pod-2"]

    def full(rows):
        raise DatabaseError("disk full")

    with monkeypatch.context() as patch:
        patch.setattr(Decision.objects, "bulk_create", full)
        assert hook.ask(name="lost")["allowed"]
        decisions.flush()
    hook.ask(name="next")
    assert [row["name"] for row in hook.logged()][:2] == ["next", "pod-4"] and "could not be logged" in caplog.text


def test_the_export_is_narrowed_and_the_same_on_the_page_and_in_the_api(hook, cast):
    hook.save("eu", "pin-us")
    policies.save_policy(cast.editor, cast.cluster, policy_samples.document("own", **SPECS["cel"]), team=cast.team)
    snapshot, viewer, browser = cast.snapshot(world()), Api(cast.viewer), cast.browser(cast.viewer)
    path = f"clusters/{cast.cluster.pk}/admission-policies/"
    found = viewer.get(path).json()
    assert found == services.export(cast.cluster) and found["snapshot"] == snapshot.pk
    assert {row["name"]: row["status"] for row in found["policies"]} == {
        "pin-us": "differs",
        "eu": "leftOut",
        "own": "exported",
    }
    assert "request.namespace == 'ml'" in found["yaml"] and "failurePolicy: Ignore" not in found["yaml"]
    assert viewer.get(f"{path}download/").text == browser.get(f"{hook.page}export/download/").text == found["yaml"]
    assert "cannot check <code>reachableNodes</code>" in browser.get(f"{hook.page}export/").text
