"""The scheduler's search on one node, written plainly over raw objects, with no cuts and none of the engine's code.

It knows only the expressions in SELECTORS, EXPRESSIONS and DERIVED, which it evaluates as Python.
"""

import math
from fractions import Fraction

from tests.engine.builders import GPU, NIC, where

LIMIT = 32


def _value(device, name):
    (value,) = device["attributes"][name].values()
    return value


def _indexes(devices):
    return [_value(each, "index") for each in devices]


_INDEXES = "devices.map(d, d.attributes[d.driver].index)"
SELECTORS = {
    f'device.driver == "{GPU}"': lambda d: d["driver"] == GPU,
    f'device.driver == "{NIC}"': lambda d: d["driver"] == NIC,
    'device.attributes[device.driver].model == "a"': lambda d: _value(d, "model") == "a",
    'device.attributes[device.driver].model != "b"': lambda d: _value(d, "model") != "b",
    "device.attributes[device.driver].index % 2 == 0": lambda d: _value(d, "index") % 2 == 0,
    "device.attributes[device.driver].index >= 2": lambda d: _value(d, "index") >= 2,
    where("index", "< 3"): lambda d: {GPU: _value(d, "index") < 3}[d["driver"]],
    "device.attributes[device.driver].ecc": lambda d: _value(d, "ecc"),
}
EXPRESSIONS = {
    f"{_INDEXES}.max() - {_INDEXES}.min() == devices.size() - 1": (
        lambda ds: max(_indexes(ds)) - min(_indexes(ds)) == len(ds) - 1
    ),
    f"{_INDEXES}.sum() % 3 == 0": lambda ds: sum(_indexes(ds)) % 3 == 0,
    f'devices[0].attributes["{GPU}"].model == "b"': lambda ds: {GPU: _value(ds[0], "model") == "b"}[ds[0]["driver"]],
    "devices[devices.size() - 1].attributes[devices[devices.size() - 1].driver].ecc": lambda ds: _value(ds[-1], "ecc"),
}
DERIVED = {
    "device.attributes[device.driver].index % 2": lambda d: _value(d, "index") % 2,
    "device.attributes[device.driver].index / 2": lambda d: _value(d, "index") // 2,
    "device.attributes[device.driver].model": lambda d: _value(d, "model"),
    "device.attributes[device.driver].ecc ? 1 : 0": lambda d: int(_value(d, "ecc")),
    "[int(device.attributes[device.driver].index), 0]": lambda d: [_value(d, "index"), 0],
}


def amount(text):
    return Fraction(text[:-1]) / 1000 if text.endswith("m") else Fraction(text)


class Abort(Exception):
    """Its arguments are the kind of error, and the device that it is about, if any."""


class TooMany(Exception):
    pass


