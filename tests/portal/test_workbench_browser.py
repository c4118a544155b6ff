"""The explanation and the two workbenches in a real browser."""

from playwright.sync_api import expect

from tests.portal import samples
from tests.portal.axe import axe_findings
from tests.portal.browsing import type_manifests


def assert_accessible(page):
    page.set_viewport_size({"width": 1024, "height": 768})
    assert page.evaluate("document.documentElement.scrollWidth") <= 1024
    assert axe_findings(page) == []


def test_read_an_explanation_ask_about_another_node_and_try_a_fix(page, demo):
    page.goto(f"/snapshots/{demo[0]}/explanation/?namespace=training&name=fine-tune")
    expect(page.locator(".stages .failed").first).to_contain_text("Devices")
    expect(page.locator("#node-answer [data-outcome=rejected]").first).to_be_visible()
    page.get_by_label("Why not this one?").fill("mig-1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="On mig-1")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="On mig-1")).to_be_visible()
    assert_accessible(page)

    page.get_by_role("button", name="Try this fix").first.press("Enter")
    expect(page.locator(".beside .verdict")).to_have_text(["unschedulable", "schedulable"])
    expect(page.locator("#node-answer [data-outcome=chosen]").first).to_be_visible()
    assert_accessible(page)


def test_mend_an_error_build_a_claim_and_get_the_typed_text_back(page, portal):
    snapshot = portal.upload("workbench", samples.dump(samples.cluster()))
    page.goto(f"/snapshots/{snapshot['id']}/what-if/")
    text, typed = page.locator("[name=manifests]"), "# mine\n" + samples.text(samples.claim(count=-1))
    type_manifests(page, typed)
    expect(page.locator("#problems")).to_contain_text("exactly.count")
    expect(page.locator(".ace_gutter-cell.ace_error")).to_have_text("2")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Line 2")).to_be_focused()

    page.get_by_text("Build a claim").click()
    page.get_by_role("combobox", name="Where").select_option("gpu.example.com/index")
    page.get_by_role("combobox", name="Test").select_option(">=")
    expect(page.locator("#built")).to_contain_text(">= 0")
    page.get_by_label("Count, or All").fill("3")
    expect(page.locator("#built")).to_contain_text("count: 3")
    assert_accessible(page)

    page.get_by_role("button", name="Use the example: Replicas").click()
    assert "kind: Deployment" in text.input_value()
    page.get_by_role("button", name="Bring back").click()
    expect(text).to_have_value(typed)
    page.get_by_role("button", name="Put it in the editor").click()
    expect(page.locator("#problems")).to_contain_text("No errors found")
    page.keyboard.press("Control+Enter")
    page.get_by_role("button", name="Try this fix").first.click()
    expect(page.locator(".beside .verdict")).to_have_text(["unschedulable", "schedulable"])
    assert "count: 2" in text.input_value()


def test_a_refused_what_if_says_so_and_shows_the_field(page, portal):
    snapshot = portal.upload("refused", samples.dump(samples.cluster()))
    page.set_viewport_size({"width": 1280, "height": 500})
    page.goto(f"/snapshots/{snapshot['id']}/what-if/")
    page.get_by_text("Policy, Kueue, scheduler and Karpenter").click()
    page.locator("[name=otherSettings]").fill("{")
    page.get_by_role("button", name="Run what-if").click()
    expect(page.get_by_text("The what-if was not run.")).to_be_visible()
    expect(page.locator("#editor .errorlist")).to_be_in_viewport()


def test_the_editor_works_without_scripts(browser, page, portal):
    snapshot = portal.upload("no-scripts", samples.dump(samples.cluster()))
    with browser.new_context(java_script_enabled=False, storage_state=page.context.storage_state()) as context:
        plain = context.new_page()
        plain.goto(f"{portal.url}/snapshots/{snapshot['id']}/what-if/")
        plain.get_by_label("Manifests").fill("# typed")
        plain.get_by_role("button", name="Run what-if").click()
        expect(plain.get_by_role("button", name="Run again")).to_be_visible()
        expect(plain.get_by_label("Manifests")).to_have_value("# typed")


def test_try_a_selector_as_it_is_typed(page, portal):
    snapshot = portal.upload("selectors", samples.dump(samples.cluster(30)))
    page.goto(f"/snapshots/{snapshot['id']}/cel/")
    page.get_by_role("button", name="gpu.example.com/index").click()
    page.keyboard.type(" == ")
    expect(page.locator("#results .error")).to_contain_text("Line 1")
    page.keyboard.type("0 && device.attributes['gpu.example.com'].absent")
    expect(page.locator(".totals")).to_have_text("0 true 30 false 30 error")
    expect(page.locator("#results tbody tr").nth(1)).to_contain_text("no such key")
    expect(page.locator("#results tbody tr").nth(30)).to_contain_text("index == 0")
    assert_accessible(page)
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#results tbody tr")).to_have_count(10)
    page.get_by_label("Result").select_option("error")
    expect(page.locator("#results tbody tr")).to_have_count(30)
