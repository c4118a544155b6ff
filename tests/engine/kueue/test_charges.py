"""Profiles, gates, and what a pod costs."""

import pytest

from allocator.report.records import to_json
from tests.engine import builders as k
from tests.engine.builders import GPU, NIC
from tests.engine.kueue import support as q
from tests.engine.kueue.support import queue, shape

EVERYTHING = k.template(
    "gpus",
    k.first_available("either", one=k.ask()),
    k.request("picky", GPU, 1, q.H100),
    k.request("admin", GPU, 2, adminAccess=True),
    k.request("all", GPU, None),
    k.request("plain", GPU, 1, adminAccess=False),
    constraints=[k.match(k.ROOT)],
)
EVERYTHING["spec"]["spec"]["devices"]["config"] = [{"opaque": {"driver": GPU, "parameters": {"mode": "shared"}}}]
ROWS = {
    "0.14": "",
    "0.15": "Constraints Config FirstAvailable CELSelectors AdminAccess AllocationModeAll",
    "0.18": "Constraints Config FirstAvailable AdminAccess AllocationModeAll",
    "0.18.2": "FirstAvailable AdminAccess AllocationModeAll",
    "0.19": "FirstAvailable AdminAccess AllocationModeAll",
    "main": "FirstAvailable AllocationModeAll",
}
SERVED = k.device_class(GPU, extendedResourceName="example.com/gpu")


def everything(profile):
    return q.judge([queue()], [EVERYTHING, q.job(1, EVERYTHING)], kueueProfile=profile)


def covering(**quotas):
    return queue(groups=[q.group({"f1": quotas})])


@pytest.mark.parametrize("profile", ROWS)
def test_each_profile_rejects_its_features(profile):
    assert k.codes(everything(profile)["findings"]) == ROWS[profile].split()


def test_the_oldest_profile_charges_admin_access_and_nothing_for_the_rest():
    assert q.charges(everything("0.14")) == {"gpu": "4"}


def test_a_finding_has_both_places_and_the_first_version_that_accepts_it():
    findings = everything("0.15")["findings"]
    inside = ["constraints", "config", "requests[0]", "requests[1].exactly.selectors"]
    inside += ["requests[2].exactly.adminAccess", "requests[3].exactly.allocationMode"]
    claim = "spec.podSets[0].template.spec.resourceClaims[0]"
    assert [each["path"] for each in findings] == [f"{claim}.devices.{path}" for path in inside]
    assert [each["template"]["path"] for each in findings] == [f"spec.spec.devices.{path}" for path in inside]
    assert [each["acceptedSince"] for each in findings] == ["0.18.2", "0.18.2", None, "0.18", "main", None]
    assert [each["shownByKueue"] for each in findings] == [True, *[False] * 5]


def test_findings_come_in_the_order_in_which_kueue_meets_them():
    nic = k.template("nic", k.request("all", NIC, None), k.request("one", NIC))
    absent, claim = q.gpus(name="absent"), k.claim("mine", k.request("gpu"))
    result = q.judge([queue()], [nic, claim, q.job(1, nic, absent, claim)])
    assert q.outcome(result)[1:] == ("DirectClaim", "AllocationModeAll", "ClassNotMapped", "TemplateNotFound")


@pytest.mark.parametrize(
    ("profile", "gates", "expected"),
    [
        ("0.14", {"DynamicResourceAllocation": False}, ("admitted",)),
        ("0.15", {"DynamicResourceAllocation": False}, ("admitted",)),
        ("0.18", {"KueueDRAIntegration": False}, ("inadmissible", "DRADisabled")),
        ("main", {"KueueDRAIntegration": False, "KueueDRARejectWorkloadsWhenDRADisabled": False}, ("admitted",)),
        (
            "0.19",
            {"DynamicResourceAllocation": False, "KueueDRAIntegration": True},
            ("inadmissible", "ExceedsMaxQuota"),
        ),
    ],
)
def test_the_main_gate(profile, gates, expected):
    result = q.judge([queue()], shape(9, 1), kueueProfile=profile, featureGates=gates)
    assert q.outcome(result) == expected
    assert any("ignores the claims" in note for note in result["notes"]) == (expected == ("admitted",))


