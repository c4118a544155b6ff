"""`/api/v1/policies/`."""

import json
from urllib.parse import urlencode

import pytest
import yaml
from django.core.files.uploadedfile import SimpleUploadedFile

from dra_portal.policies.models import Policy
from tests.portal import policy_samples as policies
from tests.portal.cast import Api


def conditional(api, method, path, tag, body=None):
    data = json.dumps(body) if body else b""
    return api.client.generic(method, f"/api/v1/{path}", data, "application/json", headers={"If-Match": tag})


def test_a_policy_can_be_sent_in_any_usual_shape(cast):
    text, document, c = policies.text(), policies.document(), cast.cluster.pk
    for query, body in [
        ("", {"cluster": "prod", "yaml": text}),
        ("", {"cluster": c, "manifest": text, "team": "ml-team", "name": "cap"}),
        ("", {"cluster": "prod", "policy": document}),
        ("", {"cluster": "prod", "policy": text}),
        ("", {"cluster": "prod", "name": "cap", "spec": document["spec"]}),
        ("", {"cluster": "prod"} | document),
        ("", urlencode({"cluster": "prod", "text": text})),
        ("?cluster=prod", document),
        ("?cluster=prod&team=ml-team", text),
    ]:
        response = cast.api.post(f"policies/{query}", body, "application/x-www-form-urlencoded")
        assert response.status_code == 201, (body, response.json())
        saved = cast.api.client.get(response["Location"]).json()
        assert (saved["name"], saved["team"], saved["revision"], response["ETag"]) == ("cap", "ml-team", 1, '"1"')
        assert saved["policy"]["spec"]["rules"] == document["spec"]["rules"]
        assert cast.api.send("DELETE", f"policies/{saved['id']}/").status_code == 204
    assert saved["yaml"] == text


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"yaml": policies.text()}, "cluster"),
        ({"cluster": "prod"}, "yaml"),
        ({"cluster": "prod", "yaml": policies.text(), "teem": "x"}, "teem"),
        ({"cluster": "prod", "yaml": policies.text(), "team": "nobody"}, "team"),
        ({"cluster": "prod", "yaml": policies.text(), "name": "another"}, "name"),
        ({"cluster": "prod", "yaml": policies.text(), "policy": policies.document()}, "policy"),
        ({"cluster": "prod", "policy": 7}, "policy"),
        ({"cluster": "prod", "name": "x", "spec": {"action": "maybe"}}, "spec.action"),
    ],
)
def test_a_bad_body_is_refused_by_its_field(cast, body, path):
    response = cast.api.post("policies/", body)
    assert (response.status_code, response.json()["errors"][0]["path"]) == (400, path)
    assert not Policy.objects.exists()


def test_a_misspelt_rule_is_refused_on_its_line_with_a_suggestion(cast):
    path, text = f"policies/{policies.teams(cast).pk}/", policies.text().replace("devices", "devicez")
    response = cast.api.send("PUT", path, text)
    (error,) = response.json()["errors"]
    assert (response.status_code, error["line"]) == (400, 9) and "devices" in error["message"]
    assert cast.api.post("policies/check/?cluster=prod", text).json()["errors"] == [error]
    assert cast.api.get(path).json()["yaml"] == policies.text()


def test_an_answer_can_be_changed_and_sent_back_and_a_patch_keeps_the_rest(cast):
    path = f"policies/{policies.teams(cast).pk}/"
    saved = cast.api.get(path).json()
    assert cast.api.send("PUT", path, saved).json() == saved
    saved = cast.api.send("PUT", path, saved | {"yaml": policies.text(count=3)}).json()
    saved = cast.api.send("PATCH", path, {"name": "renamed"}).json()
    assert saved["yaml"] == policies.text(count=3).replace("name: cap", "name: renamed")
    saved["policy"]["spec"]["rules"]["devices"]["minCount"] = 4
    assert cast.api.send("PUT", path, saved).json()["revision"] == 4
    assert cast.api.send("PUT", path, saved).status_code == 412
    spec = cast.api.send("PATCH", path, {"spec": {"enforcement": "warn"}}).json()["policy"]["spec"]
    assert (spec["enforcement"], spec["rules"]) == ("warn", {"devices": {"minCount": 4}})
    assert cast.api.send("PATCH", path, {"team": None}).status_code == 403
    assert Api(cast.admin).send("PATCH", path, {"team": None}).json()["team"] is None


