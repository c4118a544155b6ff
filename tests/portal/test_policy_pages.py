"""The policies' pages, without a browser."""

from html import escape

from django.core.files.uploadedfile import SimpleUploadedFile

from dra_portal.policies import services
from dra_portal.policies.models import Policy
from tests.portal import policy_samples as policies


def posted(cast, policy, text, **fields):
    data = {"manifests": text.replace("\n", "\r\n"), "team": cast.team.name, "base": policy.revision} | fields
    return cast.browser(cast.editor).post(f"/policies/{policy.pk}/edit/", data)


def test_refused_text_stays_in_the_editor_and_the_saved_policy_stays_too(cast):
    policy, before = policies.teams(cast), policies.state()
    for text, fields, status, said in [
        (policies.text().replace("rules", "rulez"), {}, 200, "Line 8"),
        (policies.text(head="  priority: cluster\n"), {}, 403, "Line 7"),
        (policies.text(count=5), {"team": ""}, 403, "Only an admin"),
        (policies.text(count=5), {"note": "x" * 301}, 200, "at most 300"),
        (policies.text(count=5), {"preview": ""}, 200, "no imported snapshot"),
        (policies.text(count=5), {"base": ""}, 409, "meanwhile"),
    ]:
        response = posted(cast, policy, text, **fields)
        assert (response.status_code, said in response.text) == (status, True), said
        assert escape(text) in response.text.replace("\r\n", "\n")
    assert policies.state() == before


def test_the_second_of_two_editors_sees_the_difference_and_can_save_after_it(cast):
    policy, mine = policies.teams(cast), policies.text(count=4)
    policies.changed(cast, policy, 3, cast.admin)
    conflict = posted(cast, policy, mine)
    assert conflict.status_code == 409 and "admin saved cap meanwhile" in conflict.text
    assert '"added">+    devices: {minCount: 3}' in conflict.text and 'name="base" value="2"' in conflict.text
    for action in ("delete", "revisions/1/rollback"):
        assert cast.browser(cast.editor).post(f"/policies/{policy.pk}/{action}/", {"base": 1}).status_code == 409
    assert posted(cast, policy, mine, base=2).status_code == 302
    assert Policy.objects.get().text == mine

    services.delete_policy(cast.admin, policy)
    assert "admin deleted cap meanwhile" in posted(cast, policy, mine, base=3).text
    assert posted(cast, policy, mine, base=4).status_code == 302 and not Policy.objects.get().deleted


def test_names_and_texts_stay_text(cast):
    cast.snapshot()
    name = "<img src=x>"
    policy = services.save_policy(cast.admin, cast.cluster, policies.text(name), note=name)
    browser, of_cluster = cast.browser(cast.admin), f"/clusters/{cast.cluster.pk}/policies/"
    draft = {"manifests": policies.text(name, 1), "base": 1}
    pages = [browser.get(f"/policies/{policy.pk}/{page}") for page in ("", "edit/", "revisions/1/")]
    pages.append(browser.post(f"/policies/{policy.pk}/edit/", draft | {"preview": ""}, follow=True))
    pages.append(browser.post(f"/policies/{policy.pk}/edit/check/", draft))
    pages += [browser.get(of_cluster), browser.get(f"{of_cluster}impact/")]
    assert [(name in each.text, escape(name) in each.text) for each in pages] == [(False, True)] * 7


def test_importing_files_and_pasted_text_together(cast):
    def sent(text, **fields):
        data = {"uploads": SimpleUploadedFile("a.yaml", policies.text("a").encode()), "text": text, "team": "ml-team"}
        return cast.browser(cast.editor).post(
            f"/clusters/{cast.cluster.pk}/policies/import/", data | fields, follow=True
        )

    refused = sent(policies.text("b").replace("deny", "denny")).text
    assert "pasted text, line 7" in refused and "action: denny" in refused
    assert "Nothing has been saved" in sent(policies.text("b"), dry_run="").text and not Policy.objects.exists()
    assert "2 created" in sent(policies.text("b")).text


def test_an_admin_sets_what_happens_when_no_policy_decides(cast):
    path = f"/clusters/{cast.cluster.pk}/policies/"
    cast.browser(cast.admin).post(f"{path}settings/", {"noMatchAction": "deny", "onUnknown": "skip"})
    cast.cluster.refresh_from_db()
    assert cast.cluster.settings == {"noMatchAction": "deny", "onUnknown": "skip"}
    assert "no policy decides is denied" in cast.browser(cast.viewer).get(path).text
