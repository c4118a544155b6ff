"""A real dump, through a real server and worker."""

import html
import json
import re

import pytest

from tests.needs import shared

API_TOKEN = "not-a-real-secret-7f3a"


@pytest.mark.parametrize("name", ["dump.yaml", "dump.json", "dump-v1beta1.yaml"])
def test_every_stuck_pod_gets_its_cause_in_the_api_and_on_the_pages(portal, name):
    expected = json.loads(shared("clusters/incident/expected.json").read_text())
    dump = shared(f"clusters/incident/{name}").read_bytes()
    assert API_TOKEN.encode() in dump
    snapshot = portal.upload("incident", dump)
    assert portal.files_holding(API_TOKEN) == []

    workloads = portal.everything(f"snapshots/{snapshot['id']}/diagnosis/?page_size=7")
    pods = {each["name"]: each for each in workloads if each["kind"] == "Pod"}
    assert pods.keys() == expected.keys()
    rows = portal.page(f"/snapshots/{snapshot['id']}/stuck/").split("<tr>")
    for pod, wanted in expected.items():
        cause = pods[pod]["cause"]["code"]
        assert (cause in wanted["cause"], pods[pod]["waitingHelps"]) == (True, wanted["waitingHelps"]), pod
        (row,) = [row for row in rows if f">{pod}</a>" in row]
        assert cause in row and (">Yes<" if wanted["waitingHelps"] else ">No<") in row
        page = html.unescape(portal.page(html.unescape(re.search(r'href="(.+?)"', row)[1])))
        assert cause in page and all(word in page for word in wanted["mentions"]), pod
        assert API_TOKEN not in page + json.dumps(pods[pod])


def test_a_failed_import_leaves_no_trace_of_the_dump(portal):
    dump = shared("clusters/incident/dump.yaml").read_bytes() + b"\n  broken: [\n"
    snapshot = portal.upload("incident", dump)
    assert snapshot["state"] == "failed" and snapshot["errors"][0]["line"]
    assert portal.files_holding(API_TOKEN) == []
