import pytest

from dra_portal.accounts.models import AuditEntry
from dra_portal.policies.models import Policy
from dra_portal.snapshots import access
from dra_portal.snapshots.models import Cluster
from dra_portal.teams.models import Team
from tests.portal.cast import Api


@pytest.fixture
def admin(cast):
    Cluster.objects.create(name="lab")
    return Api(cast.admin)


def seen_by(user):
    return [cluster.name for cluster in access.clusters(user)]


def test_a_team_gives_its_members_its_clusters_for_as_long_as_they_are_in_it(cast, admin):
    snapshot = f"snapshots/{cast.snapshot().pk}/"
    made = admin.post("teams/", {"name": "data", "members": ["outsider"], "clusters": ["prod"]})
    assert Api(cast.outsider).get(snapshot).status_code == 200
    admin.client.patch(made["Location"], {"members": []}, "application/json")
    assert Api(cast.outsider).get(snapshot).status_code == 404


def test_a_cluster_is_listed_once_however_many_ways_lead_to_it(cast, admin):
    admin.post("teams/", {"name": "data", "members": ["editor", "colleague"], "clusters": ["prod", "lab"]})
    admin.post("teams/", {"name": "idle", "members": ["editor", "outsider"]})
    assert (seen_by(cast.editor), seen_by(cast.outsider)) == (["lab", "prod"], [])


def test_owning_a_namespace_makes_tenants_and_grants_no_cluster(cast, admin):
    owned = [{"cluster": "lab", "name": "ml"}]
    team = admin.post("teams/", {"name": "data", "members": ["outsider"], "namespaces": owned * 2}).json()
    assert (team["clusters"], team["namespaces"], seen_by(cast.outsider)) == ([], owned, [])
    assert admin.send("PATCH", f"teams/{team['id']}/", {"clusters": []}).json() == team
    assert admin.send("PUT", f"teams/{team['id']}/", team).json() == team
    assert admin.send("PATCH", f"teams/{team['id']}/", {"clusters": [], "namespaces": []}).json()["clusters"] == []


def test_a_bad_change_names_its_field_and_changes_nothing(cast, admin):
    url = f"teams/{cast.team.pk}/"
    before = admin.get(url).json()
    for fields, path, words in [
        ({"namespaces": [{"cluster": "prod", "name": "web"}]}, "namespaces", "belongs to the team web-team"),
        *(({"namespaces": [{"cluster": "prod", "name": n}]}, "namespaces", "not a name") for n in ("ML", "a.b", "a-")),
        ({"namespaces": [{"cluster": "nowhere", "name": "x"}]}, "namespaces[0].cluster", "nowhere"),
        ({"namespaces": [{"name": "x"}]}, "namespaces[0].cluster", "required"),
        ({"clusters": ["nowhere"]}, "clusters", "nowhere"),
        ({"groups": ["two\nlines"]}, "groups", "one line"),
        ({"name": "web-team"}, "name", "already exists"),
        ({"name": "two words"}, "name", "letters"),
        ({"member": []}, "member", "Did you mean members?"),
    ]:
        [error] = admin.send("PATCH", url, {"members": ["outsider"]} | fields).json()["errors"]
        assert error["path"] == path and words in error["message"], error
    assert admin.get(url).json() == before


def test_others_see_their_own_teams_and_only_clusters_that_they_can(cast, admin):
    admin.send("PATCH", f"teams/{cast.team.pk}/", {"namespaces": [{"cluster": "lab", "name": "secret"}]})
    assert [each["name"] for each in cast.api.get("teams/").json()["results"]] == ["ml-team"]
    page = cast.browser(cast.colleague).get("/teams/").text
    assert "web-team" in page and "ml-team" not in page and "secret" not in page
    tied = Api(cast.editor, cluster="prod")
    team = tied.get(f"teams/{cast.team.pk}/").json()
    assert (team["clusters"], team["namespaces"]) == (["prod"], [])
    assert [api.get("teams/?cluster=lab").json()["count"] for api in (tied, cast.api)] == [0, 1]


def test_the_form_saves_a_team_and_shows_it_again(cast, admin):
    browser = cast.browser(cast.admin)
    fields = {"name": "data", "members": ["viewer"], "groups": "b\r\n\r\n a ", "namespaces": "lab/etl\r\nlab/bi"}
    assert "In lab it sees only its namespaces." in browser.post("/teams/new/", fields, follow=True).text
    team = Team.objects.get(name="data")
    assert (team.groups, team.namespaces_in(Cluster.objects.get(name="lab"))) == (["a", "b"], ["bi", "etl"])
    assert "lab/bi\nlab/etl" in browser.get(f"/teams/{team.pk}/").text


def test_the_form_keeps_what_was_typed_when_it_is_refused(cast):
    browser = cast.browser(cast.admin)
    for typed, words in {"etl": "as cluster/namespace", "prdo/etl": "Did you mean prod?", "prod/ml": "ml-team"}.items():
        page = browser.post("/teams/new/", {"name": "data", "namespaces": typed}).text
        assert words in page and f"{typed}</textarea>" in page
    assert not Team.objects.filter(name="data").exists()


def test_a_team_that_owns_a_policy_is_not_deleted(cast, admin):
    Policy.objects.create(cluster=cast.cluster, team=cast.team, name="keep-on-a100")
    refusal = admin.send("DELETE", f"teams/{cast.team.pk}/")
    assert refusal.status_code == 409 and "keep-on-a100" in refusal.json()["detail"]
    assert "keep-on-a100" in cast.browser(cast.admin).post(f"/teams/{cast.team.pk}/delete/", follow=True).text
    assert cast.team.namespaces.count() == 1 and not AuditEntry.objects.filter(action="team.deleted").exists()
