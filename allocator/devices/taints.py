"""Device taints: those that drivers publish and those that DeviceTaintRules add."""

from collections.abc import Iterable, Mapping, Sequence

from allocator.devices.selectors import Selectors, chain
from allocator.devices.slices import IndexedSlice
from allocator.kube import Profile
from allocator.kube.placement import Taint, Toleration, tolerated
from allocator.kube.resource import DeviceClass, DeviceTaintRule
from allocator.values.releases import Behaviour


def ruled_devices(
    rule: DeviceTaintRule,
    indexed: IndexedSlice,
    classes: Mapping[str, DeviceClass],
    selectors: Selectors,
    profile: Profile,
) -> int:
    """The devices of a slice that a rule taints. A rule with no selector taints none."""
    wanted = rule.spec.device_selector
    if wanted is None or wanted.driver not in ("", indexed.driver) or wanted.pool not in ("", indexed.pool[1]):
        return 0
    expressions = wanted.selectors if not profile.has(Behaviour.TAINT_RULES_BY_NAME) else ()
    if wanted.device_class_name and not profile.has(Behaviour.TAINT_RULES_BY_NAME):
        if wanted.device_class_name not in classes:
            return 0
        expressions = classes[wanted.device_class_name].spec.selectors + expressions
    mask = chain(tuple(map(selectors.of, expressions)), indexed).true
    if wanted.device:
        mask &= sum(1 << place for place, device in enumerate(indexed.devices) if device.name == wanted.device)
    return mask


def effective_taints(
    indexed: IndexedSlice,
    rules: Sequence[DeviceTaintRule],
    classes: Mapping[str, DeviceClass],
    selectors: Selectors,
    profile: Profile,
) -> tuple[tuple[Taint, ...], ...]:
    """For each device, the taints that keep it from a request which does not tolerate them."""
    if not profile.on("DRADeviceTaints"):
        return ((),) * len(indexed.devices)
    taints = [device.taints for device in indexed.devices]
    if profile.on("DRADeviceTaintRules"):
        for rule in rules:
            if mask := ruled_devices(rule, indexed, classes, selectors, profile):
                taints = [(*own, rule.spec.taint) if mask >> place & 1 else own for place, own in enumerate(taints)]
    if profile.has(Behaviour.TAINT_EFFECT_NONE):
        taints = [own and tuple(t for t in own if t.effect in ("NoSchedule", "NoExecute")) for own in taints]
    return tuple(taints)


def untolerated(taints: Iterable[Taint], tolerations: Sequence[Toleration]) -> list[Taint]:
    return [taint for taint in taints if not tolerated(taint, tolerations)]
