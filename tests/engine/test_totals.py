"""What one what-if can ask for in all, and how large its report gets."""

import json
import time

import pytest

import allocator
from tests.engine import builders as k

FLEET = [each for number in range(50) for each in k.gpu_node(f"n{number}")]
TEMPLATE = k.template("gpu", k.request("gpu"))


@pytest.mark.parametrize(
    ("workload", "changes", "words"),
    [
        (
            [],
            [{"op": "addNodes", "like": "n0", "count": 10_000}] * 30,
            "adds 300,000 nodes in all; the limit is 10,000",
        ),
        ([], [{"op": "drainNode", "node": "n0"}] * 1001, "the limit is 1,000"),
        ([k.deployment(name, 60_000) for name in "ab"], None, "120,000 pods in all; the limit is 100,000"),
        ([k.pod(f"p{number}") for number in range(10_001)], None, "10,001 workloads in all; the limit is 10,000"),
    ],
)
def test_more_than_a_total_is_refused(workload, changes, words):
    report = k.report(FLEET, *workload, changes=changes)
    assert report["verdict"] == "invalid" and words in report["errors"][0]["message"]


def test_the_report_of_many_workloads_is_small_and_explains_the_first_that_fail():
    report = k.report(FLEET, TEMPLATE, *(k.pod(f"p{number}", TEMPLATE) for number in range(1000)))
    workloads = report["workloads"]
    assert [each["verdict"] for each in workloads] == ["schedulable"] * 200 + ["unschedulable"] * 800
    assert workloads[200]["cause"] and not workloads[200].get("brief") and workloads[-1]["brief"]
    assert len(json.dumps(workloads[300:])) < 700 * 1000
    assert "too many workloads to explain each" in allocator.render(report, "text")


def test_workloads_and_changes_that_the_time_limit_does_not_reach_are_unknown():
    late = allocator.Control(seconds=1e-9)
    pods = [k.pod(f"p{number}", TEMPLATE) for number in range(3000)]
    report = k.report(FLEET, TEMPLATE, *pods, control=allocator.Control(seconds=0.05))
    assert len(report["workloads"]) == 3000 and report["workloads"][-1]["cause"]["code"] == "SearchIncomplete"
    changed = k.report(FLEET, changes=[{"op": "addNodes", "like": "n0", "count": 2000}] * 5, control=late)
    assert (changed["verdict"], changed["cause"]["code"]) == ("unknown", "SearchIncomplete")


def test_cancelling_covers_the_changes():
    start = time.monotonic()
    with pytest.raises(allocator.Cancelled):
        changes = [{"op": "addNodes", "like": "n0", "count": 10}] * 1000
        k.report(FLEET, changes=changes, control=allocator.Control(cancelled=lambda: True))
    assert time.monotonic() - start < 2
