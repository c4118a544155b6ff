"""Reading a cluster, against a mock. Its fixture checks that every request was a GET."""

import copy
import gzip
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import allocator
from allocator.kube import kinds as engine
from dra_portal.collector import kinds
from tests.collector.mocks import KUEUE, event, fingerprint, refusal
from tests.deployment import chart
from tests.portal import samples

ROOT = Path(__file__).parents[2]
NODES, QUEUES = "/api/v1/nodes", "/apis/kueue.x-k8s.io/v1beta1/clusterqueues"
CLAIMS = "/apis/resource.k8s.io/v1/resourceclaims"


def names(out, kind):
    return [each["metadata"]["name"] for each in json.loads(out)["items"] if each["kind"] == kind]


def diagnosis(out, **options):
    return allocator.diagnose(allocator.load_cluster(out.encode(), **options)).to_dict()


def caveats(out):
    return {each["code"]: each["message"] for each in diagnosis(out)["caveats"]}


def test_pages_add_up_to_a_redacted_list_with_the_same_diagnosis(server, collect):
    status, out, err = collect("--page-size", 2)
    assert status == 0 and "Read 15 objects" in err
    assert [each.query.get("continue") for each in server.asked(NODES)] == [None, "2", "4"]
    assert (json.loads(out)["apiVersion"], json.loads(out)["kind"]) == ("v1", "List")
    assert all(each["apiVersion"] and each["metadata"]["name"] for each in json.loads(out)["items"])
    assert samples.SECRET not in out
    assert diagnosis(out) | {"collectedAt": None} == diagnosis(
        json.dumps(server.objects, sort_keys=True), kubernetes="v1.36.2"
    )


def test_the_servers_version_wins_over_the_kubelets_and_loses_to_the_users(server, collect):
    out = collect()[1]
    assert [diagnosis(out, kubernetes=each)["kubernetes"] for each in (None, "1.34")] == ["1.36", "1.34"]
    server.version["emulationMinor"] = "34"
    assert diagnosis(collect()[1])["kubernetes"] == "1.34"
    server.script["/version"] = [refusal(403)]
    _, out, err = collect()
    assert "unknown version" in err and diagnosis(out)["kubernetes"] == "1.35"


def test_a_server_that_emulates_an_older_release_has_the_defects_of_its_binary(server, collect):
    def defects():
        cluster = allocator.load_cluster(collect()[1].encode())
        claim = samples.claim(count=2)
        claim["spec"]["devices"]["constraints"] = [{"distinctAttribute": "gpu.example.com/index"}]
        report = allocator.simulate(cluster.configured(feature_gates={"DRAConsumableCapacity": True}), [claim])
        return report.to_dict()["kubernetes"], "The 1.34 scheduler" in str(report.to_dict()["caveats"])

    server.version |= {"emulationMinor": "34", "minCompatibilityMinor": "33"}
    assert defects() == ("1.34", False) and '"minCompatibilityVersion":"v1.33"' in collect()[1].replace(" ", "")
    server.version = {"major": "1", "minor": "34", "gitVersion": "v1.34.3"}
    assert defects() == ("1.34", True)


def test_an_expired_list_starts_again_and_keeps_nothing_of_the_first_try(server, collect):
    def expire():
        del server.objects[1]
        return refusal(410)

    server.script[NODES] = [None, expire]
    assert names(collect("--page-size", 2)[1], "Node") == [f"node-{index}" for index in range(1, 5)]


def test_a_list_that_always_expires_ends_the_collection_and_leaves_the_old_file(server, collect, tmp_path):
    (tmp_path / "out").mkdir()
    (file := tmp_path / "out" / "dump.json").write_text("the last dump")
    server.script[NODES] = [None, refusal(410)] * 10
    status, _, err = collect("--page-size", 2, "-o", file)
    assert (status, len(server.asked(NODES))) == (1, 8) and "nodes expired" in err
    assert [each.read_text() for each in file.parent.iterdir()] == ["the last dump"]


def test_throttling_is_waited_out_as_the_server_asks(server, collect):
    server.script[NODES] = [refusal(429, **{"Retry-After": 7}), refusal(429), refusal(503), lambda: None]
    assert len(names(collect()[1], "Node")) == 5
    assert server.pauses == [7, 1, 2, 4]


