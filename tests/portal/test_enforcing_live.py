"""The webhook and the exported policies against a real kube-apiserver."""

import contextlib
import json
import random
import re
import subprocess
from collections import Counter

import pytest
import yaml

import allocator
from benchmarks.control_plane import ControlPlane
from benchmarks.portal import eventually
from dra_portal.enforcement.services import APPLY, REMOVE
from tests.engine.enforcement import generate
from tests.engine.enforcement.reviews import pod, review, template, using_template
from tests.engine.policy.support import SPECS, deny, policy, world
from tests.needs import program
from tests.portal import samples
from tests.portal.live_cluster import ADMISSION, BINDING, POLICY, Kube, collection, serving_as, tls_proxy

SPOT = {"key": "spot", "value": "y"}
SETTINGS = [{"noMatchAction": a, "onUnknown": b} for a in ("allow", "deny") for b in ("deny", "skip")]


@pytest.fixture(scope="module")
def kube(tmp_path_factory):
    for name in ("etcd", "kube-apiserver", "kube-controller-manager"):
        program(name)
    with ControlPlane.started({}) as plane:
        kube = Kube(plane, tmp_path_factory.mktemp("kube"))
        for each in generate.cluster_info():
            kube.create(each).expecting(201)
        plane.until(lambda: kube.attempt(pod(), generate.REQUESTERS[0]).json.get("spec", {}).get("priorityClassName"))
        with kube.controllers("validatingadmissionpolicy-status-controller"):
            yield kube
        kube.connection.close()


class Comparison:
    """Pods as the API server completes them, to be decided by it and by the engine."""

    def __init__(self, kube, pods):
        self.kube, self.tally = kube, Counter()
        kube.enforce([])
        self.cluster = allocator.load_cluster(kube.snapshot())
        users = {who[0]: kube.user_info(who) for who in generate.REQUESTERS}
        self.cases = [
            (sent, who, review(kube.attempt(sent, who).expecting(201).json, userInfo=users[who[0]]))
            for sent, who in pods
        ]

    def run(self, policies, settings, cases=None):
        export = allocator.export_policies(policies, cluster=self.cluster, settings=settings)
        self.kube.enforce(list(yaml.safe_load_all(export["yaml"])))
        ours = allocator.Admission(self.cluster, policies, settings)
        for sent, who, asked in cases or self.cases:
            record, reply = (
                ours.review(asked, "validate")["record"],
                self.kube.attempt(sent, who).expecting(201, 403, 422),
            )
            context = settings, record, reply.text, who, asked["request"]["object"], policies
            assert (reply.status == 201) == (record["decision"] == "allow"), repr(context)
            if reply.status == 201:
                self._compare_warnings(export["policies"], record, reply, context)
            else:
                assert "ValidatingAdmissionPolicy 'dra-portal" in reply.json["message"], repr(context)
            self.tally.update([record["decision"], record["reason"]])
        assert self.kube.type_warnings() == []
        return export

    def _compare_warnings(self, rows, record, reply, context):
        """A warn policy that would fill in what it requires warns only in the export, as the report says."""
        text = " ".join(reply.headers.get_all("Warning", []))
        given = set(re.findall("ValidatingAdmissionPolicy '(.*?)'", text))
        theirs = {row["name"] for row in rows if row["exportedAs"] in given}
        ours = {each.partition(": would deny")[0] for each in record["warnings"] if ": would deny" in each}
        stricter = {row["name"] for row in rows for note in row["notes"] if note["code"] == "Stricter"}
        assert ours <= theirs <= ours | stricter, repr(context)
        self.tally.update(["warned"] * bool(ours) + ["skipped"] * any(": skipped: " in w for w in record["warnings"]))


def random_pods(count):
    rng = random.Random(count)
    return [(generate.random_pod(rng), rng.choice(generate.REQUESTERS)) for _ in range(count)]


@pytest.mark.parametrize(("sets", "pods", "each"), [(8, 100, 50), pytest.param(160, 1000, 150, marks=pytest.mark.slow)])
@pytest.mark.once
def test_exported_policies_decide_random_pods_as_the_engine_does(kube, sets, pods, each):
    comparison = Comparison(kube, random_pods(pods))
    for seed in range(sets):
        rng = random.Random(seed)
        comparison.run(generate.policy_set(rng), SETTINGS[seed % 4], rng.sample(comparison.cases, each))
    tally = comparison.tally
    print(dict(tally))
    assert min(tally["allow"], tally["deny"]) > sets * each / 4, tally
    seen = ("PolicyAllowed", "PolicyDenied", "ConstraintViolated", "Indeterminate", "NoMatch", "warned", "skipped")
    assert all(tally[name] for name in seen), tally


