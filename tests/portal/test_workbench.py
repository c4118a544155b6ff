import csv
import json
from urllib.parse import urlencode

import pytest
import yaml
from django.urls import reverse
from drf_spectacular.generators import SchemaGenerator

import allocator
from dra_portal.runs import explaining
from dra_portal.workbench.examples import examples_for
from tests.engine import builders as k
from tests.needs import shared
from tests.portal import samples
from tests.portal.cast import Api

HTMX = {"HX-Request": "true"}
MARKUP = "<img src=x onerror=alert(1)>"


def incident():
    return json.loads(shared("clusters/incident/dump.json").read_text())["items"]


def tainted():
    objects = samples.cluster(1)
    objects[1]["spec"] = {"taints": [{"key": "reserved", "effect": "NoSchedule"}]}
    return objects


def states(answer):
    """Of the stages that every cluster has. The others are passed over."""
    found = {stage["stage"]: stage["state"] for stage in answer["stages"]}
    always = [found.pop(each) for each in ("read", "validate", "nodeFilters", "devices")]
    assert set(found.values()) == {"skipped"}
    return always


@pytest.mark.parametrize(("objects", "kinds"), [(incident, {"release", "edit", "cluster"}), (tainted, {"pair"})])
def test_every_fix_of_a_stuck_pod_fits_where_it_said_when_it_is_tried(cast, objects, kinds):
    snapshot, tried = cast.snapshot(objects()).pk, set()
    for workload in cast.api.get(f"snapshots/{snapshot}/diagnosis/").json()["results"]:
        key = {name: workload[name] for name in ("kind", "namespace", "name")}
        for index, fix in enumerate(workload["fixes"]):
            run = cast.api.done("runs/", {"snapshot": snapshot, "fix": key | {"index": index}})
            assert run["report"]["workloads"][0]["placements"][0]["node"] == fix["node"], fix["summary"]
            answer = cast.api.get(f"runs/{run['id']}/explanation/?node={fix['node']}").json()
            assert (answer["nodeAnswer"]["verdict"], states(answer)) == ("schedulable", ["passed"] * 4)
            tried.add(fix["kind"])
        again = cast.api.get(f"snapshots/{snapshot}/explanation/?{urlencode(key)}&node=x")
        assert again.status_code == 400
    assert tried >= kinds


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_every_fix_of_a_what_if_fits_when_it_is_tried(cast, as_list, count):
    snapshot, objects = cast.snapshot(tainted()), [samples.claim("new", count), samples.pod("new")]
    text = samples.dump(objects).decode() if as_list else yaml.safe_dump_all(objects) + "---\n# my note\n"
    old = cast.run(snapshot, text)
    fixes = old.report["workloads"][0]["fixes"]
    assert fixes
    for index, fix in enumerate(fixes):
        run = cast.api.done("runs/", {"snapshot": snapshot.pk, "fix": {"run": old.pk, "index": index}})
        assert (run["verdict"], run["origin"]["summary"]) == ("schedulable", fix["summary"])
        assert as_list or "# my note" in run["inputs"]["manifests"]
        for user in (cast.editor, cast.viewer):
            page = cast.browser(user).get(f"/runs/{run['id']}/?node=node-0").text
            assert "verdict-unschedulable" in page and "verdict-schedulable" in page
            assert (samples.SECRET in page) == (user == cast.editor)
    assert samples.SECRET not in Api(cast.viewer).get(f"runs/{old.pk}/explanation/?node=node-0").text


def test_the_stages_say_where_a_workload_stops(cast):
    plain, repelling = cast.snapshot(), cast.snapshot(tainted())
    for snapshot, text, expected in (
        (plain, "a: [", "failed skipped skipped skipped"),
        (plain, samples.text(samples.claim(count=-1)), "passed failed skipped skipped"),
        (plain, samples.text(samples.claim(deviceClassName="none")), "passed passed skipped failed"),
        (plain, samples.text(samples.claim(count=3)), "passed passed passed failed"),
        (repelling, samples.text(samples.claim()), "passed passed failed passed"),
        (repelling, samples.text(samples.claim(count=3)), "passed passed failed failed"),
    ):
        assert states(cast.api.get(f"runs/{cast.run(snapshot, text).pk}/explanation/").json()) == expected.split(), text