@pytest.mark.parametrize(
    ("profile", "gates", "name"),
    [
        ("0.19", {}, "gpu"),
        ("0.18.2", {}, "example.com/gpu"),
        ("0.15", {"DRAExtendedResources": True}, "gpu"),
        ("0.14", {"DRAExtendedResources": True}, "example.com/gpu"),
        ("0.19", {"KueueDRAIntegrationExtendedResource": False}, "example.com/gpu"),
    ],
)
def test_the_gate_for_extended_resources(profile, gates, name):
    manifests = [q.job(2, requests={"example.com/gpu": "3"})]
    assert q.charges(q.judge([queue(), SERVED], manifests, kueueProfile=profile, kueueFeatureGates=gates)) == {
        name: "6"
    }


def test_the_newest_class_serves_an_extended_resource_and_needs_no_mapping():
    def made(device_class, when):
        return device_class | {"metadata": device_class["metadata"] | {"creationTimestamp": when}}

    rival = k.device_class("other", extendedResourceName="example.com/gpu")
    objects = [queue(), made(SERVED, "2025-01-01T00:00:00Z"), made(rival, "2026-01-01T00:00:00Z")]
    inits = [{"name": "init", "image": "i", "resources": {"limits": {"example.com/gpu": "3"}}}]
    result = q.judge(objects, [q.job(1, requests={"example.com/gpu": "2"}, initContainers=inits)])
    assert q.charges(result) == {"example.com/gpu": "3"}
    assert q.line(result, "example.com/gpu")["origin"] == "example.com/gpu, served by DeviceClass other"


def test_an_extended_resource_cannot_be_metered():
    mappings = [q.METERED | {"deviceClassNames": [GPU]}]
    result = q.judge([queue(), SERVED], [q.job(1, requests={"example.com/gpu": "1"})], deviceClassMappings=mappings)
    assert q.outcome(result) == ("inadmissible", "ExtendedResourceWithSources")


def test_ordinary_resources_pods_and_a_template_named_twice():
    template = q.gpus(2)
    made = q.job(3, template, requests={"cpu": "250m", "memory": "1Gi", "example.org/fuse": "1"})
    made["spec"]["template"]["spec"]["resourceClaims"].append({"name": "again", "resourceClaimTemplateName": "gpus"})
    objects = [covering(cpu=1, memory="8Gi", pods=3, gpu=12)]
    result = q.judge(objects, [template, made], excludeResourcePrefixes=["example.org"])
    assert q.charges(result) == {"gpu": "12", "cpu": "750m", "memory": "3Gi", "pods": "3"}
    assert (result["verdict"], q.line(result, "cpu")["charge"]) == ("admitted", 750)


@pytest.mark.parametrize(("profile", "verdict"), [("0.19", "admitted"), ("0.18", "inadmissible")])
def test_undeclared_resources_can_be_ignored(profile, verdict):
    manifests = shape(1, 1, requests={"cpu": "1"})
    result = q.judge([queue()], manifests, quotaCheckStrategy="IgnoreUndeclared", kueueProfile=profile)
    assert result["verdict"] == verdict


def test_a_request_of_zero_needs_no_quota():
    assert q.judge([queue()], shape(1, 1, requests={"cpu": "0"}))["verdict"] == "admitted"


def test_the_requests_of_one_claim_do_not_share_devices():
    template = k.template(
        "gpus", k.request("a", GPU, 3, q.H100), k.request("b", GPU, 2, q.H100), k.request("c", GPU, 2)
    )
    (finding,) = q.judge([queue()], [template, q.job(1, template)])["findings"]
    assert finding["message"].startswith("Request b of template gpus needs 2 devices, and only 1 in the whole cluster")