@pytest.mark.parametrize(
    ("answer", "tries", "words"),
    [
        (refusal(429), 10, "429"),
        (refusal(429, **{"Retry-After": 86400}), 1, "429"),
        (refusal(500), 4, "refused with 500"),
        (refusal(404), 1, "404"),
        (refusal(401), 1, "credentials"),
        (refusal(302, Location="/elsewhere"), 1, "redirect"),
        ((200, b"<html>Sign in</html>"), 1, "not a JSON object"),
        ((200, {"kind": "Status"}), 1, "no list of `items`"),
        ((200, {"items": [], "metadata": {"continue": "again"}}), 2, "never ends"),
    ],
)
def test_a_list_that_cannot_be_had_is_an_error_and_not_an_empty_list(server, collect, answer, tries, words):
    server.script[NODES] = [answer] * 20
    status, out, err = collect()
    assert (status, out, len(server.asked(NODES))) == (1, "", tries) and words in err


def test_a_silent_server_times_out(server, collect, monkeypatch):
    monkeypatch.setattr("dra_portal.collector.transport.MAX_FAILURES", 1)
    server.script["/version"] = [lambda: time.sleep(1.5)]
    status, _, err = collect("--timeout", 1)
    assert status == 1 and "timed out" in err


def test_a_forbidden_kind_is_named_and_becomes_a_caveat_but_an_absent_one_does_not(server, collect):
    server.script[CLAIMS] = [None, refusal(403)]
    status, out, err = collect("--page-size", 1)
    assert status == 0 and "Forbidden: ResourceClaim." in err and names(out, "ResourceClaim") == []
    assert "Absent from the cluster: Workload, DeviceTaintRule, " in err
    assert "read ResourceClaim objects" in caveats(out)["KindForbidden"]
    stored = samples.dump(allocator.read_snapshot(out.encode()).objects).decode()
    assert caveats(stored) == caveats(out)
    assert not {"KindForbidden", "KindUnread"} & set(caveats(collect()[1]))


def test_an_account_that_may_read_nothing_gets_no_dump(server, collect):
    for kind in kinds.KINDS:
        server.script[f"/{f'apis/{kind.group}' if kind.group else 'api'}/v1/{kind.plural}"] = [refusal(403)]
    status, out, err = collect()
    assert (status, out) == (1, "") and "Nothing could be read. Forbidden: Pod," in err


def test_each_kind_is_read_in_the_best_version_that_serves_it(server, collect):
    expected = diagnosis(collect()[1])["workloads"][0]["cause"]
    plurals = server.served.pop("resource.k8s.io/v1")
    server.served |= {"resource.k8s.io/v1alpha3": "devicetaintrules", "resource.k8s.io/v1beta1": plurals}
    server.served["resource.k8s.io/v1beta2"] = plurals.replace("deviceclasses", "")
    for each in server.objects:
        if each["apiVersion"] == samples.API:
            each["apiVersion"] += "beta1" if each["kind"] == "DeviceClass" else "beta2"
    assert diagnosis(collect()[1])["workloads"][0]["cause"] == expected
    assert server.asked("/apis/resource.k8s.io/v1alpha3/devicetaintrules")
    assert not server.asked("/apis/resource.k8s.io/v1beta1/resourceslices")


def test_a_broken_or_too_old_add_on_is_a_caveat(server, collect):
    server.served |= {"kueue.x-k8s.io/v1beta1": KUEUE, "karpenter.sh/v1beta1": "nodepools"}
    server.script[QUEUES] = [refusal(500)] * 4
    status, out, err = collect()
    assert status == 0 and "served as karpenter.sh/v1beta1" in err and "ConfigMap/kueue-manager-config" in err
    assert "ClusterQueue and NodePool" in caveats(out)["KindUnread"]


def test_only_scheduling_events_and_one_config_map_are_taken(server, collect):
    server.served["kueue.x-k8s.io/v1beta1"] = KUEUE
    metadata = {"namespace": "queues", "name": "kueue-manager-config"}
    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {}}
    refused = event("refused", "FailedCreate", type="Warning") | {"involvedObject": {"kind": "Job", "name": "a"}}
    server.objects += [config, event("wanted", "FailedScheduling"), event("probe", "Unhealthy"), refused]
    out = collect("--kueue-namespace", "queues")[1]
    assert names(out, "Event") == ["wanted", "refused"] and "kueue-manager-config" in names(out, "ConfigMap")
    touched = [each.path for each in server.requests if "configmap" in each.path or "secret" in each.path]
    assert touched == ["/api/v1/namespaces/queues/configmaps/kueue-manager-config"]


