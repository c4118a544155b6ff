"""Findings about Kueue's quota for devices."""

from collections.abc import Iterator

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import full_name
from allocator.health.occurrence import Occurrence
from allocator.kueue.installation import AnySettings
from allocator.kueue.profiles import EXTENDED
from allocator.kueue.queues import uses_kueue
from allocator.kueue.settings import EffectiveConfig
from allocator.values.prose import listed

_MOST_USERS = 10


def occurrences(cluster: Cluster, settings: AnySettings) -> Iterator[Occurrence]:
    if not uses_kueue(cluster.objects):
        return
    installed = cluster.kueue
    queues, setup = installed.queues, installed.config(settings)
    for problem in queues.skipped + installed.workloads.skipped:
        yield Occurrence("ObjectSkipped", "Kueue", (problem.object,), f"An object cannot be read: {problem}.")
    # A queue that cannot be read may be the one that covers a class.
    users = _users(cluster) if queues.cluster_queues and not any(queues.unreadable_queues()) else {}
    if users and not setup.known:
        message = f"Kueue's Configuration is not known, so neither is whether a quota covers {listed(users)}."
        yield Occurrence("KueueConfigurationUnknown", "", tuple(f"DeviceClass {name}" for name in users), message)
        return
    covered = {name for queue in queues.cluster_queues.values() for name in queue.covered}
    for name, using in users.items():
        if gap := _gap(cluster, name, setup, covered):
            objects = (f"DeviceClass {name}", *using[:_MOST_USERS])
            yield Occurrence(
                "ClassWithoutQuota", name, objects, f"DeviceClass {name} is used by {listed(using, 1)}, {gap}."
            )


def _users(cluster: Cluster) -> dict[str, list[str]]:
    """The templates and claims that ask for each class. Admin access takes no device from anyone."""
    found: dict[str, list[str]] = {}
    templates = [(each, each.spec.spec.devices) for each in cluster.objects.templates]
    for source, spec in (*templates, *((each, each.spec.devices) for each in cluster.objects.claims)):
        names = {
            subrequest.device_class_name
            for subrequest in spec.subrequests
            if not getattr(subrequest, "admin_access", False)
        }
        for name in sorted(names & cluster.classes.keys()):
            found.setdefault(name, []).append(f"{source.kind} {full_name(source)}")
    return found


def _gap(cluster: Cluster, name: str, setup: EffectiveConfig, covered: set[str]) -> str:
    if mapped := [each.name for each in setup.mappings_of(name)]:
        missing = [each for each in mapped if each not in covered]
        return f"and no ClusterQueue covers {listed(missing)}, to which it is mapped" if missing else ""
    extended = cluster.classes[name].spec.extended_resource_name
    if extended in covered and EXTENDED in setup.gates:
        templated = any(
            subrequest.device_class_name == name
            for t in cluster.objects.templates
            for subrequest in t.spec.spec.devices.subrequests
        )
        return f"and has quota only when asked for as {extended}: it has no mapping" if templated else ""
    return "and is in none of Kueue's deviceClassMappings"
