"""What tells running pods apart when they are scheduled again, so that like ones are tried once."""

from collections.abc import Hashable

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, claims_named_by
from allocator.kube.core import Pod
from allocator.nodes.affinity import attracting_terms, repelling_terms
from allocator.nodes.resources import host_ports, pod_requests
from allocator.nodes.spread import hard_constraints


def depends_on_other_pods(pod: Pod, state: ClusterState) -> bool:
    """Whether pods on one node can decide if it fits another."""
    if attracting_terms(pod) or repelling_terms(pod) or hard_constraints(pod):
        return True
    return any(repelling_terms(each.pod) for each in state.bound_pods.maybe_selecting(pod))


def shape_of(pod: Pod, cluster: Cluster) -> Hashable:
    """Equal for pods that pass the filters on the same nodes, once they have left their own."""
    spec, state = pod.spec, cluster.state
    sources = [each for each in spec.volumes if each.scheduled_source]
    has_volumes = any(cluster.lists_volumes or not each.persistent_volume_claim for each in sources)
    shares_claims = any(entry.resource_claim_name for entry in spec.resource_claims)
    if has_volumes or shares_claims or pod.unmodelled or depends_on_other_pods(pod, state):
        return pod.key
    claims = [repr(claim.spec) if (claim := state.claims.get(name)) else name for name in claims_named_by(pod)]
    templates = [(pod.namespace, each.resource_claim_template_name) for each in spec.resource_claims[len(claims) :]]
    nodes = repr((spec.node_selector, spec.affinity.node_affinity, spec.tolerations))
    needs = tuple(pod_requests(spec).items()), host_ports(spec), bool(sources)
    return nodes, needs, spec.scheduler_name, spec.priority, *claims, *templates
