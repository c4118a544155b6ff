"""Seeded random nodes and claims, small enough to search exhaustively."""

import random

from tests.engine import builders as k
from tests.engine.builders import GPU, NIC, NUMA, ROOT
from tests.engine.reference import DERIVED, EXPRESSIONS, SELECTORS, alternatives

GATES = dict.fromkeys(
    ["DRAConsumableCapacity", "DRAPartitionableDevices", "DRADeviceTaints", "DRAListTypeAttributes"], True
)
GATES_OF_37 = GATES | dict.fromkeys(
    [
        "DRADerivedAttributes",
        "DRADeviceCompatibilityGroups",
        "DRAFractionalCapacityRange",
        "DRANodeAllocatableResources",
        "DRAOptionalNodeOperations",
    ],
    True,
)
NAMESPACE = k.kube("Namespace", "ml", "v1", {"labels": {"resource.kubernetes.io/admin-access": "true"}})
_FEATURES = "lists counters shares taints errors admin all alternatives match distinct expression incomplete limit"


class Generator:
    """Each case has a few features turned up, so that they meet each other and still often fit."""

    def __init__(self, seed, without=()):
        self.rng = random.Random(seed)
        self.features = set(self.rng.sample(_FEATURES.split(), self.rng.randint(2, 6))) - set(without)
        self.features |= {"match"} if self.rng.random() < 0.4 else set()

    def maybe(self, feature, chance):
        return feature in self.features and self.rng.random() < chance

    def node(self, name, busy=0.2):
        rng = self.rng
        gpus = [self._device(f"gpu-{i}", i, counted=True) for i in range(rng.randint(3, 8))]
        nics = [self._device(f"nic-{i}", i, counted=False) for i in range(rng.randint(0, 4))]
        counters = {f"set-{s}": {"memory": rng.randint(2, 6), "slot-0": 1, "slot-1": 1} for s in range(3)}
        objects = [k.node(name), *k.pool(name, GPU, gpus, counters if "counters" in self.features else None)]
        objects += k.pool(name, NIC, nics, **({"resourceSliceCount": 2} if self.maybe("incomplete", 0.4) else {}))
        for driver, devices in ((GPU, gpus), (NIC, nics)):
            taken = [each for each in devices if rng.random() < busy]
            while taken:
                first = taken.pop()
                shared = first.get("allowMultipleAllocations") and rng.random() < 0.8
                share = {"shareID": "s", "consumedCapacity": {"size": str(rng.randint(1, 3))}} if shared else {}
                more = [taken.pop()] if taken and not shared and rng.random() < 0.3 else []
                names = [each["name"] for each in (first, *more)]
                objects += k.running(f"{name}-{first['name']}", name, driver, *names, requests={"cpu": "8"}, **share)
        return objects

    def _device(self, name, index, counted):
        rng, fields = self.rng, {}
        attributes = {"model": rng.choice("aab"), "index": index, "numa": rng.randrange(2)}
        if not self.maybe("errors", 0.25):
            attributes["ecc"] = rng.random() < 0.8
        if rng.random() < 0.95:
            roots = [f"pci-{n}" for n in rng.sample(range(4), rng.randint(1, 3))]
            attributes["root"] = roots if self.maybe("lists", 0.5) else roots[0]
        if counted and self.maybe("counters", 0.85):
            uses = {"memory": rng.randint(1, 3)} | {f"slot-{s}": 1 for s in range(2) if rng.random() < 0.25}
            fields |= k.consuming(f"set-{rng.randrange(3)}", uses)
        if "shares" in self.features:
            fields |= k.shareable(size=rng.randint(3, 6)) | {"allowMultipleAllocations": rng.random() < 0.6}
        if self.maybe("taints", 0.25):
            fields["taints"] = [{"key": "example.com/worn", "effect": "NoSchedule"}]
        return k.device(name, fields, **attributes)

    def claims(self):
        return [self._claim(f"claim-{number}") for number in range(self.rng.choice([1, 1, 2]))]

    def _claim(self, name):
        rng, requests, names = self.rng, [], []
        for number in range(rng.randint(1, 3)):
            names.append(f"r{number}")
            if self.maybe("alternatives", 0.6) or self.maybe("limit", 0.5):
                options = {f"a{n}": self._ask(alternative=True) for n in range(rng.randint(1, 3))}
                requests.append(k.first_available(names[-1], **options))
                names += [f"r{number}/{option}" for option in options]
            else:
                admin = {"adminAccess": True} if self.maybe("admin", 0.4) else {}
                requests.append({"name": names[-1], "exactly": self._ask() | admin})
        constraints = []
        for kind, feature in [("matchAttribute", "match")] * 3 + [("distinctAttribute", "distinct")] * 2:
            if self.maybe(feature, 0.5):
                constraints.append(k.match(rng.choice([ROOT, ROOT, NUMA]), *self._some(names), kind=kind))
        if self.maybe("expression", 0.7):
            constraints.append(k.match(rng.choice(list(EXPRESSIONS)), *self._some(names), kind="matchExpression"))
        rng.shuffle(constraints)
        return k.claim(name, *requests, constraints=constraints)

    def _some(self, names):
        return self.rng.sample(names, self.rng.randint(0, min(len(names), 2)))

    def _ask(self, alternative=False):
        rng, fields = self.rng, {}
        count = None if self.maybe("all", 0.3) else rng.choice([1, 1, 1, 2, 2, 3])
        if alternative and self.maybe("limit", 0.2):
            count = rng.choice([31, 32, 33])
        if self.maybe("shares", 0.8):
            fields["capacity"] = {"requests": {"size": str(rng.randint(1, 4))}}
        if self.maybe("taints", 0.3):
            fields["tolerations"] = [{"operator": "Exists"}]
        choices = list(SELECTORS)[2 : None if "errors" in self.features else -2]
        selectors = rng.sample(choices, rng.choice([0, 0, 1, 1, 2]))
        return k.ask(rng.choice([GPU, GPU, GPU, NIC]), count, *selectors, **fields)


