"""No edit is lost to an older form, a reload or a failed upload."""

import html.parser
import json
import threading
from urllib.parse import urlencode

import pytest
from django.db import connection

from dra_portal.accounts.models import AuditEntry, Token, User
from dra_portal.snapshots.models import Cluster
from tests.portal import policy_samples, samples, stage_samples
from tests.portal.cast import Api

FORM = "application/x-www-form-urlencoded"
CATALOGUE = json.dumps([stage_samples.instance_type("%s", 1, 8, 1.0)])


class Tab(html.parser.HTMLParser):
    """The form of a page that has the field, with the values that a browser would send."""

    def __init__(self, browser, path, field):
        super().__init__()
        self.browser, self.path, self.field = browser, path, field
        self.load(browser.get(path))

    def load(self, response):
        self._forms, self._open = [], None
        self.feed(response.text)
        self.action, self.values = next(each for each in self._forms if self.field in each[1])

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self._forms.append((given.get("action") or self.path, {}))
        elif tag == "option" and self._open and ("selected" in given or not self._forms[-1][1][self._open]):
            self._forms[-1][1][self._open] = [given["value"]]
        elif tag in ("input", "select", "textarea") and "name" in given and self._forms:
            values = self._forms[-1][1].setdefault(given["name"], [])
            self._open = given["name"] if tag != "input" else None
            if tag == "input" and (given.get("type") not in ("checkbox", "radio") or "checked" in given):
                values.append(given.get("value", "on" if given.get("type") == "checkbox" else ""))

    def handle_data(self, data):
        if self._open and self.lasttag == "textarea":
            self._forms[-1][1][self._open] = [data.removeprefix("\n")]

    def handle_endtag(self, tag):
        self._open = None if tag in ("select", "textarea") else self._open

    def save(self, **changes):
        return self.browser.post(self.action, urlencode(self.values | changes, doseq=True), FORM, follow=True)


def forms(cast):
    """For each: the page, the API's address for the same object, and two different edits."""
    cluster = f"clusters/{cast.cluster.pk}/"
    return {
        "user": (f"/users/{cast.viewer.pk}/", f"users/{cast.viewer.pk}/", {"is_active": []}, {"role": "editor"}),
        "team": (f"/teams/{cast.team.pk}/", f"teams/{cast.team.pk}/", {"members": []}, {"groups": "ml"}),
        "cluster": (f"/{cluster}settings/", cluster, {"description": "one"}, {"name": "two"}),
        "settings": (
            f"/{cluster}stages/",
            f"{cluster}settings/",
            {"minValuesPolicy": "BestEffort"},
            {"kueueProfile": "main"},
        ),
        "catalogue": (
            f"/{cluster}catalogue/",
            f"{cluster}catalogue/",
            {"text": CATALOGUE % "one"},
            {"text": CATALOGUE % "two"},
        ),
        "defaults": (f"/{cluster}policies/", f"{cluster}settings/", {"noMatchAction": "deny"}, {"onUnknown": "skip"}),
        "webhook": (f"/{cluster}enforcement/", f"{cluster}webhook/", {"onUnknown": "skip"}, {"onUnknown": "deny"}),
    }


@pytest.mark.parametrize("name", ["user", "team", "cluster", "settings", "catalogue", "defaults", "webhook"])
def test_the_older_of_two_tabs_does_not_undo_the_newer_save(cast, settings, name):
    settings.PUBLIC_URL = "https://dra.example.com"
    page, path, one, other = forms(cast)[name]
    api, browser = Api(cast.admin), cast.browser(cast.admin)
    first, second = (Tab(browser, page, next(iter(one))) for _ in range(2))
    before = api.get(path).json()
    assert "Someone else saved" not in first.save(**one).text
    saved = api.get(path).json()
    refusal = second.save(**other)
    assert "Someone else saved this meanwhile" in refusal.text and before != saved == api.get(path).json()
    second.load(refusal)
    assert "Someone else saved" not in second.save(**other).text and api.get(path).json() != saved


def test_a_refused_form_keeps_what_was_typed_and_shows_what_is_saved(cast):
    first, second = (Tab(cast.browser(cast.admin), f"/clusters/{cast.cluster.pk}/settings/", "name") for _ in range(2))
    first.save(description="theirs")
    assert "Someone else" not in first.save(description="theirs").text
    page = second.save(description="mine").text
    assert 'value="mine"' in page and "The saved value is now: theirs" in page