def test_a_drained_pod_that_tolerates_the_cordon_is_not_said_to_move(cast):
    run = cast.run(cast.snapshot(k.owned(incident())), " ", changes=[{"op": "drainNode", "node": "a100-1"}])
    page = cast.browser(cast.viewer).get(f"/runs/{run.pk}/").text
    assert "Comes back to a100-1." in page and "Moves to a100-1." not in page


def test_a_what_if_is_found_by_its_node_or_number_and_its_markdown_states_the_changes(cast):
    snapshot, browser = cast.snapshot().pk, cast.browser(cast.editor)
    drain = {"op": "drainNode", "node": "node-1"}
    run = cast.api.done("runs/", {"snapshot": snapshot, "changes": [drain]})["id"]
    for word, is_found in (("node-1", True), (f"%23{run}", True), ("node-0", False), (f"%23{run + 1}", False)):
        assert (f'href="/runs/{run}/"' in browser.get(f"/runs/?q={word}").text) is is_found, word
    markdown = browser.get(reverse("export-run", args=[run])).text
    assert markdown.startswith(f"After these changes to the cluster:\n\n    {json.dumps(drain)}\n\n")


def test_the_example_body_of_a_what_if_is_accepted(cast):
    cast.snapshot()
    body = SchemaGenerator().get_schema(public=True)["paths"]["/api/v1/runs/"]["post"]["requestBody"]
    (example,) = body["content"]["application/json"]["examples"].values()
    report = cast.api.done("runs/", example["value"])["report"]
    assert (report["errors"], report["workloads"][0]["name"]) == ([], "one-gpu")


def test_the_csv_of_totals_has_the_holders_and_partitions(cast):
    snapshot = cast.snapshot(incident()).pk
    rows = cast.api.get(f"snapshots/{snapshot}/inventory/?by=class").json()["results"]
    exported = cast.browser(cast.viewer).get(reverse("inventory", args=[snapshot]) + "?by=class&format=csv")
    lines = list(csv.DictReader(b"".join(exported.streaming_content).decode().splitlines()))
    assert any(row["holders"] for row in rows) and any(row["partitions"] for row in rows)
    for row, line in zip(rows, lines, strict=True):
        assert (line["holders"], int(line["holderCount"])) == (", ".join(row["holders"]), row["holderCount"])
        assert json.loads(f"[{line['partitions']}]") == row["partitions"]


def test_a_node_gets_no_answer_when_time_runs_out(cast, monkeypatch):
    monkeypatch.setattr(explaining, "NODE_SECONDS", 0)
    path = f"snapshots/{cast.snapshot().pk}/explanation/?namespace=ml&name=stuck&node=node-0"
    assert cast.api.get(path).status_code == 409
    assert "takes too long" in cast.browser(cast.viewer).get(f"/{path}").text


@pytest.mark.parametrize("version", allocator.VERSIONS)
@pytest.mark.parametrize(("objects", "fewest"), [(list, 7), (samples.cluster, 10), (incident, 12)])
def test_examples_are_valid_and_name_what_the_snapshot_has(objects, fewest, version):
    cluster = allocator.load_cluster(objects(), version)
    examples = examples_for(cluster)
    assert len(examples) >= fewest
    for each in examples:
        report = allocator.simulate(cluster, each["yaml"].encode()).to_dict()
        assert report["verdict"] in ("schedulable", "unschedulable"), each["title"]
        cause = report["workloads"][0]["cause"] or {"code": ""}
        mistaken = cause["code"] in ("ClassNotFound", "SelectorMismatch", "AttributeMissing")
        assert mistaken == (objects is list), each["title"]


