"""A pod's claims and extended resources."""

import pytest

from tests.engine import builders as k
from tests.engine.builders import GPU, answer, devices_of, gpu_node, pod
from tests.engine.nodes.support import (
    HOSTNAME,
    ON_1_34,
    container,
    feasible,
    hosts_of,
    message,
    named,
    node_affinity,
    sidecar,
)

RESOURCE, IMPLICIT = "example.com/gpu", f"deviceclass.resource.kubernetes.io/{GPU}"
SERVING = k.device_class("serving", f'device.driver == "{GPU}"', extendedResourceName=RESOURCE)
NODES = [*gpu_node("a"), *gpu_node("b")]
TWO = k.request("gpus", GPU, 2)


def requests_of(workload):
    return [each["request"] for each in workload["placements"][0]["claims"][0]["allocation"]["devices"]["results"]]


@pytest.mark.parametrize(("source", "code"), [(k.claim("c"), "ClaimNotFound"), (k.template("t"), "TemplateNotFound")])
def test_the_scheduler_says_nothing_of_a_pod_without_its_claim(source, code):
    stuck = answer(NODES, pod("p", source))
    assert (stuck["cause"]["code"], stuck["schedulerMessage"]) == (code, None)


def test_the_class_of_an_alternative_that_is_not_needed_must_exist():
    wanted = k.claim("c", k.first_available("r", fine=k.ask(), odd=k.ask("gone")))
    assert message(NODES, wanted, pod("p", wanted)) == "request r/odd: device class gone does not exist"


def test_an_allocated_claim_ties_a_pod_to_its_node():
    held, user = k.running("user", "b", GPU, "gpu-0")
    assert feasible([*NODES, held, user], pod("p", held)) == ["b"]
    elsewhere = pod("p", held, nodeSelector={HOSTNAME: "a"})
    assert "1 resourceclaim not available on the node" in message([*NODES, held, user], elsewhere)


def test_a_claim_whose_binding_failed_is_available_nowhere():
    held = k.allocated("c", "a", GPU, "gpu-0", bindingConditions=["Attached"], bindingFailureConditions=["Broken"])
    failed = {"driver": GPU, "pool": "a", "device": "gpu-0", "conditions": [{"type": "Broken", "status": "True"}]}
    held["status"]["devices"] = [failed]
    assert message([*NODES, held], pod("p", held)) == "2 resourceclaim not available on the node"


@pytest.mark.parametrize(("source", "hosts"), [(k.claim("c", TWO), "aaaaa"), (k.template("t", TWO), "abab")])
def test_replicas_share_a_claim_but_not_a_template(source, hosts):
    assert hosts_of(answer(NODES, source, k.deployment("d", 5, source))) == list(hosts)


def test_a_device_plugin_serves_the_nodes_that_list_the_resource():
    objects = [SERVING, *gpu_node("a", room={RESOURCE: "1"}), *gpu_node("b", 2)]
    assert devices_of(answer(objects, pod("p", requests={RESOURCE: "1"}))) == []
    assert devices_of(answer(objects, pod("p", requests={RESOURCE: "2"}))) == ["gpu-0", "gpu-1"]
    assert message(objects, pod("p", requests={RESOURCE: "3"})) == (
        f"1 Insufficient {RESOURCE}, 1 cannot allocate all claims"
    )


def test_a_listed_zero_means_the_device_plugin_only_in_1_34():
    objects, workload = [SERVING, *gpu_node("a", room={RESOURCE: "0"})], pod("p", requests={RESOURCE: "1"})
    assert feasible(objects, workload, **ON_1_34) == []
    assert feasible(objects, workload) == ["a"]


def test_1_34_knows_no_implicit_names():
    workload = pod("p", requests={IMPLICIT: "1"})
    assert message(NODES, workload, **ON_1_34) == f"2 Insufficient {IMPLICIT}"
    assert devices_of(answer(NODES, workload)) == ["gpu-0"]


def test_extended_resources_come_after_the_claims():
    wanted = k.claim("c", k.request("gpus", GPU, 2, k.where("index", "< 3")))
    placed = answer([SERVING, *NODES], wanted, pod("p", wanted, requests={RESOURCE: "2"}))
    assert [each["name"] for each in placed["placements"][0]["claims"]] == ["c", "p-extended-resources"]
    assert devices_of(placed) == ["gpu-0", "gpu-1", "gpu-2", "gpu-3"]


def test_an_init_container_has_devices_of_its_own_only_in_1_34():
    one = {RESOURCE: "1"}
    workload = pod("p", initContainers=[container("a", one), sidecar("b", one)], requests=one | {"cpu": "1"})
    lasting = ["container-1-request-0", "container-2-request-1"]
    assert requests_of(answer([SERVING, *NODES], workload, **ON_1_34)) == ["container-0-request-0", *lasting]
    assert requests_of(answer([SERVING, *NODES], workload)) == lasting


@pytest.mark.parametrize(("options", "third"), [(ON_1_34, 2), ({}, 10)])
def test_implicit_requests_are_sorted_as_text_only_after_1_34(options, third):
    workload = pod("p", containers=[container(f"c{i}", {RESOURCE: "1"}) for i in range(11)])
    assert requests_of(answer([SERVING, *gpu_node("a", 11)], workload, **options))[2] == f"container-{third}-request-0"


def test_the_scheduler_has_no_name_for_the_implicit_claim_yet():
    assert "claim ml/<extended-resources>: number" in message([SERVING, *NODES], pod("p", requests={RESOURCE: "33"}))


def test_what_the_scheduler_notices_before_a_missing_class():
    wanted = k.claim("c", k.request("r", "gone"))
    torn = pod("p", wanted, affinity=node_affinity(named("a", "b")))
    assert message(NODES, wanted, torn) == "pod affinity terms conflict"
    assert answer([], wanted, pod("p", wanted))["schedulerMessage"] == "no nodes available to schedule pods"
