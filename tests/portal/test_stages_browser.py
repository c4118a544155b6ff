"""The stages with the real server and worker: one Job's way through them, and what the demo shows of them."""

import json
import re

from playwright.sync_api import expect

from tests.portal import samples
from tests.portal import stage_samples as staged
from tests.portal.axe import assert_accessible
from tests.portal.browsing import type_manifests

WHOLE_PATH = [
    "Read", "Validate", "Policy", "Kueue", "Quota and admission", "Node filters", "Devices", "Volumes", "Preemption",
    "Gang", "Rolling update", "Karpenter", "Binding", "Kubelet",
]  # fmt: skip


def relaxed_claims(page):
    pattern = r'dra_portal_simulated_nodeclaims_total\{min_values_relaxed="true"\} (\S+)'
    return float(re.search(pattern, page.request.get("/metrics").text())[1])


def test_follow_a_job_through_policy_kueue_a_failed_allocation_and_a_relaxed_node_claim(page, portal):
    snapshot = portal.upload("prod", samples.dump(staged.cluster(node_type="medium")))["id"]
    assert portal.api("POST", "policies/?cluster=prod", staged.ZONE_DEFAULT).status == 201
    page.goto(f"/snapshots/{snapshot}/")
    page.get_by_role("link", name="prod", exact=True).click()
    page.get_by_role("link", name="Kueue and Karpenter").click()
    page.get_by_label("Kueue's Configuration").fill(staged.CONFIGURATION)
    page.get_by_label("Pods with claims").select_option("simulate")
    page.get_by_role("button", name="Save the settings").click()
    expect(page.get_by_text("The settings are saved")).to_be_visible()
    page.get_by_role("navigation").get_by_role("link", name="Instance catalogue").click()
    page.get_by_text("Upload a catalogue").click()
    page.get_by_label("Or its text").fill(json.dumps(staged.CATALOGUE))
    page.get_by_role("button", name="Save the catalogue").click()
    expect(page.get_by_role("row", name="large")).to_contain_text("6.25")

    before = relaxed_claims(page)
    page.goto(f"/snapshots/{snapshot}/what-if/")
    type_manifests(page, staged.job(4, cpu=6))
    page.get_by_role("button", name="Run what-if").click()
    stages = ["Allowed, with defaults", "Admitted", "Passed", "Stops here: TooFewDevices", "Would launch none"]
    expect(page.locator(".stages li:visible")).to_contain_text(stages)
    expect(page.locator(".stages li:visible")).to_have_count(len(stages))
    page.get_by_text("The whole path").click()
    expect(page.locator(".stages li:visible b")).to_have_text(WHOLE_PATH)
    expect(page.locator(".head .summary")).to_contain_text("holds quota in ClusterQueue shared")
    expect(page.locator("section.policy")).to_contain_text("topology.kubernetes.io/zone")
    expect(page.locator("section.provisioning")).to_contain_text("MinValuesNotMet")
    fix = page.locator("#fixes .entries > li", has_text="--min-values-policy=BestEffort")
    expect(fix.locator("th")).to_contain_text(["minValuesPolicy: Strict", "minValuesPolicy: BestEffort"])
    assert relaxed_claims(page) == before

    fix.get_by_role("button", name="Try this fix").click()
    expect(page.locator(".beside .verdict")).to_have_text(["unschedulable", "provisionable"])
    expect(page.locator("section.provisioning")).to_contain_text(
        f"minValues lowered: {staged.INSTANCE_TYPE} from 2 to 1"
    )
    expect(page.get_by_role("heading", name="On node-")).to_be_visible()
    assert relaxed_claims(page) == before + 1
    fixed = page.url
    page.get_by_role("link", name="rule, revision 1").click()
    expect(page.locator("main")).to_contain_text("nodeSelector")
    assert_accessible(page, [fixed])


def test_the_demos_pages_are_accessible(page, portal, demo):
    cluster = portal.everything("clusters/?name=demo")[0]["id"]
    pages = ("queues/", "explanation/?kind=Workload&namespace=research&name=job-ampere-only")
    paths = [f"/clusters/{cluster}/{each}/" for each in ("stages", "catalogue")]
    assert_accessible(page, paths + [f"/snapshots/{demo[0]}/{each}" for each in pages])