@pytest.mark.parametrize(
    ("name", "method", "one", "other"),
    [
        ("user", "PATCH", {"active": False}, {"role": "editor"}),
        ("team", "PATCH", {"members": []}, {"groups": ["ml"]}),
        ("cluster", "PATCH", {"description": "one"}, {"description": "two"}),
        ("settings", "PATCH", {"settings": {"noMatchAction": "deny"}}, {"settings": {"onUnknown": "skip"}}),
        ("catalogue", "PUT", CATALOGUE % "one", CATALOGUE % "two"),
        ("webhook", "PATCH", {"onUnknown": "skip"}, {"onUnknown": "deny"}),
    ],
)
def test_the_api_refuses_a_change_to_an_older_version(cast, name, method, one, other):
    path, api = forms(cast)[name][1], Api(cast.admin)

    def change(body, tag, method=method):
        api.client.defaults["HTTP_IF_MATCH"] = tag
        return api.send(method, path, body)

    old = api.get(path)["ETag"]
    new = change(one, old)["ETag"]
    assert old != new == api.get(path)["ETag"]
    assert change(other, old).status_code == 412 and api.get(path)["ETag"] == new
    if name in ("team", "cluster", "catalogue"):
        assert change(b"", old, "DELETE").status_code == 412
    assert change(other, f"W/{new}").status_code == 200


def test_of_changes_to_one_version_at_the_same_time_one_is_saved(cast):
    path, statuses = f"clusters/{cast.cluster.pk}/", []
    clients = [Api(cast.admin) for _ in range(6)]
    for each in clients:
        each.client.defaults["HTTP_IF_MATCH"] = clients[0].get(path)["ETag"]

    def change(api):
        statuses.append(api.send("PATCH", path, {"description": str(api.token.pk)}).status_code)
        connection.close()

    threads = [threading.Thread(target=change, args=[each]) for each in clients]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert sorted(statuses) == [200] + [412] * 5


def test_importing_an_older_export_does_not_undo_a_newer_edit_unless_told_to(cast):
    policy, api = policy_samples.teams(cast, count=2), Api(cast.admin)
    export = api.get("policies/export/?cluster=prod").text
    policy_samples.changed(cast, policy, 7)
    refusal = api.post("policies/import/?cluster=prod", export, "application/yaml")
    assert refusal.status_code == 400 and "would undo revision 2 by editor" in refusal.text
    assert api.post("policies/import/?cluster=prod&overwrite=true", export, "application/yaml").json()["changed"]


def test_a_page_that_shows_a_secret_does_not_repeat_its_action_on_reload(cast):
    browser = cast.browser(cast.admin)
    token, new_user = Tab(browser, "/tokens/", "scope"), Tab(browser, "/users/new/", "role")
    reset = Tab(browser, f"/users/{cast.viewer.pk}/", "role")
    reset.action, reset.values = (
        f"{reset.path}reset-password/",
        {"csrfmiddlewaretoken": reset.values["csrfmiddlewaretoken"]},
    )
    for tab, fields in ((token, {"name": "ci"}), (new_user, {"username": "new"}), (reset, {})):
        tab.save(**fields)
        state = list(User.objects.values()), Token.objects.count(), AuditEntry.objects.count()
        assert "is not repeated" in tab.save(**fields).text
        assert state == (list(User.objects.values()), Token.objects.count(), AuditEntry.objects.count())
    Tab(browser, "/tokens/", "scope").save(name="ci")
    assert Token.objects.filter(name="ci").count() == 2


def test_a_failed_upload_leaves_no_cluster_and_uploading_again_keeps_its_version(cast):
    failed = cast.api.done("snapshots/?cluster=Lab&kubernetes=1.34&featureGates=DRADeviceTaints%3Dtrue", b"{")
    browser = cast.browser(cast.editor)
    assert failed["state"] == "failed" and "Lab" not in browser.get("/").text + cast.api.get("clusters/").text
    again = "/upload/?cluster=Lab&kubernetes=1.34&featureGates=DRADeviceTaints%3Dtrue"
    assert html.escape(again) in browser.get(f"/snapshots/{failed['id']}/").text
    form = Tab(browser, again, "cluster").values
    assert (form["kubernetes"], form["featureGates"]) == (["1.34"], ["DRADeviceTaints=true"])
    assert Api(cast.colleague).done("snapshots/?cluster=lab", samples.dump(samples.cluster()))["state"] == "succeeded"
    assert list(Cluster.objects.values_list("name", flat=True)) == ["lab", "prod"]


def test_a_name_that_differs_only_in_case_makes_no_second_cluster(cast):
    upload = cast.api.post("snapshots/?cluster=Prod", samples.dump(samples.cluster()))
    for refusal in (upload, cast.api.post("clusters/", {"name": "PROD"})):
        assert refusal.status_code == 400 and "upper or lower case" in refusal.text
    assert Api(cast.admin).send("PATCH", f"clusters/{cast.cluster.pk}/", {"name": "Prod"}).status_code == 200
