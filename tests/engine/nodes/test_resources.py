"""Resources and host ports."""

import pytest

from tests.engine.builders import answer, deployment, kube, node, pod
from tests.engine.nodes.support import container, feasible, hosts_of, message, resident, sidecar

SIZES = [node(f"cpu-{cores}", room={"cpu": str(cores)}) for cores in range(1, 10)]
RUNTIME = kube("RuntimeClass", "vm", "node.k8s.io/v1", handler="vm", overhead={"podFixed": {"cpu": "2"}})


def cpu(cores):
    return {"cpu": str(cores)}


def port(**fields):
    return [{"containerPort": 80, "hostPort": 80, **fields}]


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        ({"containers": [container("a", cpu(1)), container("b", cpu(2))]}, 3),
        ({"requests": cpu(2), "initContainers": [container("a", cpu(3)), container("b", cpu(4))]}, 4),
        ({"requests": cpu(2), "initContainers": [sidecar("a", cpu(1))]}, 3),
        ({"requests": cpu(2), "initContainers": [sidecar("a", cpu(1)), container("b", cpu(4))]}, 5),
        ({"requests": cpu(2), "initContainers": [container("b", cpu(4)), sidecar("a", cpu(1))]}, 4),
        ({"requests": cpu(2), "runtimeClassName": "vm"}, 4),
        ({"requests": cpu(2), "resources": {"requests": cpu(5)}, "runtimeClassName": "vm"}, 7),
        ({"requests": cpu(2), "resources": {"limits": cpu(5)}}, 2),
        ({"resources": {"limits": cpu(5)}}, 5),
        ({"requests": cpu("2000001u")}, 3),
    ],
)
def test_what_a_pod_needs(spec, cores):
    assert feasible([*SIZES, RUNTIME], pod("p", **spec))[0] == f"cpu-{cores}"


def test_every_shortfall_is_reported():
    full = [node("a", room={"pods": "1", "hugepages-2Mi": "0"}), resident("r", "a")]
    needs = {"memory": "1Ti", "ephemeral-storage": "1", "hugepages-2Mi": "2Mi", "example.com/key": "1"}
    assert message(full, pod("p", containers=[container("a", needs)])).split(", ") == [
        *(f"1 Insufficient {name}" for name in sorted(needs)),
        "1 Too many pods",
    ]


def test_a_zero_request_fits_an_overcommitted_node():
    over = [node("a"), resident("r", "a", requests=cpu(100))]
    assert feasible(over, pod("p", requests={"cpu": "0", "memory": "1"})) == ["a"]
    assert feasible(over, pod("p", requests=cpu("1m"))) == []


def test_a_finished_pod_holds_nothing_and_a_terminating_one_does():
    ended = resident("ended", "a", phase="Failed", requests=cpu(64))
    ending = resident("ending", "b", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}, requests=cpu(64))
    assert feasible([node("a"), node("b"), ended, ending], pod("p", requests=cpu(1))) == ["a"]


def test_replicas_fill_the_least_allocated_node_first():
    assert hosts_of(answer(SIZES[:4], deployment("d", 5, requests=cpu(2)))) == ["cpu-4", "cpu-3", "cpu-2", "cpu-4"]


@pytest.mark.parametrize(
    ("held", "wanted", "fits"),
    [
        ({}, {"protocol": "TCP"}, False),
        ({}, {"protocol": "UDP"}, True),
        ({}, {"hostPort": 81}, True),
        ({}, {"hostIP": "127.0.0.1"}, False),
        ({"hostIP": "127.0.0.1"}, {"hostIP": "0.0.0.0"}, False),
        ({"hostIP": "127.0.0.1"}, {"hostIP": "127.0.0.2"}, True),
        ({"hostIP": "127.0.0.1"}, {"hostIP": "::"}, True),
    ],
)
def test_host_ports(held, wanted, fits):
    objects = [node("a"), resident("r", "a", containers=[container("a", ports=port(**held))])]
    assert bool(feasible(objects, pod("p", containers=[container("a", ports=port(**wanted))]))) == fits


def test_which_ports_count():
    objects = [node("a"), resident("r", "a", containers=[container("a", ports=port())])]
    inner = [container("a", ports=[{"containerPort": 80}])]
    taken = "1 node(s) didn't have free ports for the requested pod ports"
    assert feasible(objects, pod("p", containers=inner)) == ["a"]
    assert message(objects, pod("p", containers=inner, hostNetwork=True)) == taken
    assert feasible(objects, pod("p", initContainers=[container("a", ports=port())])) == ["a"]
    assert message(objects, pod("p", initContainers=[sidecar("a", ports=port())])) == taken


@pytest.mark.parametrize(
    ("wanted", "running", "allocated", "reason", "fits"),
    [
        (1, 1, 1, "", True),
        (1, 60, 1, "", False),
        (1, 1, 60, "", False),
        (60, 1, 1, "Deferred", False),
        (60, 1, 1, "Infeasible", True),
    ],
)
def test_a_pod_that_is_resized_in_place_holds_the_most_it_may_use(wanted, running, allocated, reason, fits):
    resizing = resident("r", "a", requests=cpu(wanted))
    granted = {"name": "main", "resources": {"requests": cpu(running)}, "allocatedResources": cpu(allocated)}
    pending = [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
    resizing["status"] |= {"containerStatuses": [granted], "conditions": pending}
    assert bool(feasible([node("a"), resizing], pod("p", requests=cpu(10)))) == fits
