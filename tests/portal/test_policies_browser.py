"""A team's editor at work, with the real server and worker."""

import re
import secrets

import pytest
from playwright.sync_api import expect

from tests.portal import policy_samples as policies
from tests.portal import samples
from tests.portal.axe import assert_accessible
from tests.portal.browsing import type_manifests
from tests.portal.test_workbench_browser import assert_accessible as assert_accessible_now


@pytest.fixture
def scene(portal):
    """A cluster with a snapshot and two teams, the other of which has a policy."""
    name = f"policies-{secrets.token_hex(3)}"

    def made(path, body):
        return portal.api("POST", path, body).expecting(201).json

    portal.imported(name, samples.dump(samples.cluster()))
    user = made("users/", {"username": name, "role": "editor"})
    for team, members in (("ml", [name]), ("web", [])):
        made(
            "teams/",
            {
                "name": f"{name}-{team}",
                "members": members,
                "clusters": [name],
                "namespaces": [{"cluster": name, "name": team}],
            },
        )
    theirs = made("policies/", {"cluster": name, "team": f"{name}-web", "yaml": policies.text("theirs")})
    (cluster,) = portal.everything(f"clusters/?name={name}")
    return {"name": name, "user": user, "theirs": theirs["id"], "cluster": f"/clusters/{cluster['id']}/"}


@pytest.fixture
def editor(browser, portal, scene):
    """Signed in as the first team's editor. Refusals are expected here, so only other errors fail the test."""
    with browser.new_context(base_url=portal.url) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.goto(scene["cluster"])
        page.get_by_label("Username").fill(scene["name"])
        page.get_by_label("Password").fill(scene["user"]["password"])
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Policies", exact=True).click()
        yield page
        assert [each for each in faults if not re.search("status of 40[39]", each)] == []


def test_a_teams_editor_drafts_previews_saves_and_rolls_back_but_cannot_touch_another_teams(editor, scene, portal):
    page, text, count = editor, editor.locator("[name=manifests]"), editor.get_by_label("At least this many")
    page.get_by_role("link", name="New policy").click()
    page.get_by_role("button", name="Use the example: Cap GPUs per pod").click()
    expect(page.get_by_label("Device classes", exact=True)).to_have_value("gpu")
    page.get_by_label("Name", exact=True).fill("cap")
    count.fill("3")
    page.get_by_role("button", name="Preview impact").click()  # before the form has caught up
    expect(page.locator(".outcome")).to_have_text("Of 2 pods, 1 would newly be denied.")
    expect(page.locator(".effects")).to_contain_text("ml/stuck")
    preview = page.url
    page.get_by_role("button", name="Save this draft").click()
    expect(page.locator("#saved")).to_contain_text("minCount: 3  # the fewest")
    first, own = page.locator("#saved").text_content(), page.url

    page.get_by_role("link", name="Edit", exact=True).click()
    count.fill("9")
    expect(text).to_have_value(first.replace("minCount: 3", "minCount: 9"))
    page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_role("link", name="Revision 1").click()
    page.get_by_role("button", name="Roll back to revision 1").click()
    expect(page.get_by_text("is back at revision 1, as revision 3")).to_be_visible()
    assert page.locator("#saved").text_content() == first

    listed = f"{scene['cluster']}policies/"
    page.goto(listed)
    expect(page.get_by_role("link", name=re.compile("^Edit "))).to_have_count(1)
    assert page.goto(f"/policies/{scene['theirs']}/edit/").status == 403
    page.goto(f"{own}edit/")
    page.locator("#editor").evaluate("(form, id) => form.action = `/policies/${id}/edit/`", scene["theirs"])
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("alert").filter(visible=True)).to_contain_text(f"editors of team {scene['name']}-web")
    assert portal.api("GET", f"policies/{scene['theirs']}/").json["revision"] == 1

    others = [f"{listed}{name}" for name in ("", "import/", "impact/", "deleted/")]
    assert_accessible(page, [preview, own, f"{own}revisions/2/", *others])


def test_the_form_and_the_yaml_stay_in_step_and_nothing_typed_is_lost(editor, scene, portal):
    page, text, problems = editor, editor.locator("[name=manifests]"), editor.locator("#problems")
    saved = portal.api(
        "POST", "policies/", {"cluster": scene["name"], "team": f"{scene['name']}-ml", "yaml": policies.text()}
    )
    path = f"policies/{saved.json['id']}/"
    page.goto(f"/{path}edit/")
    typed = policies.text(count=3) + "    podAffinities: {match: [{}]}\n    podSelecter: {app: x}\n"
    type_manifests(page, typed)
    expect(problems).to_contain_text("podSelector")
    expect(page.locator(".ace_gutter-cell.ace_error")).to_have_text("11")
    expect(page.get_by_label("At least this many")).to_have_value("3")
    expect(page.locator("#fields-note")).to_contain_text("spec.rules.podAffinities")
    page.get_by_label("Enforcement").select_option("warn")
    expect(text).to_have_value(typed + "  enforcement: warn\n")

    type_manifests(page, "spec: [")
    expect(page.get_by_label("Enforcement")).to_be_disabled()
    type_manifests(page, mine := policies.text(count=3))
    page.reload()
    page.get_by_role("button", name="Bring back the unsaved text").click()
    expect(text).to_have_value(mine)
    page.get_by_label("Pod labels").fill("two words")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("is not written like")).to_be_visible()
    page.get_by_label("Pod labels").fill("")

    page.get_by_label("Pod or controller").fill(samples.text(samples.claim(count=3), samples.pod("probe")))
    page.get_by_role("button", name="Try the pod").click()
    expect(page.locator("#trial")).to_contain_text(re.compile("denie"))
    expect(page.locator("#trial")).to_contain_text("theirs")
    assert_accessible_now(page)

    portal.api("PUT", path, {"yaml": policies.text(count=7)}).expecting(200)
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".difference .added")).to_contain_text(["minCount: 7", "minCount: 3"])
    assert_accessible_now(page)
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("saved as revision 3")).to_be_visible()
    assert portal.api("GET", path).json["yaml"] == mine
