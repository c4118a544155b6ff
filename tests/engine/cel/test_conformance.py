"""The recorded answers of Kubernetes 1.36.3."""

import gzip
import json

from allocator.cel import Dialect, make_device
from allocator.values import Quantity, Semver
from tests import needs
from tests.engine.cel.support import outcome

VERDICTS = {"schedulable": True, "unschedulable": False, "error": "error", "invalid": "invalid"}


def attribute(typed):
    ((kind, value),) = typed.items()
    read = Semver.parse if kind.startswith("version") else lambda item: item
    return tuple(map(read, value)) if isinstance(value, list) else read(value)


def device_of(case):
    spec = next(item["spec"] for item in case["cluster"] if item["kind"] == "ResourceSlice")
    device = spec["devices"][0]

    def keyed(section, read):
        return {(spec["driver"], *name.split("/"))[-2:]: read(value) for name, value in device[section].items()}

    capacity = keyed("capacity", lambda entry: Quantity.parse(entry["value"]))
    return make_device(spec["driver"], keyed("attributes", attribute), capacity, False)


def test_every_recorded_selector_gets_the_same_answer():
    with gzip.open(needs.shared("conformance/cel.jsonl.gz"), "rt", encoding="utf-8") as lines:
        cases = [json.loads(line) for line in lines]
    wrong = []
    for case in cases:
        text = case["workload"][0]["spec"]["devices"]["requests"][0]["exactly"]["selectors"][0]["cel"]["expression"]
        gates = case["featureGates"]
        dialect = Dialect(36, gates["DRAConsumableCapacity"], gates["DRAListTypeAttributes"])
        if outcome(text, device_of(case), dialect) != VERDICTS[case["expected"]["verdict"]]:
            wrong.append(case["name"])
    assert cases
    assert wrong == []
