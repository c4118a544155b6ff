"""A workload's pods as Kueue counts them, and as it leaves them once they are admitted."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, islice, repeat

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster
from allocator.kube.core import Pod
from allocator.kube.paths import dig
from allocator.kube.quotas import LimitRange
from allocator.kueue import api
from allocator.kueue.admission import Decision
from allocator.kueue.flavors import Assignment, flavored
from allocator.kueue.integrations import POD_KINDS, Job
from allocator.kueue.results import flavors_of
from allocator.kueue.topology import ASSIGNED_MARK, Placement
from allocator.quota import limit_ranges
from allocator.scheduler.workloads import PodSet, Workload


def with_limit_ranges(job: Job, workload: Workload, cluster: Cluster) -> Job:
    """The job with the requests that Kueue charges, and with what its namespace's LimitRanges do not allow."""
    ranges = [each for each in cluster.objects.limit_ranges if each.namespace == job.namespace]
    if not ranges or job.kind in POD_KINDS:
        return job
    sets, faults = [], []
    for index, (pods, pod_set) in enumerate(zip(job.sets, workload.sets, strict=True)):
        pod = _with_default_requests(pods.pod, pod_set, ranges)
        sets.append(pods._replace(pod=pod))
        faults += [
            (index, f"A container's request is above its limit once the LimitRange's defaults are in: {text}.")
            for _, text in limit_ranges.requests_above_limits(pod.spec)
        ]
        faults += [
            (index, f"LimitRange {each.name} does not allow it: {' '.join(text.split())}.")
            for each in ranges
            for text in limit_ranges.violations(pod, each)
        ]
    return job._replace(sets=sets, limit_faults=faults)


def _with_default_requests(pod: Pod, pod_set: PodSet, ranges: Sequence[LimitRange]) -> Pod:
    """Kueue prefers a LimitRange's `defaultRequest` to a container's own limit, unlike the API server."""
    defaults, containers = limit_ranges.defaults(ranges).requests, []
    for path, container in limit_ranges.containers_of(pod.spec):
        written = dig(pod_set.written, "spec", *path, "resources", "requests") or {}
        own = container.resources
        requests = own.requests | {name: amount for name, amount in defaults.items() if name not in written}
        containers.append(replace(container, resources=replace(own, requests=requests)))
    mains = len(pod.spec.containers)
    spec = replace(pod.spec, containers=tuple(containers[:mains]), init_containers=tuple(containers[mains:]))
    return replace(pod, spec=spec)


def admitted_pods(workload: Workload, decision: Decision) -> Workload:
    """The pods that have quota, as their flavors leave them. A Workload's are yet to be made, even in a snapshot."""
    taken = decision.integration
    if taken is None:
        return workload
    sets: list[PodSet] = []
    done = 0
    for (given, counts, placements), runs in groupby(decision.runs, lambda pair: _manner(pair[1])):
        copies = sum(copies for copies, _ in runs)
        for index, pod_set in enumerate(taken.sets):
            placement = placements.get(index)
            selectors = _selectors(placement, copies) if placement else repeat({})
            for each in (workload.sets[member] for member in pod_set.members):
                size = each.count // taken.copies if counts[index] == pod_set.size else counts[index]
                start, pod = size * done, replace(each.pod, spec=flavored(each.pod.spec, given[index]))
                for selector, alike in groupby(islice(selectors, size * copies)):
                    count = sum(1 for _ in alike)
                    sets.append(_part(each, _in_domain(pod, selector), start, count))
                    start += count
                if not size:
                    sets.append(_part(each, pod, 0, 0))
        done += copies
    return dataclasses.replace(workload, sets=tuple(sets), stored=workload.stored and workload.kind != "Workload")


def _manner(run: Assignment) -> tuple[list[list[api.ResourceFlavor]], Sequence[int], Mapping[int, Placement]]:
    return list(map(flavors_of, run.sets)), run.counts, run.placements


def _selectors(placement: Placement, copies: int) -> Iterator[dict[str, str]]:
    """One for each pod, in the order of the domains."""
    for values, count in placement.counts.items():
        yield from repeat(placement.selector(values), count * copies)


def _in_domain(pod: Pod, selector: dict[str, str]) -> Pod:
    if not selector:
        return pod
    metadata = replace(pod.metadata, annotations={ASSIGNED_MARK: "true"} | pod.metadata.annotations)
    return replace(pod, metadata=metadata, spec=replace(pod.spec, node_selector=pod.spec.node_selector | selector))


def _part(replicas: PodSet, pod: Pod, start: int, count: int) -> PodSet:
    name_of: Callable[[int], str] = (lambda index: replicas.name_of(start + index)) if start else replicas.name_of
    if start:
        pod = replace(pod, metadata=replace(pod.metadata, name=name_of(0)))
    return dataclasses.replace(replicas, pod=pod, count=count, name_of=name_of)
