"""The engine beside a real kube-scheduler 1.34, on the same objects."""

import gc
import json
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import allocator
from benchmarks.cases import FLEETS, Case, fleet, hard
from benchmarks.control_plane import ControlPlane, missing_programs
from benchmarks.objects import Object

__all__ = ["Row", "missing_programs", "side_by_side"]

# 1.34 has no list attributes and no matchExpression, and its distinctAttribute does not compare values.
_BEYOND_1_34 = re.compile(r'"(ints|bools|strings|versions|matchExpression|distinctAttribute)":')
_FILTER_METRIC = re.compile(
    r'^scheduler_framework_extension_point_duration_seconds_(sum|count)\{extension_point="Filter".*\} (\S+)$', re.M
)


class Row(NamedTuple):
    """`agrees` compares the verdicts. Where the scheduler timed out it has none, and ours must be the known one."""

    name: str
    scheduler_seconds: float
    timed_out: bool
    our_seconds: float
    agrees: bool


def side_by_side(nodes: int = 1000) -> list[Row]:
    """One row for each fleet and hard case that 1.34 can express."""
    with ControlPlane.started(_gates(sharing=True)) as plane:
        version = plane.version()
        if not version.startswith("v1.34."):
            raise RuntimeError(f"the cases are converted for Kubernetes 1.34, but kube-apiserver is {version}")
        return [_compare(plane, case) for case in _cases(nodes)]


def _cases(nodes: int) -> Iterator[Case]:
    small = (replace(fleet(name, 10), name=f"fleet-{name}, 10 nodes") for name in ("simple", "aligned"))
    for case in (*small, *(fleet(name, nodes) for name in FLEETS), *hard().values()):
        if not _BEYOND_1_34.search(json.dumps([case.cluster, case.workload])):
            yield case


def _gates(sharing: bool) -> dict[str, bool]:
    return {"DRAPartitionableDevices": True, "DRAConsumableCapacity": sharing}


def _compare(plane: ControlPlane, case: Case) -> Row:
    objects = _counters_beside_devices(case.cluster)
    # The 1.34 scheduler can crash with consumable capacity on, so only the cases that need it get it.
    gates = _gates(sharing='"allowMultipleAllocations"' in json.dumps(objects))
    cluster = allocator.load_cluster(objects, "1.34", gates)
    gc.collect()
    start = time.perf_counter()
    report = allocator.simulate(cluster, case.workload, explain=False)
    ours = time.perf_counter() - start
    theirs, condition = _schedule(plane, objects, case.workload, gates)
    timed_out = "timed out" in condition.get("message", "")
    if timed_out:
        expected = "schedulable" if case.fits else "unschedulable"
    else:
        expected = {"": "schedulable", "Unschedulable": "unschedulable"}.get(condition.get("reason", ""), "error")
    return Row(case.name, theirs, timed_out, ours, report.to_dict()["verdict"] == expected)


def _schedule(
    plane: ControlPlane, objects: list[Object], workload: list[Object], gates: Mapping[str, bool]
) -> tuple[float, Object]:
    """The seconds that one attempt spent filtering all nodes, and the pod's PodScheduled condition."""
    *claims, pod = workload
    plane.load(objects)
    for claim in claims:
        plane.create(claim)
    with plane.scheduler(gates):
        plane.create(pod)
        (condition,) = plane.until(lambda: plane.read(pod)["status"].get("conditions"))
        totals = {"sum": 0.0, "count": 0.0}
        for part, value in _FILTER_METRIC.findall(plane.scheduler_metrics()):
            totals[part] += float(value)
    return totals["sum"] / totals["count"], condition


def _counters_beside_devices(objects: list[Object]) -> list[Object]:
    """The 1.34 layout of pools with counters: one slice for each counter set and the devices that draw on it."""
    pools: dict[tuple[str, str], list[Object]] = {}
    converted = []
    for each in objects:
        if each["kind"] == "ResourceSlice":
            pools.setdefault((each["spec"]["driver"], each["spec"]["pool"]["name"]), []).append(each)
        else:
            converted.append(each)
    for slices in pools.values():
        sets = [counters for each in slices for counters in each["spec"].get("sharedCounters", ())]
        devices = [device for each in slices for device in each["spec"].get("devices", ())]
        converted += [_slice_of(slices[0], counters, devices, len(sets)) for counters in sets] or slices
    return converted


def _slice_of(like: Object, counters: Object, devices: list[Object], slices: int) -> Object:
    own = [each for each in devices if each["consumesCounters"][0]["counterSet"] == counters["name"]]
    pool = like["spec"]["pool"] | {"resourceSliceCount": slices}
    spec = like["spec"] | {"pool": pool, "sharedCounters": [counters], "devices": own}
    return like | {"metadata": {"name": f"{like['metadata']['name']}-{counters['name']}"}, "spec": spec}