def test_the_api_checks_builds_and_tries_selectors(cast):
    path = f"snapshots/{cast.snapshot().pk}/"
    errors = cast.api.post(f"{path}check/", {"manifests": yaml.safe_dump(samples.claim(count=-1))}).json()["errors"]
    assert [(each["line"], each["path"]) for each in errors] == [(10, "spec.devices.requests[0].exactly.count")]
    built = cast.api.post(f"{path}build-claim/", {"name": "probe", "requests": [{"class": "gpu"}]}).json()
    assert cast.api.post(f"{path}check/", {"manifests": built["yaml"]}).json() == {"errors": []}
    query = urlencode({"expression": "device.attributes['gpu.example.com'].index == 0", "node": "node-1"})
    assert [each["result"] for each in cast.api.get(f"{path}selector/?{query}").json()["devices"]] == ["true", "false"]


def test_hostile_names_stay_text(cast):
    hostile = {"apiVersion": samples.API, "kind": "DeviceClass", "metadata": {"name": MARKUP}, "spec": {}}
    snapshot = cast.snapshot(samples.cluster(1, hostile, *samples.node(MARKUP, product=MARKUP), product=MARKUP))
    browser, base = cast.browser(cast.editor), f"/snapshots/{snapshot.pk}/"
    selector = urlencode({"expression": f"device.attributes['gpu.example.com'].productName != '{MARKUP}'"})
    pages = [f"{base}cel/?{selector}", f"{base}cel/?expression={MARKUP}", f"{base}cel/?node={MARKUP}x"]
    pages += [f"{base}explanation/?namespace=ml&name=stuck&node={MARKUP}{end}" for end in ("", "x")]
    pages += [f"{base}what-if/examples/", f"{base}what-if/builder/", f"/runs/{cast.run(snapshot).pk}/?node={MARKUP}"]
    responses = [browser.get(path, headers=headers) for path in pages for headers in ({}, HTMX)]
    responses.append(browser.post(f"{base}what-if/check/", {"manifests": samples.text(samples.claim() | {MARKUP: 1})}))
    for response in responses:
        assert "img src=x" in response.text and "<img src=x" not in response.text, response.request


def test_bad_parameters_are_refused_or_ignored(cast):
    snapshot = cast.snapshot()
    s, r, browser = snapshot.pk, cast.run(snapshot).pk, cast.browser(cast.editor)
    refused, waiting = cast.run(snapshot, "a: [").pk, cast.queued_run(snapshot).pk
    names = "node workload page expression deviceClass result offset limit kind name r0-class r0-count index run"
    paths = [f"/snapshots/{s}/{each}" for each in ("cel/", "explanation/", "what-if/builder/")]
    paths += [f"/api/v1/snapshots/{s}/{each}" for each in ("selector/", "explanation/")]
    paths += [each.format(pk) for pk in (r, refused, waiting) for each in ("/runs/{}/", "/api/v1/runs/{}/explanation/")]
    for value in ("-1", "9" * 30, "\0", "é["):
        for name in names.split():
            stuck = {"namespace": "ml", "name": "stuck"}
            for path in paths:
                query = (stuck if f"snapshots/{s}/explanation" in path else {}) | {name: value}
                assert browser.get(path, query).status_code < 500
            tried = browser.post(f"/snapshots/{s}/try-fix/", stuck | {"index": 99, name: value})
            assert tried.status_code == (400 if value == "\0" else 404)
        for body in (value, [value], {"requests": [{"class": value}]}, {"manifests": value, "changes": [{value: 1}]}):
            for route in ("check/", "build-claim/"):
                assert cast.api.post(f"snapshots/{s}/{route}", json.dumps(body)).status_code < 500
    mixed = {"snapshot": s, "node": "node-0", "fix": {"namespace": "ml", "name": "stuck", "index": 0}}
    assert cast.api.post("runs/", mixed).json()["errors"][0]["path"] == "node"
