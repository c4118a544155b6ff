"""Saving policies: rights, revisions, conflicts, and import and export."""

import io
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from django.core.exceptions import PermissionDenied
from django.db import connection
from django.db.models import ProtectedError

import allocator
from dra_portal.accounts.models import AuditEntry
from dra_portal.common.errors import Conflict, Refused
from dra_portal.policies import services, transfer
from dra_portal.policies.active import in_force
from dra_portal.policies.models import Policy, Revision, Stale
from dra_portal.snapshots import services as snapshots
from tests.portal import policy_samples as policies

NAME = "kubernetes.io/metadata.name"


def imported(cast, user, *texts, cluster=None, **options):
    files = [allocator.NamedBytes(f"{index}.yaml", text.encode()) for index, text in enumerate(texts)]
    outcomes = transfer.import_policies(user, cluster or cast.cluster, files, **options)
    return {each.policy.name: each.change for each in outcomes}


def reach(document):
    return [each.get("values") for each in document["spec"]["rules"]["namespaceSelector"]["matchExpressions"]]


def test_a_teams_policy_follows_the_namespaces_that_it_owns_now(cast, django_assert_num_queries):
    own, wide = policies.teams(cast), policies.admins(cast)
    with django_assert_num_queries(2):
        found = in_force(cast.cluster)
    assert found.revisions == [
        {"id": own.pk, "name": "cap", "revision": 1, "team": "ml-team"},
        {"id": wide.pk, "name": "wide", "revision": 1, "team": None},
    ]
    assert reach(found.policies[0]) == [["ml"]] and "namespaceSelector" not in found.policies[1]["spec"]["rules"]
    cast.team.namespaces.create(cluster=cast.cluster, name="lab")
    cast.team.namespaces.create(cluster=snapshots.create_cluster(cast.admin, name="other"), name="elsewhere")
    assert reach(in_force(cast.cluster).policies[0]) == [["lab", "ml"]]
    cast.team.namespaces.filter(cluster=cast.cluster).delete()
    assert [each["name"] for each in in_force(cast.cluster).revisions] == ["wide"]


def test_an_editor_changes_only_their_teams_policies(cast):
    own, wide = policies.teams(cast), policies.admins(cast)
    theirs = services.save_policy(cast.colleague, cast.cluster, policies.text("theirs"), team=cast.other_team)
    before = policies.state()
    for user, team, policy in [
        (cast.editor, None, None),
        (cast.editor, cast.other_team, None),
        (cast.editor, cast.team, theirs),
        (cast.editor, cast.team, wide),
        (cast.editor, None, own),
        (cast.editor, cast.other_team, own),
        (cast.viewer, cast.team, own),
        (cast.outsider, cast.team, None),
    ]:
        with pytest.raises(PermissionDenied):
            services.save_policy(user, cast.cluster, policies.text("new"), team=team, policy=policy)
    with pytest.raises(Refused, match="named theirs already"):
        services.save_policy(cast.editor, cast.cluster, policies.text("theirs"), team=cast.team, policy=own)
    cast.team.members.set([cast.viewer])
    for user in (cast.editor, cast.viewer):
        with pytest.raises(PermissionDenied):
            services.delete_policy(user, own)
    assert policies.state() == before


def test_a_teams_policy_has_the_default_priority_whoever_saves_it(cast):
    text = policies.text(head="  priority: exception\n")
    for user, status in ((cast.editor, 403), (cast.admin, 400)):
        with pytest.raises(Refused) as caught:
            services.save_policy(user, cast.cluster, text, team=cast.team)
        error = caught.value.errors[0]
        assert (caught.value.status, error["path"], error["line"]) == (status, "spec.priority", 7)
    assert services.save_policy(cast.admin, cast.cluster, text).document["spec"]["priority"] == "exception"