def test_the_second_of_two_editors_gets_412_and_the_difference(cast):
    path = f"policies/{policies.teams(cast).pk}/"
    tag = cast.api.get(path)["ETag"]
    first = conditional(Api(cast.admin), "PUT", path, tag, {"yaml": policies.text(count=3)})
    second = conditional(cast.api, "PUT", path, tag, {"yaml": policies.text(count=4)})
    assert (first.status_code, second.status_code, second["ETag"]) == (200, 412, first["ETag"])
    conflict = second.json()
    assert conflict["current"] == first.json() and "admin" in conflict["detail"]
    assert "-    devices: {minCount: 2}" in conflict["diff"] and "+    devices: {minCount: 3}" in conflict["diff"]
    assert "+    devices: {minCount: 4}" in conflict["yourDiff"]
    for method, route, stale in (("DELETE", path, tag), ("POST", f"{path}rollback/", tag), ("DELETE", path, "junk")):
        assert conditional(cast.api, method, route, stale).status_code == 412
    assert conditional(cast.api, "PUT", path, 'W/"2", "9"', {"yaml": policies.text(count=4)}).status_code == 200


def test_revisions_outlive_a_deletion_and_restore_it(cast):
    path = f"policies/{policies.changed(cast, policies.teams(cast), 3).pk}/"
    assert cast.api.send("DELETE", path).status_code == 204
    assert (cast.api.get(path).status_code, cast.api.get("policies/").json()["count"]) == (404, 0)
    assert cast.api.get("policies/?deleted=true&team=ml-team").json()["count"] == 1
    revisions = cast.api.get(f"{path}revisions/").json()["results"]
    assert [each["change"] for each in revisions] == ["deleted", "changed", "created"]
    assert cast.api.get(f"{path}revisions/2/").json() == revisions[1] and "minCount: 3" in revisions[1]["diff"]
    assert cast.api.post(f"{path}rollback/", {"revision": 9}).status_code == 400
    assert cast.api.post(f"{path}rollback/", {"revision": 1}).json()["revision"] == 4
    assert cast.api.get(path).json()["yaml"] == policies.text()


def test_the_list_is_paged_and_filtered_and_shows_no_other_cluster(cast):
    policies.teams(cast), policies.admins(cast)

    def names(query, api=cast.api):
        return [each["name"] for each in api.get(f"policies/?{query}").json()["results"]]

    assert (names("cluster=prod"), names("cluster=other")) == (["cap", "wide"], [])
    assert (names("team=ml-team"), names("clusterWide=true"), names("page_size=1&page=2")) == (["cap"], *[["wide"]] * 2)
    assert names("", Api(cast.outsider)) == []


def test_import_and_export(cast):
    admin = Api(cast.admin)
    files = [SimpleUploadedFile(f"{name}.yaml", policies.text(name).encode()) for name in ("a", "b")]
    answer = admin.client.post("/api/v1/policies/import/?cluster=prod", {"files": files, "team": "ml-team"}).json()
    assert answer["created"] == ["a", "b"]
    body = {"cluster": "prod", "policies": [policies.document("b"), policies.document("c")], "prune": True}
    answer = admin.post("policies/import/", body).json()
    assert answer == {"created": ["c"], "changed": [], "unchanged": ["b"], "deleted": ["a"], "dryRun": False}
    export = admin.get("policies/export/?cluster=prod")
    assert export["Content-Type"].startswith("application/yaml")
    assert admin.post("policies/import/?cluster=prod", export.content).json()["unchanged"] == ["b", "c"]
    (only,) = yaml.safe_load_all(admin.get("policies/export/?cluster=prod&team=ml-team").text)
    assert only["metadata"]["annotations"]["dra-portal.io/team"] == "ml-team"
    for bad in (b"", b"\xff\xfe\x00", b"kind: Pod", b"[1]"):
        assert admin.post("policies/import/?cluster=prod&prune=true", bad).status_code == 400