class GeneratorOf37(Generator):
    """With the features of Kubernetes 1.37 too."""

    NEEDS = (
        ("derived", "match"),
        ("derived", "distinct"),
        ("groups", "counters"),
        ("steps", "shares"),
        ("cpu",),
        ("skips",),
    )

    def __init__(self, seed):
        super().__init__(seed)
        self.features.update(*self.rng.sample(self.NEEDS, self.rng.randint(1, 3)))

    def node(self, name, busy=0.2):
        objects = super().node(name, busy)
        if self.maybe("skips", 0.5):
            objects[0]["status"]["declaredFeatures"] = ["DRAOptionalNodeOperations", "DRANodeAllocatableResources"]
        for each in objects:
            if each["kind"] == "ResourceSlice" and self.maybe("skips", 0.4):
                each["spec"]["skipNodeOperations"] = ["*"]
        return objects

    def _device(self, name, index, counted):
        rng, device = self.rng, super()._device(name, index, counted)
        for use in device.get("consumesCounters", []):
            if self.maybe("groups", 0.8):
                use["compatibilityGroups"] = rng.sample("abc", rng.randint(1, 2))
        if device.get("allowMultipleAllocations") and self.maybe("steps", 0.7):
            step = rng.choice(["500m", "750m"])
            device["capacity"]["size"]["requestPolicy"] = {"default": step, "validRange": {"min": step, "step": step}}
        if self.maybe("cpu", 0.6):
            device["nodeAllocatableResources"] = {"cpu": {"mapping": {"deviceMultiplier": str(rng.randint(4, 40))}}}
        return device

    def _ask(self, alternative=False):
        ask = super()._ask(alternative)
        if "capacity" in ask and self.maybe("steps", 0.8):
            ask["capacity"] = {"requests": {"size": f"{self.rng.randint(1, 30)}00m"}}
        return ask

    def _claim(self, name):
        claim = super()._claim(name)
        devices, usual = claim["spec"]["devices"], self.rng.choice(list(DERIVED))
        for request in devices["requests"]:
            for own, ask in alternatives(request):
                covering = (
                    each
                    for each in devices.get("constraints", [])
                    if not each.get("requests") or {own, request["name"]} & set(each["requests"])
                )
                named = {each.get("matchAttribute") or each.get("distinctAttribute") for each in covering} - {None}
                derived = [
                    {"name": each, "expression": self.rng.choice([usual, usual, *DERIVED])}
                    for each in sorted(named)
                    if self.maybe("derived", 0.7)
                ]
                ask.update({"derivedAttributes": derived} if derived else {})
        return claim