@pytest.mark.once
def test_each_rule_and_constraint_alone_warns_of_the_pods_that_the_engine_warns_of(kube):
    """In a whole set one policy hides another. Warnings show them all, within the 4 KB that a reply has for them."""
    comparison, rng = Comparison(kube, random_pods(40)), random.Random(1)
    specs = [{"action": "deny", "rules": {name: make(rng)}} for name, make in generate.RULES.items()]
    specs += [generate.constraints(rng) for _ in range(3)]
    policies = [policy(f"p{number}", spec | {"enforcement": "warn"}) for number, spec in enumerate(specs)]
    comparison.run(policies, SETTINGS[1])
    assert comparison.tally["warned"] > 30


@pytest.mark.parametrize("step", [len(generate.CONDITIONS), pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.once
def test_an_allow_whose_condition_fails_is_skipped_while_a_deny_whose_condition_fails_is_too(kube, step):
    comparison = Comparison(kube, random_pods(120))
    for start in range(0, len(generate.CONDITIONS), step):
        texts = generate.CONDITIONS[start : start + step]
        allows = [
            policy(
                f"a{n}",
                {"priority": "cluster", "action": "allow", "rules": {"podSelector": {"n": f"{n}"}, "condition": t}},
            )
            for n, t in enumerate(texts)
        ]
        deny = policy(
            "d", {"action": "deny", "rules": {"condition": "object.spec.schedulerName != object.spec.hostname"}}
        )
        cases = [marked(*case, number % len(texts), number % 7) for number, case in enumerate(comparison.cases)]
        comparison.run([*allows, deny], SETTINGS[1], cases)
    assert min(comparison.tally[name] for name in ("PolicyAllowed", "PolicyDenied", "skipped")) > 5, comparison.tally


def marked(sent, who, asked, number, named):
    def changed(own):
        metadata = own["metadata"] | {"labels": own["metadata"].get("labels", {}) | {"n": str(number)}}
        return own | {"metadata": metadata, "spec": own["spec"] | ({"hostname": "h"} if named else {})}

    return changed(sent), who, review(changed(asked["request"]["object"]), userInfo=asked["request"]["userInfo"])


@pytest.mark.parametrize("total", [40, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.once
def test_many_policies_with_any_names_stay_within_the_api_servers_limits(kube, total):
    """The first deny asks the authorizer as often as an export lets it, for a pod that no allow admits."""
    crowded = pod("lab", tolerations=[{"key": f"k{n}", "operator": "Exists"} for n in range(500)])
    comparison = Comparison(kube, [(crowded, generate.REQUESTERS[2]), *random_pods(12)])
    rules = [{"rbacUse": True}] * 12 + [{"tolerations": [{"key": f"other{n}"}]} for n in range(18)]
    policies = [policy(f"a{n}", {"priority": "cluster", "action": "allow", "rules": r}) for n, r in enumerate(rules)]
    policies.append(
        policy(
            "w",
            {"action": "deny", "enforcement": "warn", "rules": {"tolerations": crowded["spec"]["tolerations"][-1:]}},
        )
    )
    names = [
        "x" * 253,
        "x" * 252 + "y",
        "X" * 253,
        "'\" + `ünï` \\",
        "--",
        "no-match",
        *(f"d{n}" for n in range(total - 37)),
    ]
    for number, name in enumerate(names):
        policies.append(
            policy(name, {"action": "deny", "rules": {"schedulerNames": [f"s{number}" if number else "green"]}})
        )
    export = comparison.run(policies, SETTINGS[0])
    assert Counter(row["status"] for row in export["policies"]) == {"compiledIn": 30, "exported": total - 30}
    assert comparison.tally["allow"] and comparison.tally["deny"]
    (warning,) = kube.attempt(crowded, generate.REQUESTERS[2]).headers.get_all("Warning")
    assert "Policy w would deny the pod: rule tolerations matches spec.tolerations." in warning


@pytest.mark.once
def test_the_pages_command_removes_what_an_earlier_export_had_and_the_type_checker_is_awake(kube, tmp_path):
    earlier = allocator.export_policies([policy("tol")])["objects"]
    earlier[0]["spec"]["validations"][0]["expression"] = "object.spec.nonsense == 1"
    kube.enforce([])
    for objects in (earlier, allocator.export_policies([policy("sel")])["objects"]):
        (tmp_path / "admission-policies.yaml").write_text(yaml.safe_dump_all(objects))
        command = [program("kubectl"), *APPLY.split()[1:], f"--kubeconfig={kube.kubeconfig}", "--cache-dir=cache"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        assert len(kube.type_warnings()) == (objects is earlier)
    for kind in (POLICY, BINDING):
        assert [each["metadata"]["name"] for each in kube.items(ADMISSION, kind)] == ["dra-portal-sel", "last"]
    subprocess.run([command[0], *REMOVE.split()[1:], *command[-2:]], cwd=tmp_path, check=True, capture_output=True)
    for kind in (POLICY, BINDING):
        assert [each["metadata"]["name"] for each in kube.items(ADMISSION, kind)] == ["last"]


def uploaded(portal, kube):
    upload = portal.api("POST", "snapshots/?cluster=live", samples.dump([*kube.snapshot(), *world()[3:6]]))
    assert portal.finished(f"snapshots/{upload.json['id']}/")["state"] == "succeeded"
    (cluster,) = portal.everything("clusters/")
    return cluster


def enforcing(portal, kube, authority):
    """The cluster's id and the webhook's address, once the portal's own configuration is applied."""
    cluster = uploaded(portal, kube)
    defaults = {"priorityClassName": "low", "nodeSelector": {"example.com/os": "linux"}, "tolerations": [SPOT]}
    specs = {"fill": {"default": defaults}, "pin-us": SPECS["pin-us"], "eu": SPECS["eu"], "soft": SPECS["soft"]}
    for name, spec in (specs | {"only-gpu": {"allowed": {"tolerations": [{"key": "gpu"}, SPOT]}}}).items():
        scoped = spec | {"rules": spec.get("rules", {}) | {"namespaces": {"team": "ml" if name == "eu" else "web"}}}
        portal.api("POST", "policies/", {"cluster": "live", "policy": policy(name, scoped)}).expecting(201)
    made = portal.api("POST", f"clusters/{cluster['id']}/webhook/", {"caBundle": authority}).expecting(201).json
    for each in yaml.safe_load_all(made["yaml"]):
        kube.create(each).expecting(201)
    kube.plane.until(lambda: kube.attempt(pod("ml")).status == 403)
    return cluster["id"], made["url"]


def test_the_webhook_refuses_fills_in_polices_updates_and_stops_when_revoked(kube, own_portal, request):
    portal = own_portal
    kube.enforce([])
    request.addfinalizer(lambda: kube.clear("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"))
    with contextlib.ExitStack() as stack:
        url, authority = stack.enter_context(tls_proxy(portal))
        stack.enter_context(serving_as(portal, url))
        cluster, address = enforcing(portal, kube, authority)

        refusal = kube.create(pod("ml")).expecting(403).json["message"]
        assert 'webhook "validate.policies.dra-portal.io" denied the request: Policy eu denies the pod' in refusal
        assert "reachableNodes" in refusal and "eu1" in refusal
        spec = kube.create(pod(nodeSelector={"disk": "ssd"})).expecting(201).json["spec"]
        assert spec["nodeSelector"] == {"disk": "ssd", "region": "us-1", "example.com/os": "linux"}
        assert (spec["priorityClassName"], spec["priority"], spec["preemptionPolicy"]) == ("low", 10, "Never")
        assert spec["tolerations"][-1].items() >= SPOT.items()
        warned = kube.attempt(
            pod(priorityClassName="critical") | {"metadata": {"generateName": "a", "namespace": "web"}}
        )
        assert "soft: would deny" in warned.expecting(201).headers["Warning"]

        def update(path, value):
            change = [{"op": "add", "path": path, "value": value}]
            return kube.send("PATCH", "/api/v1/namespaces/web/pods/pod", change)

        assert (
            "violates allowed.tolerations" in update("/spec/tolerations/-", {"operator": "Exists"}).expecting(403).text
        )
        update("/spec/tolerations/-", {"key": "gpu", "operator": "Exists"}).expecting(200)
        update("/metadata/labels", {"a": "b"}).expecting(200)
        logged = eventually(lambda: len(rows := portal.everything("decisions/")) >= 5 and rows)
        assert [(row["mode"], row["operation"], row["decision"], row["policy"]) for row in reversed(logged)] == [
            ("validate", "CREATE", "deny", "eu"),
            ("mutate", "CREATE", "allow", "pin-us"),
            ("validate", "CREATE", "allow", ""),
            ("validate", "UPDATE", "deny", "only-gpu"),
            ("validate", "UPDATE", "allow", ""),
        ]

        secret = address.rpartition("/")[2]
        shown = wrong_uses(portal, secret)
        portal.api("DELETE", f"clusters/{cluster}/webhook/").expecting(204)
        assert "nodeSelector" not in kube.create(pod("ml")).expecting(201).json["spec"]
        shown += [portal.request("GET", "/metrics").text, json.dumps(portal.everything("audit/"))]
        assert 'route="admission",status="404"' in shown[-2] and "webhook.revoked" in shown[-1]
    assert "/admission/[hidden]/validate" in portal.log.read_text()
    assert portal.files_holding(secret[-30:]) == [] and not any(secret[-30:] in text for text in shown)


def test_a_template_or_namespace_that_is_applied_with_its_job_is_judged_at_once(kube, own_portal, request):
    portal = own_portal
    kube.enforce([])
    request.addfinalizer(lambda: kube.clear("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"))
    with tls_proxy(portal) as (url, authority), serving_as(portal, url), kube.controllers("job-controller"):
        cluster = uploaded(portal, kube)
        for name, rules in {"cap": "devices: {minCount: 5}", "no-free": "namespaces: {tier: free}"}.items():
            portal.api("POST", "policies/", {"cluster": "live", "policy": deny(rules, name)}).expecting(201)
        made = portal.api("POST", f"clusters/{cluster['id']}/webhook/", {"caBundle": authority}).expecting(201).json
        for each in yaml.safe_load_all(made["yaml"]):
            kube.create(each).expecting(201)
        kube.plane.until(lambda: "retry" in kube.attempt(using_template(name="absent")).text)

        for name, count in {"small": 4, "large": 5}.items():
            spec = using_template(name=name, restartPolicy="Never")["spec"]
            job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "namespace": "web"}}
            for each in (template(count, name), job | {"spec": {"template": {"spec": spec}}}):
                kube.create(each).expecting(201)

        def first_events():
            events = reversed(kube.items("v1", "Event"))
            found = {each["involvedObject"]["name"]: each["message"] for each in events}
            return found.keys() >= {"small", "large"} and found

        events = kube.plane.until(first_events)
        assert events["small"].startswith("Created pod")
        assert "Policy cap denies the pod" in events["large"] and "retry" not in events["large"]

        # The API server refuses this only after the webhook has seen it.
        kube.create(template(1, "large")).expecting(409)
        kube.attempt(using_template(name="large")).expecting(403)
        kube.send("DELETE", f"{collection('resource.k8s.io/v1', 'ResourceClaimTemplate', 'web')}/small").expecting(200)
        assert "was admitted with another" in kube.create(template(8, "small")).expecting(403).text

        for tier, status in {"free": 403, "paid": 201}.items():
            kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": tier, "labels": {"tier": tier}}})
            kube.create(
                {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": tier}}
            )
            assert "retry" not in kube.attempt(pod(tier)).expecting(status).text


def wrong_uses(portal, secret):
    """The headers and bodies of the answers to mistakes that someone who has the secret could make."""
    right = f"/admission/{secret}/validate"
    mistakes = [
        ("GET", right, {}, 405),
        ("POST", right, {}, 400),
        ("POST", right, {"Host": "portal.invalid"}, 400),
        ("POST", f"{right}?a=%00", {}, 400),
        *(("GET", path, {}, 404) for path in (f"/admission/{secret}", f"{right}/more", f"/hooks/{secret}")),
    ]
    replies = [
        portal.request(method, path, "{", headers).expecting(status) for method, path, headers, status in mistakes
    ]
    return [f"{each.headers}{each.text}" for each in replies]
