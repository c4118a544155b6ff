"""The use of the ResourceQuotas as objects are created and deleted, and the API server's refusals."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from allocator.kube import Objects, Profile
from allocator.kube.core import Pod
from allocator.kube.kinds import CONTROLLER_KINDS
from allocator.kube.meta import ZERO
from allocator.kube.objects import ObjectKey, namespaced_key
from allocator.kube.paths import render
from allocator.kube.quotas import LimitRange, ResourceQuota, ResourceQuotaStatus
from allocator.quota import charges, limit_ranges
from allocator.quota.charges import Charge, covers
from allocator.report.facts import QuotaDenial, QuotaShortage
from allocator.values import Quantity

_REQUIRED_OF_CONTAINERS = ("cpu", "limits.cpu", "limits.memory", "memory", "requests.cpu", "requests.memory")


class Shortfall(NamedTuple):
    """A quota key that is too low for some charges. They need `total`, and `used` is taken already."""

    quota: ResourceQuota
    key: str
    total: Quantity
    used: Quantity

    @property
    def needed(self) -> Quantity:
        return _sum(self.quota.hard[self.key], self.used.nanos + self.total.nanos - self.quota.hard[self.key].nanos)


class Ledger:
    """A cluster's quotas with their use, which starts from their status."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._used: dict[ObjectKey, dict[str, Quantity]] = {}
        self._quotas: dict[str, list[ResourceQuota]] = {}
        for quota in objects.quotas:
            self._quotas.setdefault(quota.namespace, []).append(quota)

    @property
    def quotas(self) -> tuple[ResourceQuota, ...]:
        """With their status as it is now."""
        return tuple(
            replace(each, status=replace(each.status, used=self._used_of(each))) for each in self._objects.quotas
        )

    def limit_ranges(self, namespace: str) -> list[LimitRange]:
        return [each for each in self._objects.limit_ranges if each.namespace == namespace]

    def covering(self, charge: Charge) -> list[ResourceQuota]:
        quotas = self._quotas.get(charge.namespace, ())
        return [
            each
            for each in quotas
            if covers(each, charge) and (self._shares(each, charge) or _unspecified(each, charge))
        ]

    def add(self, charge: Charge, times: int = 1) -> None:
        """With `times` below zero, the objects are deleted."""
        for quota in self.covering(charge):
            used = self._used[quota.key] = dict(self._used_of(quota))
            for key, share in self._shares(quota, charge).items():
                before = used.get(key, ZERO)
                used[key] = _sum(before if before.nanos else Quantity(0, share.style), share.nanos * times)

    def room(self, together: Sequence[Charge], wanted: int) -> int:
        """How many times over, up to `wanted`, all of these objects can be created."""
        if any(self._fault(each) for each in together):
            return 0
        for short in self.shortfalls([(each, 1) for each in together], times=wanted):
            left = short.quota.hard[short.key].nanos - short.used.nanos
            wanted = min(wanted, max(left, 0) // short.total.nanos)
        return wanted

    def shortfalls(self, counted: Iterable[tuple[Charge, int]], times: int = 1) -> Iterator[Shortfall]:
        """The keys that would be exceeded by so many of each object, `times` over."""
        totals: dict[tuple[ObjectKey, str], Shortfall] = {}
        for charge, count in counted:
            for quota in self.covering(charge):
                for key, share in self._shares(quota, charge).items():
                    earlier = totals.get((quota.key, key))
                    total = _sum(earlier.total if earlier else Quantity(0, share.style), share.nanos * count)
                    totals[quota.key, key] = Shortfall(quota, key, total, self._used_of(quota).get(key, ZERO))
        return (
            each
            for each in totals.values()
            if each.total.nanos and each.used.nanos + each.total.nanos * times > each.quota.hard[each.key].nanos
        )

    def create(self, charge: Charge) -> QuotaDenial | None:
        """Charges one object, or gives the API server's refusal of it."""
        denial = self._fault(charge) or self._excess(charge)
        if denial is None:
            self.add(charge)
        return denial

    def _fault(self, charge: Charge) -> QuotaDenial | None:
        """A refusal that does not depend on what is in use."""
        subject, ranges = charge.subject, self.limit_ranges(charge.namespace)
        if isinstance(subject, Pod) and ranges:
            for path, fault in limit_ranges.requests_above_limits(subject.spec):
                message = f'Pod "{charge.name}" is invalid: {render(("spec", *path))}: {fault}'
                return QuotaDenial(kind="LimitRange", name=ranges[0].name, message=message)
        for each in ranges if subject else ():
            if subject and (faults := limit_ranges.violations(subject, each)):
                reason = faults[0] if len(faults) == 1 else f"[{', '.join(faults)}]"
                return QuotaDenial(kind="LimitRange", name=each.name, message=charge.forbidden(reason))
        for quota in self.covering(charge):
            if unspecified := _unspecified(quota, charge):
                message = charge.forbidden(f"failed quota: {quota.name}: must specify {'; '.join(unspecified)}")
                return QuotaDenial(kind="ResourceQuota", name=quota.name, message=message)
        return None

    def _excess(self, charge: Charge) -> QuotaDenial | None:
        found = list(self.shortfalls([(charge, 1)]))
        if not found:
            return None
        quota = found[0].quota
        shortages = tuple(
            QuotaShortage(each.key, str(each.total), str(each.used), str(quota.hard[each.key]))
            for each in sorted(found, key=lambda each: each.key)
            if each.quota is quota
        )
        requested, used, limited = (
            ",".join(f"{each.key}={getattr(each, figure)}" for each in shortages)
            for figure in ("requested", "used", "hard")
        )
        reason = f"exceeded quota: {quota.name}, requested: {requested}, used: {used}, limited: {limited}"
        return QuotaDenial(kind="ResourceQuota", name=quota.name, message=charge.forbidden(reason), shortages=shortages)

    def _used_of(self, quota: ResourceQuota) -> dict[str, Quantity]:
        return self._used.get(quota.key, quota.status.used)

    @staticmethod
    def _shares(quota: ResourceQuota, charge: Charge) -> dict[str, Quantity]:
        return {key: share for key, share in charge.usage.items() if key in quota.hard and share.nanos > 0}


def _sum(start: Quantity, nanos: int) -> Quantity:
    return Quantity(max(start.nanos + nanos, 0), start.style)


def _unspecified(quota: ResourceQuota, charge: Charge) -> list[str]:
    """A quota on cpu or memory needs that value in every container, unless the pod has resources of its own."""
    pod, found = charge.subject, []
    if not isinstance(pod, Pod) or pod.spec.resources.requests or pod.spec.resources.limits:
        return []
    for key in filter(quota.hard.__contains__, _REQUIRED_OF_CONTAINERS):
        side, _, name = key.rpartition(".")
        containers = (*pod.spec.containers, *pod.spec.init_containers)
        if lacking := sorted(c.name for c in containers if name not in getattr(c.resources, side or "requests")):
            found.append(f"{key} for: {','.join(lacking)}")
    return found


def with_usage(objects: Objects, profile: Profile) -> tuple[ResourceQuota, ...]:
    """The quotas, with the use of any key that their status lacks counted from the objects, as the controller would."""
    unknown = [each for each in objects.quotas if not each.hard.keys() <= each.status.used.keys()]
    if not unknown:
        return objects.quotas
    totals: dict[ObjectKey, Counter[str]] = {each.key: Counter() for each in unknown}
    for charge in _existing(objects, profile, {each.namespace for each in unknown}):
        for quota in unknown:
            if covers(quota, charge):
                totals[quota.key].update({key: share.nanos for key, share in charge.usage.items()})

    def counted(quota: ResourceQuota) -> ResourceQuota:
        used = {key: Quantity(totals[quota.key][key], hard.style) for key, hard in quota.hard.items()}
        return replace(quota, status=ResourceQuotaStatus(hard=quota.hard, used=used | quota.status.used))

    return tuple(counted(each) if each.key in totals else each for each in objects.quotas)


def _existing(objects: Objects, profile: Profile, namespaces: set[str]) -> Iterator[Charge]:
    classes = {each.name: each for each in objects.classes}
    yield from (charges.of_pod(each) for each in objects.pods if each.namespace in namespaces)
    yield from (charges.of_volume_claim(each) for each in objects.volume_claims if each.namespace in namespaces)
    for claim in objects.claims:
        if claim.namespace in namespaces:
            yield charges.of_claim(claim.namespace, claim.name, claim.spec.devices, classes, profile)
    for kind in CONTROLLER_KINDS:
        yield from (charges.of_controller(*namespaced_key(raw)) for raw in objects.of_kind(kind))
