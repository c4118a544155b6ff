"""Whole explanations, kept in explanations.txt so that their wording is reviewed like code.

After changing the wording on purpose, run with UPDATE_EXPECTED=1 and read the difference.
"""

import pytest

import allocator
from tests.engine import builders as k
from tests.engine.expected import Expected
from tests.engine.scenarios import SCENARIOS

EXPECTED = Expected("explanations.txt")
CONTRACT = """SchedulingGated ClassNotFound ClaimNotFound TemplateNotFound SelectorError ResultLimit NoDevices
PoolIncomplete PoolInvalid SelectorMismatch TooFewDevices DeviceTainted DevicesInUse CapacityExhausted
CountersExhausted AttributeMissing RequestsCompete ConstraintUnsatisfied NodeUnschedulable NodeTainted NodeAffinity
HostPort InsufficientResources TopologySpread PodAffinity ClaimUnavailableOnNode"""


def explained(name):
    cluster, workload, options = SCENARIOS[name]
    return k.answer(cluster, *workload, **options)


def test_every_cause_code_has_a_scenario():
    assert set(CONTRACT.split()) <= SCENARIOS.keys() | {name.partition(",")[0] for name in SCENARIOS}


@pytest.mark.parametrize("name", SCENARIOS)
def test_whole_explanation(name):
    answer = explained(name)
    assert (answer["cause"] or {"code": "fits"})["code"] == name.partition(",")[0]
    assert len(allocator.render_workload(answer, details=False).splitlines()) <= 5
    EXPECTED.check(name, allocator.render_workload(answer))
