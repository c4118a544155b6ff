"""What a form shows is what it saves, after Back, Forward, a reload, a new sign-in and a double click."""

import re
import secrets

import pytest
import yaml
from playwright.sync_api import expect

from benchmarks import objects as k
from tests.portal import policy_samples, samples
from tests.portal.browsing import sign_in, type_manifests


@pytest.fixture
def scene(portal):
    name = f"edits-{secrets.token_hex(3)}"
    snapshot = portal.imported(name, samples.dump(samples.cluster()))
    (cluster,) = portal.everything(f"clusters/?name={name}")
    return {"name": name, "snapshot": snapshot, "new": f"/clusters/{cluster['id']}/policies/new/"}


def back(page, portal, submit):
    url = page.url
    submit.click()
    page.wait_for_url(lambda now: now != url)
    page.go_back()


def forward(page, portal, submit):
    page.go_back()
    page.go_forward()


def reload(page, portal, submit):
    page.reload()


def new_sign_in(page, portal, submit):
    page.context.clear_cookies(name="dra_session")
    submit.click()
    sign_in(page, portal)


INTERRUPTIONS = pytest.mark.parametrize("interrupt", [back, forward, reload, new_sign_in])


def shown_text(page):
    return page.evaluate("ace.edit('ace').getValue()")


def bring_back(page):
    """Where the page only offers the draft."""
    page.wait_for_load_state()
    if (offer := page.get_by_role("button", name="Bring back the unsaved text")).is_visible():
        offer.click()


@pytest.fixture
def visit(browser, portal):
    """Signed in. A session that has ended makes background requests fail, so only script errors fail the test."""
    with browser.new_context(base_url=portal.url) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.goto("/")
        sign_in(page, portal)
        yield page
        assert faults == []


@INTERRUPTIONS
def test_a_new_policy_is_saved_as_its_form_shows_it(visit, portal, scene, interrupt):
    page = visit
    page.goto(scene["new"])
    page.get_by_label("Name", exact=True).fill("no-batch")
    page.get_by_label("Pod labels").fill("tier=batch")
    expect(page.locator("[name=manifests]")).to_have_value(re.compile("tier: batch"))
    interrupt(page, portal, page.get_by_role("button", name="Preview impact"))
    bring_back(page)
    expect(page.get_by_label("Pod labels")).to_have_value("tier=batch")
    page.get_by_label("Enforcement").select_option("warn")
    expect(page.locator("[name=manifests]")).to_have_value(re.compile("enforcement: warn"))
    shown = shown_text(page)
    page.get_by_role("button", name="Save", exact=True).dblclick()
    expect(page.locator("#saved")).to_be_visible()
    (saved,) = portal.everything(f"policies/?cluster={scene['name']}")
    assert (saved["name"], saved["revision"], saved["yaml"]) == ("no-batch", 1, shown)
    assert "batch" in str(yaml.safe_load(shown)["spec"]["rules"]["podSelector"])
    expect(page.get_by_role("alert").filter(visible=True)).to_have_count(0)


@INTERRUPTIONS
def test_a_policy_that_someone_else_saved_meanwhile_is_not_overwritten(visit, portal, scene, interrupt):
    page = visit
    made = portal.api("POST", "policies/", {"cluster": scene["name"], "yaml": policy_samples.text()}).json
    path = f"policies/{made['id']}/"
    page.goto(f"/{path}edit/")
    type_manifests(page, mine := policy_samples.text(count=3))
    portal.api("PUT", path, {"yaml": (theirs := policy_samples.text(count=7))}).expecting(200)
    interrupt(page, portal, page.get_by_role("button", name="Preview impact"))
    bring_back(page)
    expect(page.get_by_label("At least this many")).to_have_value("3")
    assert shown_text(page) == mine
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("heading", name="What changed meanwhile")).to_be_visible()
    assert portal.api("GET", path).json["yaml"] == theirs


def write_what_if(page, scene):
    page.goto(f"/snapshots/{scene['snapshot']}/what-if/")
    type_manifests(page, samples.text(samples.claim(count=2)))
    page.get_by_text("Changes to the cluster").click()
    page.get_by_label("Kind of change").select_option("drainNode")
    page.get_by_role("button", name="Add change").click()
    page.locator("#changes").get_by_label("Node", exact=True).fill("node-1")


@INTERRUPTIONS
def test_a_what_if_is_run_with_the_changes_that_its_form_shows(visit, portal, scene, interrupt):
    page = visit
    write_what_if(page, scene)
    interrupt(page, portal, run := page.get_by_role("button", name="Run what-if"))
    expect(page.locator("#changes").get_by_label("Node", exact=True)).to_have_value("node-1")
    assert shown_text(page) == samples.text(samples.claim(count=2))
    before = len(portal.everything(f"runs/?cluster={scene['name']}"))
    run.dblclick()
    page.wait_for_url(re.compile("/runs/"))
    runs = portal.everything(f"runs/?cluster={scene['name']}")
    assert len(runs) == before + 1 and portal.finished(f"runs/{runs[0]['id']}/")["verdict"] == "unschedulable"


def test_a_runs_page_shows_what_was_asked_and_only_offers_what_was_not_sent(visit, portal, scene):
    page = visit
    write_what_if(page, scene)
    page.get_by_role("button", name="Run what-if").click()
    expect(page.get_by_role("link", name="Export as Markdown")).to_be_visible()
    type_manifests(page, "# not sent")
    page.reload()
    expect(page.get_by_role("heading", name="What was asked")).to_be_visible()
    assert shown_text(page) == samples.text(samples.claim(count=2))
    page.get_by_role("button", name="Bring back the changes").click()
    assert shown_text(page) == "# not sent"
    expect(page.get_by_role("heading", name="Your changes to what was asked")).to_be_visible()

    page.get_by_role("button", name="Try this fix").first.dblclick()
    expect(page.locator(".beside")).to_be_visible()
    assert len(portal.everything(f"runs/?cluster={scene['name']}")) == 2


def test_the_builder_hands_over_what_its_fields_say_and_tells_of_a_constraint_that_it_removes(visit, portal):
    page, nics = visit, samples.node("nics")[1]
    nics["spec"] |= {"driver": "nic.example.com", "devices": [{"name": "nic-0", "attributes": {"speed": {"int": 1}}}]}
    objects = [*samples.cluster()[1:], nics]
    objects += [k.device_class(f"{name}.example.com") for name in ("gpu", "nic")]
    page.goto(f"/snapshots/{portal.imported('builder', samples.dump(objects))}/what-if/")
    page.get_by_text("Build a claim").click()
    page.get_by_label("Count, or All").fill("3")
    page.get_by_role("button", name="Put it in the editor").click()  # before the YAML has caught up
    expect(page.locator("[name=manifests]")).to_have_value(re.compile("count: 3"))
    page.locator("#b-matchAttribute").select_option("gpu.example.com/index")
    expect(page.locator("#built")).to_contain_text("matchAttribute")
    page.get_by_role("combobox", name="Device class").last.select_option("nic.example.com")
    expect(page.get_by_text("The constraint on gpu.example.com/index is removed")).to_be_visible()