def test_the_demo_shows_each_refusal_of_kueue_and_counts_a_gated_pod_with_its_workload(portal, demo):
    rows = portal.everything(f"snapshots/{demo[0]}/diagnosis/")
    assert {each["name"]: each["cause"]["code"] for each in rows if each["kind"] == "Workload"} == {
        "job-all-gpus": "AllocationModeAll",
        "job-ampere-only": "CELSelectors",
        "job-same-root": "Constraints",
        "job-time-sliced": "Config",
        "job-two-or-one": "FirstAvailable",
        "job-gpu-monitor": "AdminAccess",
        "job-shared-claim": "DirectClaim",
        "job-distil": "WaitingForQuota",
        "pod-scratch": "QueueStopped",
        "job-relabel": "AdmissionCheckPending",
        "job-hotfix": "DevicesInUse",
    }
    assert [each["countedWith"] for each in rows if "countedWith" in each] == ["notebooks/pod-scratch"]
    assert portal.api("GET", f"snapshots/{demo[0]}/overview/").json["stuck"] == len(rows) - 1
    overview = portal.page(f"/snapshots/{demo[0]}/")
    assert "What stops training/fine-tune" in overview and "What stops training/job-distil" not in overview
    assert "pending that fit" not in overview and "Diagnose again" not in overview

    queues = {each["name"]: each for each in portal.everything(f"snapshots/{demo[0]}/queues/")}
    gpus = queues["training"]["quotas"][0]
    assert (gpus["nominal"], gpus["used"], gpus["borrowed"], gpus["available"]) == (56, 64, 8, 11)
    assert [each["name"] for each in queues["training"]["waiting"]] == ["job-distil"]
    assert (queues["notebooks"]["state"], queues["notebooks"]["cohort"]) == ("stopped", None)
    page = portal.page(f"/snapshots/{demo[0]}/queues/")
    assert all(each in page for each in ("has Topology zones", "Preempts vision/job-relabel", "Gets the domain"))
    page = portal.page(f"/snapshots/{demo[0]}/explanation/?kind=Workload&namespace=vision&name=job-hotfix")
    assert "Preempted Workload" in page and "1 topology domain" in page


def test_the_builder_offers_derived_attributes_where_their_gate_is_on(portal, demo):
    query = "r0-class=gpu.nvidia.com&r0-joined=resource.kubernetes.io/pcieRoot"
    page = portal.page(f"/snapshots/{demo[0]}/what-if/builder/?{query}")
    assert "derivedAttributes" in page and "matchAttribute: derived/shared" in page


def test_each_example_of_a_stage_gives_the_verdict_that_it_is_named_for(portal, demo):
    examples = {
        each["title"]: each["yaml"] for each in portal.api("GET", f"snapshots/{demo[0]}/examples/").json["examples"]
    }
    wanted = {
        "Denied by a policy": ("denied", None),
        "A default from a policy": ("schedulable", "notManaged"),
        "Refused by Kueue": ("inadmissible", "inadmissible"),
        "Waiting for quota": ("queued", "waiting"),
        "Admitted, but pending": ("unschedulable", "admitted"),
        "A new node": ("provisionable", "notManaged"),
        "A new node with devices": ("unschedulable", "notManaged"),
        "Too few types for minValues": ("unschedulable", "notManaged"),
    }
    answers = {
        title: portal.api("POST", f"runs/?snapshot={demo[0]}&wait=30", examples[title]).json["report"]["workloads"][0]
        for title in wanted
    }
    assert {
        title: (each["verdict"], each["kueue"] and each["kueue"]["verdict"]) for title, each in answers.items()
    } == wanted
    assert answers["A default from a policy"]["policy"]["patch"]
    assert {"dra": "simulate"} in [each.get("settings") for each in answers["A new node with devices"]["fixes"]]
    relaxing = [each.get("settings") for each in answers["Too few types for minValues"]["fixes"]]
    assert {"minValuesPolicy": "BestEffort"} in relaxing