def test_a_bad_policy_never_replaces_a_good_one(cast):
    policy, before = policies.teams(cast), policies.state()
    for text, advice in [
        (policies.text().replace("devices", "devicez"), "devices"),
        (policies.text() + "---\n" + policies.text("second"), "2 policies"),
        ("# nothing\n", "no SchedulingPolicy"),
        ("a: [", "line"),
        ("#" * 100_001, "at most"),
        (policies.text().replace("metadata:", "metadata:\n  annotations: {dra-portal.io/team: web-team}"), "web-team"),
    ]:
        with pytest.raises(Refused, match=advice):
            services.save_policy(cast.editor, cast.cluster, text, team=cast.team, policy=policy)
    assert policies.state() == before


def test_every_save_is_a_revision_and_so_is_going_back(cast):
    policy = policies.changed(cast, policies.teams(cast), 3, cast.admin, note="more")
    assert policies.changed(cast, policy, 3).revision == 2
    services.roll_back(cast.editor, policy, 1)
    services.delete_policy(cast.editor, policy)
    assert in_force(cast.cluster).policies == []
    restored = services.roll_back(cast.editor, policy)
    assert (restored.text, restored.team, restored.deleted) == (policies.text(), cast.team, False)
    assert list(policy.revisions.order_by("number").values_list("change", "author", "note")) == [
        ("created", "editor", ""),
        ("changed", "admin", "more"),
        ("rolledBack", "editor", "Back to revision 1"),
        ("deleted", "editor", ""),
        ("restored", "editor", "Back to revision 3"),
    ]
    assert AuditEntry.objects.filter(action__startswith="policy.", subject="cap", cluster="prod").count() == 5


def test_the_audit_log_names_a_rename_a_move_to_enforce_and_the_revision_gone_back_to(cast):
    watching = policies.document("first", action="deny", enforcement="audit")
    policy = services.save_policy(cast.admin, cast.cluster, watching)
    policy = services.save_policy(cast.admin, cast.cluster, policies.document("second", action="deny"), policy=policy)
    services.roll_back(cast.admin, policy, 1)
    assert [each.detail for each in AuditEntry.objects.filter(action__startswith="policy.").order_by("pk")] == [
        "Revision 1; name: first; team: none; enforcement: audit",
        "Revision 2; name: first → second; enforcement: audit → enforce",
        "Revision 3; name: second → first; enforcement: enforce → audit; Back to revision 1",
    ]


def test_going_back_takes_the_rights_that_saving_that_revision_would(cast):
    policy = policies.changed(cast, policies.admins(cast), 3, cast.admin, team=cast.team)
    with pytest.raises(PermissionDenied):
        services.roll_back(cast.editor, policy, 1)
    services.delete_policy(cast.editor, policy)
    services.save_policy(cast.colleague, cast.cluster, policies.text("wide"), team=cast.other_team)
    with pytest.raises(Refused, match="named wide already"):
        services.roll_back(cast.editor, policy)
    with pytest.raises(PermissionDenied):
        services.roll_back(cast.colleague, policy)


def test_a_team_goes_only_after_its_policies_and_they_do_not_come_back_cluster_wide(cast):
    policy = policies.teams(cast)
    with pytest.raises(ProtectedError):
        cast.team.delete()
    services.delete_policy(cast.editor, policy)
    cast.team.delete()
    with pytest.raises(Conflict, match="ml-team"):
        services.roll_back(cast.admin, policy)


def at_once(count, work):
    barrier = threading.Barrier(count)

    def run(index):
        barrier.wait()
        try:
            return type(work(index))
        except (Stale, Refused) as error:
            return type(error)
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def test_of_several_saves_at_once_one_wins_and_the_others_are_told(cast):
    cast.snapshot()
    created = at_once(6, lambda index: policies.teams(cast, count=index + 1))
    assert (created.count(Policy), created.count(Refused)) == (1, 5)
    policy = Policy.objects.get()
    saved = at_once(6, lambda index: policies.changed(cast, policy, 10 + index, base=1))
    assert (saved.count(Policy), saved.count(Stale)) == (1, 5)
    assert Policy.objects.get().text == policies.text(count=10 + saved.index(Policy))
    assert at_once(6, lambda index: policies.changed(cast, policy, 20 + index)) == [Policy] * 6
    assert list(policy.revisions.values_list("number", flat=True)) == list(range(8, 0, -1))


