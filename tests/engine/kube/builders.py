"""Small valid objects to break, and short ways to load them."""

import copy
from pathlib import Path

from allocator.kube import Objects, load_manifests, resolve_profile
from allocator.kube.reading.entries import read_entries

SAMPLES = Path(__file__).parent / "samples"
ALPHA_GATES = dict.fromkeys(
    [
        "DRADeviceTaints",
        "DRAPartitionableDevices",
        "DRAConsumableCapacity",
        "DRADeviceBindingConditions",
        "DRAExtendedResource",
    ],
    True,
)
REMOVE = object()


def values(source):
    return [entry.value for entry in read_entries(source)]


_BY_NAME = {each["metadata"].get("name", "sweep"): each for each in values(SAMPLES)}


def sample(name, edits=None):
    """A copy of the sample object with this name."""
    return changed(_BY_NAME[name], edits or {})


def changed(obj, edits):
    """A copy with each dotted path set to a value, or removed."""
    obj = copy.deepcopy(obj)
    for path, value in edits.items():
        *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
        holder = obj
        for step in steps:
            holder = holder[step] if isinstance(step, int) else holder.setdefault(step, {})
        if value is REMOVE:
            del holder[last]
        else:
            holder[last] = value
    return obj


def all_samples():
    return [sample(name) for name in _BY_NAME]


def what_if(source, version="1.34", namespaces=None, **gates):
    profile, _ = resolve_profile(Objects(), version, ALPHA_GATES | gates)
    return load_manifests(source, profile, namespaces or {})


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def codes(result):
    return [caveat.code for caveat in result.caveats]