class Reference:
    def __init__(self, objects, claims, minor):
        self.claims, self.minor = [each["spec"]["devices"] for each in claims], minor
        self.classes = {o["metadata"]["name"]: o["spec"]["selectors"] for o in objects if o["kind"] == "DeviceClass"}
        slices = [o["spec"] for o in objects if o["kind"] == "ResourceSlice"]
        slices.sort(key=lambda spec: spec["driver"])
        sizes = {s["driver"]: sum(t["driver"] == s["driver"] for t in slices) for s in slices}
        self.incomplete = {s["driver"] for s in slices if s["pool"]["resourceSliceCount"] != sizes[s["driver"]]}
        self.devices = [
            {**each, "driver": spec["driver"], "skips": "skipNodeOperations" in spec}
            for spec in slices
            for each in spec.get("devices", [])
        ]
        (node,) = (o["status"] for o in objects if o["kind"] == "Node")
        self.declares = "DRAOptionalNodeOperations" in node.get("declaredFeatures", [])
        containers = [each for o in objects if o["kind"] == "Pod" for each in o["spec"]["containers"]]
        used = sum(amount(each["resources"].get("requests", {}).get("cpu", "0")) for each in containers)
        self.free_cpu = amount(node["allocatable"]["cpu"]) - used
        self.counters = {
            (each["name"], name): int(amount["value"])
            for spec in slices
            for each in spec.get("sharedCounters", [])
            for name, amount in each["counters"].items()
        }
        held = [o["status"]["allocation"]["devices"]["results"] for o in objects if "allocation" in o.get("status", {})]
        self.stored = [result for results in held for result in results]
        self.picks = []

    def solve(self):
        """The picks of the first solution as (claim, request, device), or None. Raises Abort."""
        self.members = {}
        for number, claim in enumerate(self.claims):
            fewest = 0
            for request in claim["requests"]:
                fewest += min([self._size(number, name, ask) for name, ask in alternatives(request)])
            if fewest > LIMIT:
                raise Abort("limit")
        if not self._request(0, 0):
            return None
        mappings = [pick["device"].get("nodeAllocatableResources", {}).get("cpu") for pick in self.picks]
        cpu = sum(amount(each["mapping"]["deviceMultiplier"]) for each in mappings if each)
        if cpu and cpu > self.free_cpu:
            return None
        return [(pick["claim"], pick["request"], pick["device"]["name"]) for pick in self.picks]

    def _size(self, claim, name, ask):
        if "count" in ask:
            return ask["count"]
        members = self.members[claim, name] = []
        for driver in sorted({each["driver"] for each in self.devices} | self.incomplete):
            if driver in self.incomplete:
                raise Abort("pool")
            members += [
                d
                for d in self.devices
                if d["driver"] == driver and self._selects(ask, d) and self._room(ask, d, if_unused=self.minor > 36)
            ]
        return len(members)

    def _request(self, claim, index):
        if claim == len(self.claims):
            return True
        requests = self.claims[claim]["requests"]
        if not self._expressions_hold(claim, index):
            return False
        if index == len(requests):
            try:
                return self._request(claim + 1, 0)
            except TooMany:
                return False
        too_many = []
        for name, ask in alternatives(requests[index]):
            members = self.members.get((claim, name))
            count = ask.get("count") or len(members)
            try:
                if count and sum(pick["claim"] == claim for pick in self.picks) + count > LIMIT:
                    raise TooMany
                if count and self._device(claim, index, name, ask, members, count, 0):
                    return True
                too_many.append(False)
            except TooMany:
                too_many.append(True)
        if all(too_many):
            raise TooMany
        return False

    def _device(self, claim, index, name, ask, members, count, start):
        if not count:
            return self._request(claim, index + 1)
        for position in [start] if members else range(start, len(self.devices)):
            device = (members or self.devices)[position]
            if not members and self.minor > 34 and device["driver"] in self.incomplete:
                continue
            if self._in_use(claim, ask, device):
                continue
            if not members and not (self._selects(ask, device) and self._room(ask, device)):
                continue
            if (device["skips"] and not self.declares) or not self._compatible(device):
                continue
            if not self._counters_allow(device) or self._tainted(ask, device):
                continue
            pick = {"claim": claim, "request": name, "device": device, "ask": ask}
            if not self._constraints_hold(claim, [*self.picks, pick]):
                if members:
                    raise Abort("constraint", device["name"])
                continue
            if not self._room(ask, device):
                continue
            self.picks.append(pick)
            again = self.minor < 36 and not members and device.get("allowMultipleAllocations")
            try:
                if self._device(claim, index, name, ask, members, count - 1, position + (not again)):
                    return True
            except TooMany:
                self.picks.pop()
                raise
            self.picks.pop()
        return False

    def _stored(self, device):
        return [r for r in self.stored if (r["driver"], r["device"]) == (device["driver"], device["name"])]

    def _in_use(self, claim, ask, device):
        picked = [] if device.get("allowMultipleAllocations") else [p for p in self.picks if p["device"] is device]
        if ask.get("adminAccess"):
            return any(pick["claim"] == claim for pick in picked)
        return bool(picked) or any("shareID" not in result for result in self._stored(device))

    def _selects(self, ask, device):
        try:
            selectors = self.classes[ask["deviceClassName"]] + ask.get("selectors", [])
            return all(SELECTORS[each["cel"]["expression"]](device) for each in selectors)
        except KeyError:
            raise Abort("selector", device["name"]) from None

    def _room(self, ask, device, if_unused=False):
        if not ask.get("capacity", {}).get("requests", {}).keys() <= device.get("capacity", {}).keys():
            return False
        for name, capacity in device.get("capacity", {}).items():
            shares = [p["ask"] for p in self.picks if p["device"] is device and device.get("allowMultipleAllocations")]
            used = sum(amount(r.get("consumedCapacity", {}).get(name, "0")) for r in self._stored(device))
            used = 0 if if_unused else used
            used += sum(consumed(each, name, capacity) for each in [*shares, ask])
            if used > amount(capacity["value"]):
                return False
        return True

    def _compatible(self, device):
        shares = [r for r in self._stored(device) if "shareID" in r] + [p for p in self.picks if p["device"] is device]
        if shares and device.get("allowMultipleAllocations"):
            return True
        for use in device.get("consumesCounters", []):

            def groups(devices, name=use["counterSet"]):
                uses = (each for d in devices for each in d.get("consumesCounters", []))
                return [set(each.get("compatibilityGroups", [])) for each in uses if each["counterSet"] == name]

            stored = groups(each for each in self.devices if self._stored(each))
            picked = (p["device"] for p in self.picks)
            fresh = [
                d
                for d in picked
                if not (d.get("allowMultipleAllocations") and any("shareID" in r for r in self._stored(d)))
            ]
            members = [each for each in stored if bool(each) == bool(stored[0])] + groups([*fresh, device])
            if any(members) and not set.intersection(*members):
                return False
        return True

    def _counters_allow(self, device):
        payers, opened = [], []
        for each in self.devices:
            payers += [each] * bool(self._stored(each))
            opened += [each] * any("shareID" in result for result in self._stored(each))
        if "consumesCounters" not in device:
            return True
        for each in [*(pick["device"] for pick in self.picks), device]:
            paid = each.get("allowMultipleAllocations") and each in opened
            payers += [each] * (not paid)
            opened.append(each)
        left = dict(self.counters)
        for use in (use for each in payers for use in each.get("consumesCounters", [])):
            for name, amount in use["counters"].items():
                left[use["counterSet"], name] -= int(amount["value"])
        return paid or min(left.values()) >= 0

    def _tainted(self, ask, device):
        return "taints" in device and "tolerations" not in ask

    def _covered(self, constraint, claim, picks):
        names = constraint.get("requests")
        return [
            pick
            for pick in picks
            if pick["claim"] == claim and (not names or {pick["request"], pick["request"].split("/")[0]} & set(names))
        ]

    def _constraints_hold(self, claim, picks):
        for constraint in self.claims[claim].get("constraints", []):
            name = constraint.get("matchAttribute") or constraint.get("distinctAttribute")
            found = [attribute(pick, name) for pick in self._covered(constraint, claim, picks)] if name else []
            if None in found:
                return False
            values = [set(each) if isinstance(each, list) else {each} for each in found]
            if values and "matchAttribute" in constraint and not set.intersection(*values):
                return False
            if "distinctAttribute" in constraint and sum(map(len, values)) != len(set().union(*values)):
                return False
        return True

    def _expressions_hold(self, claim, filled):
        """Those whose last request has just been filled."""
        names = [request["name"] for request in self.claims[claim]["requests"]]
        for constraint in self.claims[claim].get("constraints", []):
            last = max(names.index(name.split("/")[0]) for name in constraint.get("requests", names))
            devices = [pick["device"] for pick in self._covered(constraint, claim, self.picks)]
            if "matchExpression" in constraint and last == filled - 1 and devices:
                try:
                    if not EXPRESSIONS[constraint["matchExpression"]](devices):
                        return False
                except KeyError:
                    raise Abort("expression") from None
        return True


def attribute(pick, name):
    device = pick["device"]
    for each in pick["ask"].get("derivedAttributes", []):
        if each["name"] == name:
            try:
                return DERIVED[each["expression"]](device)
            except KeyError:
                raise Abort("derived", device["name"]) from None
    return _value(device, name) if name in device["attributes"] else None


def consumed(ask, name, capacity):
    """A range here starts at its step, which is its default too."""
    asked, policy = ask.get("capacity", {}).get("requests", {}).get(name), capacity.get("requestPolicy")
    if policy:
        step = amount(policy["default"])
        return math.ceil(amount(asked) / step) * step if asked else step
    return amount(asked or capacity["value"])


def alternatives(request):
    if "exactly" in request:
        return [(request["name"], request["exactly"])]
    return [(f"{request['name']}/{each['name']}", each) for each in request["firstAvailable"]]
