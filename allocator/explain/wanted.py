"""How many devices a workload of the snapshot waits for."""

from collections import Counter
from collections.abc import Iterator

from allocator.cluster.cluster import Cluster
from allocator.kube.resource import DeviceClaim
from allocator.nodes.resources import pod_requests
from allocator.report.workloads import WantedDevices
from allocator.scheduler.workloads import Workload
from allocator.values.quantity import NANO


def wanted_devices(workload: Workload, cluster: Cluster) -> list[WantedDevices]:
    """Over all its pods. A claim that is allocated already, or that the snapshot lacks, adds nothing."""
    counts, whole = Counter[str](), []
    for claim, copies in _unallocated_claims(workload, cluster):
        for request in claim.requests:
            if asked := request.exactly or next(iter(request.first_available), None):
                if asked.allocation_mode == "All":
                    whole.append(asked.device_class_name)
                else:
                    counts[asked.device_class_name] += asked.count * copies
    for replicas in workload.sets:
        for name, amount in pod_requests(replicas.pod.spec).items():
            if "/" in name:
                counts[name] += amount // NANO * replicas.count
    counted = [WantedDevices(name, count) for name, count in counts.items()]
    return [*counted, *(WantedDevices(name, None) for name in dict.fromkeys(whole))]


def _unallocated_claims(workload: Workload, cluster: Cluster) -> Iterator[tuple[DeviceClaim, int]]:
    """Each with its number of copies: one for each pod if it is yet to be made from a template, else one."""
    named: dict[str, None] = {}
    for replicas in workload.sets:
        pod = replicas.pod
        generated = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
        for entry in pod.spec.resource_claims:
            name = f"{pod.namespace}/{entry.resource_claim_name or generated.get(entry.name)}"
            if name in cluster.state.claims:
                named[name] = None
            elif template := cluster.templates.get(f"{pod.namespace}/{entry.resource_claim_template_name}"):
                yield template.spec.spec.devices, replicas.count
    claims = (cluster.state.claims[name] for name in named)
    yield from ((each.spec.devices, 1) for each in claims if not each.status.allocation)