def test_the_kinds_are_those_that_the_engine_reads_and_that_the_role_allows():
    collected = {kind.name: kind for kind in kinds.KINDS}
    for name in (name for name, kind in engine.KINDS.items() if kind.model):
        read = {*engine.KINDS[name].versions, *engine.KINDS[name].stored_versions}
        kind = collected.pop(name)
        asked = {f"{kind.group}/{version}".lstrip("/") for version in kind.versions}
        assert asked == read or (name, asked) == ("Event", {"v1"})
    assert engine.USED_KINDS - {kind.name for kind in kinds.KINDS} == {"SchedulingPolicy"}
    for name, kind in collected.items():
        raw = {"apiVersion": f"{kind.group}/{kind.versions[0]}".lstrip("/"), "kind": kind.written_as or name}
        assert (engine.is_kept_untyped(raw), engine.kind_of(raw)) == (True, name)
    (role,) = chart.of_kind(chart.rendered(), "ClusterRole")
    granted = {
        (group, plural, *rule["verbs"], *rule.get("resourceNames", ()))
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for plural in rule["resources"]
    }
    lists = {(kind.group, kind.plural, "list") for kind in kinds.KINDS}
    assert granted == lists | {("", "configmaps", "get", kinds.KUEUE_CONFIG)}


def test_the_kubectl_commands_select_the_same_kinds():
    patterns = re.findall(r"-e '(.+)'", kinds.KUBECTL)
    served = [kind.resource for kind in kinds.KINDS] + ["secrets", "configmaps", "nodes.metrics.k8s.io"]
    selected = [name for name in served if any(re.fullmatch(each, name) for each in patterns)]
    assert selected == [kind.resource for kind in kinds.KINDS if kind is not kinds.EVENTS]


def test_a_file_is_private_and_compressed_by_its_name(server, collect, tmp_path):
    assert collect("-o", file := tmp_path / "dump.json.gz")[:2] == (0, "")
    assert len(names(gzip.decompress(file.read_bytes()), "Node")) == 5 and file.stat().st_mode & 0o777 == 0o600
    server.requests.clear()
    assert "Cannot write" in collect("-o", tmp_path / "missing" / "dump.json")[2] and not server.requests


def test_a_full_disk_leaves_no_half_of_a_file(collect, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    (tmp_path / "out").mkdir()
    status, _, err = collect("-o", tmp_path / "out" / "dump.json")
    assert status == 1 and "No space left" in err and not list((tmp_path / "out").iterdir())


def test_the_command_loads_no_django_and_the_client_only_when_it_connects(server, tmp_path):
    script = (
        "import sys; from dra_portal import cli; import dra_portal.collector.command; "
        "assert 'kubernetes' not in sys.modules; assert cli.main() == 0; "
        "assert not {'django', 'celery'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, "collect"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and len(names(done.stdout, "Pod")) == 2, done.stderr


def test_the_fingerprint_ignores_only_what_is_volatile(server, collect):
    server.objects[1]["status"]["conditions"] = [{"type": "Ready", "status": "True", "lastHeartbeatTime": "1"}]
    server.objects.append(event("first", "FailedScheduling", count=1))
    items = json.loads(collect()[1])["items"]

    def same_after(kind, edit):
        edited = copy.deepcopy(items)
        edit(next(each for each in edited if each["kind"] == kind))
        return fingerprint(dict(reversed(each.items())) for each in reversed(edited)) == fingerprint(items)

    assert same_after("Pod", lambda pod: pod["metadata"].update(resourceVersion="9"))
    assert same_after("Node", lambda node: node["status"]["conditions"][0].update(lastHeartbeatTime="2"))
    assert same_after("Event", lambda old: old.update(event("second", "FailedScheduling", count=9, lastTimestamp="2")))
    assert same_after("ConfigMap", lambda record: record["data"].update(collectedAt="later"))
    assert not same_after("Node", lambda node: node["status"]["conditions"][0].update(status="False"))
    assert not same_after("Pod", lambda pod: pod["metadata"].update(labels={"resourceVersion": "9"}))
    assert not same_after("Event", lambda old: old.update(message="another"))
    assert not same_after("ResourceSlice", lambda each: each["spec"]["devices"].reverse())
    assert not same_after("ConfigMap", lambda record: record["data"].update(forbidden="Role"))
    assert not same_after("ConfigMap", lambda record: record["data"].update(serverVersion="v1.36.3"))