def test_an_export_is_narrowed_and_comes_back_as_it_was(cast):
    policies.teams(cast), policies.admins(cast)
    own = {"namespaceSelector": {"matchExpressions": [{"key": NAME, "operator": "In", "values": ["ml"]}]}}
    services.save_policy(cast.editor, cast.cluster, policies.document("own", action="deny", rules=own), team=cast.team)
    services.save_policy(cast.colleague, cast.cluster, policies.document("idle", action="deny"), team=cast.other_team)
    cast.other_team.namespaces.all().delete()
    text = transfer.export(cast.admin, cast.cluster)
    cap, idle, _, _ = yaml.safe_load_all(text)
    assert cap["spec"] == in_force(cast.cluster).policies[0]["spec"] and reach(cap) == [["ml"]]
    assert idle["spec"]["rules"]["namespaceSelector"] == {
        "matchExpressions": [{"key": NAME, "operator": "DoesNotExist"}]
    }
    assert policies.text("wide", 9) in text

    cast.team.namespaces.create(cluster=cast.cluster, name="lab")
    for user in (cast.admin, cast.editor):
        assert set(imported(cast, user, text).values()) == {"unchanged"}
    assert Revision.objects.count() == 4
    other = snapshots.create_cluster(cast.admin, name="other")
    assert set(imported(cast, cast.admin, text, cluster=other).values()) == {"created"}
    facts = ("name", "team", "document")
    assert list(other.policies.values_list(*facts)) == list(cast.cluster.policies.values_list(*facts))

    assert imported(cast, cast.editor, text.replace("minCount: 2", "minCount: 5"))["cap"] == "changed"
    assert reach(in_force(cast.cluster).policies[0]) == [["lab", "ml"]]


def test_an_import_is_all_or_nothing_and_names_every_fault(cast):
    policies.teams(cast), policies.admins(cast)
    before, good = policies.state(), policies.text("new") + "---\n" + policies.text("cap", 7)
    with pytest.raises(Refused) as caught:
        imported(cast, cast.editor, good, policies.text("bad").replace("action", "acton"))
    assert [(each["file"], each["line"]) for each in caught.value.errors] == [("1.yaml", 7)]
    with pytest.raises(Refused) as caught:
        imported(cast, cast.editor, good, policies.text("wide"), policies.text("high", head="  priority: cluster\n"))
    assert (caught.value.status, [each["file"] for each in caught.value.errors]) == (403, ["1.yaml", "2.yaml"])
    assert imported(cast, cast.editor, good, dry_run=True) == {"new": "created", "cap": "changed"}
    assert policies.state() == before
    imported(cast, cast.admin, good)
    assert [(each.team, each.text) for each in Policy.objects.exclude(name="wide")] == [
        (cast.team, policies.text("cap", 7)),
        (None, policies.text("new")),
    ]


def test_unusual_texts_and_archives_survive_the_round_trip(cast):
    folded = policies.text("folded") + "    condition: |\n      true"
    for text in (folded, "%YAML 1.1\n---\n" + policies.text("marked") + "...\n", policies.text("bare").strip()):
        services.save_policy(cast.admin, cast.cluster, text)
    assert list(imported(cast, cast.admin, transfer.export(cast.admin, cast.cluster)).values()) == ["unchanged"] * 3
    archive, member, data = io.BytesIO(), tarfile.TarInfo("a.yaml"), policies.text("packed").encode()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        member.size = len(data)
        tar.addfile(member, io.BytesIO(data))
    (outcome,) = transfer.import_policies(cast.admin, cast.cluster, [allocator.NamedBytes("a.tar", archive.getvalue())])
    assert yaml.safe_load(outcome.policy.text) == outcome.policy.document


def test_pruning_deletes_only_what_the_importer_could(cast):
    policies.teams(cast), policies.admins(cast)
    assert imported(cast, cast.editor, policies.text("new"), prune=True) == {"new": "created", "cap": "deleted"}
    with pytest.raises(Refused):
        imported(cast, cast.admin, "# an empty checkout\n", prune=True)
    assert [each["name"] for each in in_force(cast.cluster).revisions] == ["new", "wide"]
