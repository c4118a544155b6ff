"""The devices that an instance type would publish: its `dynamicResources`, checked and expanded."""

from dataclasses import dataclass, field
from typing import Any

from allocator.devices.slices import Name, split_name
from allocator.kube import Profile
from allocator.kube.decoding import decode
from allocator.kube.paths import Path, Raw
from allocator.kube.resource import ResourceSlice, ResourceSliceSpec
from allocator.kube.validation.field_path import quote
from allocator.kube.validation.names import qualified_attribute
from allocator.kube.validation.objects import validate
from allocator.values.releases import NEWEST

DeviceId = tuple[str, str, str]
"""A driver, a pool and a device."""
Faults = list[tuple[Path, str]]
NODE_FIELDS = ("nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection")
_MOST_COPIES = 128
_LOCAL = "a template is always local to its node, so it selects none; remove the field"
# A catalogue outlives any one version of the cluster, so it may use every field.
_EVERY_GATE = Profile(NEWEST, frozenset(Profile(NEWEST, frozenset()).gates))


@dataclass(frozen=True, eq=False)
class Hardware:
    """The slices of one kind of node. `bound` numbers, for each attribute, the groups of devices that will share it."""

    slices: tuple[ResourceSliceSpec, ...] = ()
    bound: dict[Name, dict[DeviceId, int]] = field(default_factory=dict)


NO_HARDWARE = Hardware()


def read_hardware(written: Raw) -> tuple[Hardware, Faults]:
    """`written` has the right types down to its lists of devices. Paths start inside it."""
    faults: Faults = []
    specs = [
        _slice(template, ("resourceSliceTemplates", index), faults)
        for index, template in enumerate(written.get("resourceSliceTemplates", ()))
    ]
    if faults:
        return NO_HARDWARE, list(dict.fromkeys(faults))
    devices = _check_pools(specs, faults)
    bound: dict[Name, dict[DeviceId, int]] = {}
    for index, binding in enumerate(written.get("attributeBindings", ())):
        members = _members(binding, ("attributeBindings", index), devices, faults)
        groups = bound.setdefault(split_name(binding.get("attribute", ""), ""), {})
        joined = {groups[each] for each in members if each in groups}
        groups.update(dict.fromkeys([*members, *(each for each, group in groups.items() if group in joined)], index))
    return Hardware(tuple(specs), bound) if specs else NO_HARDWARE, list(dict.fromkeys(faults))


def _slice(template: Raw, at: Path, faults: Faults) -> ResourceSliceSpec:
    known = len(faults)
    faults += [((*at, name), _LOCAL) for name in NODE_FIELDS if name in template]
    lists = [name for name in ("devices", "sharedCounters") if template.get(name)]
    if len(lists) != 1:
        faults.append((at, "needs either `devices` or `sharedCounters`, and never both; use a template for each"))
        return ResourceSliceSpec()
    copies = _expanded(template[lists[0]], (*at, lists[0]), faults)
    if len(faults) > known:
        return ResourceSliceSpec()
    pool = {"name": template.get("pool", "default"), "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": template.get("driver"), "pool": pool, "nodeName": "node", lists[0]: [each for _, each in copies]}
    raw = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": "slice"}, "spec": spec}
    stored, review = validate(raw, _EVERY_GATE)
    for (_, *path), message in review.faults:
        if len(path) > 1:
            path = ["pool"] if path[0] == "pool" else [path[0], copies[int(path[1])][0], *path[2:]]
        faults.append(((*at, *path), message))
    return ResourceSliceSpec() if review.faults else decode(stored, ResourceSlice).spec


def _expanded(items: list[Any], at: Path, faults: Faults) -> list[tuple[int, Raw]]:
    """Each copy, with the position of the item that it comes from."""
    copies: list[tuple[int, Raw]] = []
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            faults.append(((*at, index), "must be a mapping"))
            continue
        faults += [((*at, index, name), _LOCAL) for name in NODE_FIELDS if name in item]
        body, times = {name: value for name, value in item.items() if name != "repeat"}, item.get("repeat")
        if times is None:
            copies.append((index, body))
        elif type(times) is not int or not 1 <= times <= _MOST_COPIES:
            faults.append(((*at, index, "repeat"), f"must be a whole number between 1 and {_MOST_COPIES}"))
        else:
            copies += [(index, _numbered(body, number)) for number in range(times)]
        if len(copies) > _MOST_COPIES:
            faults.append((at, f"makes more than {_MOST_COPIES} items; split it into several templates"))
            break
    return copies


def _numbered(value: Any, number: int, name: str = "") -> Any:
    if isinstance(value, str):
        return number if value == "{i}" and name in ("int", "ints") else value.replace("{i}", str(number))
    if isinstance(value, list):
        return [_numbered(item, number, name) for item in value]
    if isinstance(value, dict):
        return {_numbered(key, number): _numbered(item, number, key) for key, item in value.items()}
    return value


def _check_pools(specs: list[ResourceSliceSpec], faults: Faults) -> set[DeviceId]:
    """Finds what would make the scheduler pass over a whole pool, and gives all the devices."""
    counters: dict[DeviceId, set[str]] = {}
    devices: set[DeviceId] = set()
    for index, spec in enumerate(specs):
        for each in spec.shared_counters:
            if (key := (spec.driver, spec.pool.name, each.name)) in counters:
                message = f"the pool has two counter sets named {quote(each.name)}"
                faults.append((("resourceSliceTemplates", index, "sharedCounters"), message))
            counters[key] = set(each.counters)
    for index, spec in enumerate(specs):
        at = ("resourceSliceTemplates", index, "devices")
        for device in spec.devices:
            if (key := (spec.driver, spec.pool.name, device.name)) in devices:
                faults.append((at, f"the pool has two devices named {quote(device.name)}"))
            devices.add(key)
            for use in device.consumes_counters:
                for name in sorted(use.counters.keys() - counters.get((*key[:2], use.counter_set), set())):
                    faults.append((at, f"the pool has no counter {quote(name)} in a set {quote(use.counter_set)}"))
    return devices


def _members(binding: Raw, at: Path, devices: set[DeviceId], faults: Faults) -> list[DeviceId]:
    if fault := qualified_attribute(binding.get("attribute", "")):
        faults.append(((*at, "attribute"), fault))
    members = [(d.get("driver", ""), d.get("pool", "default"), d.get("device", "")) for d in binding.get("devices", ())]
    if len(set(members)) < 2:
        faults.append(((*at, "devices"), "needs two devices or more"))
    for index, member in enumerate(members):
        if member not in devices:
            faults.append(((*at, "devices", index), f"no template has the device {quote('/'.join(member))}"))
    return members