def test_a_selector_that_fails_and_a_class_that_is_missing():
    assert q.outcome(q.judge([queue()], shape(1, 1, k.where("absent", "> 1")))) == ("inadmissible", "InvalidSelector")
    large = k.template("gpus", k.request("gpu", "gpu-large.example.com", 1, q.H100))
    (finding,) = q.judge([queue()], [large, q.job(1, large)])["findings"]
    assert (finding["code"], finding["retryable"]) == ("ClassNotFound", True)


def metered(objects, mappings, count=1):
    template = k.template("part", k.request("part", q.MIG, count))
    return q.judge(
        [covering(**{"gpu-memory": "1Ti"}), *objects], [template, q.job(1, template)], deviceClassMappings=mappings
    )


def test_counters_come_from_complete_pools_that_have_enough():
    assert q.charges(metered(q.partitions(), [q.METERED], 3)) == {"gpu-memory": "60Gi"}
    assert q.outcome(metered(q.partitions(), [q.METERED], 4))[1:] == ("TooFewDevices",)
    assert q.outcome(metered(q.partitions(resourceSliceCount=3), [q.METERED]))[1:] == ("TooFewDevices",)
    misspelt = q.METERED | {"sources": [{"counter": {"name": "memry", "driver": GPU, "deviceSelector": q.EVERY}}]}
    assert metered(q.partitions(), [misspelt])["summary"].endswith("that match has; did you mean `memory`?")


@pytest.mark.parametrize(
    ("policies", "asked", "expected"),
    [
        ([None], None, "200G"),
        ([None], "3G", "6G"),
        ([{"default": "10G", "validValues": ["10G", "40G"]}], None, "20G"),
        ([{"default": "10G", "validValues": ["10G", "40G"]}, None], "11G", "80G"),
        ([{"default": "1G", "validRange": {"min": "1G", "step": "2G"}}], "4G", "10G"),
        ([{"default": "10G", "validValues": ["10G"]}, None], "11G", "22G"),
        ([{"default": "10G", "validValues": ["10G"]}], "11G", "CapacityUnsatisfiable"),
    ],
)
def test_capacity_is_rounded_by_each_device_and_charged_at_its_largest(policies, asked, expected):
    nics = [
        k.device(
            f"nic-{i}",
            {"allowMultipleAllocations": True, "capacity": {"bandwidth": {"value": "100G", "requestPolicy": policy}}},
        )
        for i, policy in enumerate(policies)
    ]
    template = k.template(
        "nic", k.request("nic", NIC, **{"capacity": {"requests": {"bandwidth": asked}}} if asked else {})
    )
    source = {"capacity": {"name": "bandwidth", "driver": NIC, "deviceSelector": q.EVERY}}
    result = q.judge(
        [covering(net="1T"), *k.pool("node-1", NIC, nics)],
        [template, q.job(2, template)],
        deviceClassMappings=[{"name": "net", "deviceClassNames": [NIC], "sources": [source]}],
        featureGates={"KueueDRAIntegrationConsumableCapacity": True},
    )
    assert [*q.charges(result).values(), *k.codes(result["findings"])] == [expected]


def test_a_mapping_that_is_too_new_for_the_profile_stops_only_its_own_classes():
    settings = {"deviceClassMappings": [q.COUNTED, q.METERED], "kueueProfile": "0.15"}
    plain = q.stage_result([q.queue()], q.shape(1, 1), **settings)
    assert (to_json(plain.report)["verdict"], [each.code for each in plain.caveats]) == (
        "admitted",
        ["KueueMappingInvalid"],
    )
    template = k.template("part", k.request("gpu", q.METERED["deviceClassNames"][0]))
    metered = q.stage_result([q.queue()], [template, q.job(1, template)], **settings)
    assert (metered.refusal.verdict, metered.refusal.cause.code) == ("unknown", "ConfigurationInvalid")
