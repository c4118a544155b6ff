"""The provisioning stage: the nodes that Karpenter would launch for the pods that placing left over."""

from __future__ import annotations

import copy
import dataclasses
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from allocator.devices.holdings import Holdings
from allocator.devices.solver import Solver
from allocator.kube import Caveat, Objects
from allocator.kube.core import Node, NodeStatus, NodeSystemInfo, Pod, PodResourceClaim, PodSpec
from allocator.kube.meta import ObjectMeta
from allocator.kube.resource import DeviceClaim, ResourceClaim, ResourceClaimSpec, ResourceSlice
from allocator.nodes.node_pools import read_pools
from allocator.pipeline.attempt import Attempt
from allocator.pipeline.claims import RESERVATION_LIMIT, Blocked, PodClaim, resolve_claims
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.extended import ExtendedResources
from allocator.pipeline.placing import Placing, place
from allocator.pipeline.state import State, full_name
from allocator.pipeline.subjects import Replicas
from allocator.pipeline.work import Work
from allocator.provisioning import Settings
from allocator.provisioning.pods import Pending, Wanted, WorkloadKey
from allocator.provisioning.result import Launch
from allocator.provisioning.stage import provision
from allocator.provisioning.summaries import setting_proposals
from allocator.provisioning.yard import Failure
from allocator.values.prose import agree, listed, plural

__all__ = ["Launch", "launch", "setting_proposals"]

Wording = Callable[[Attempt], list[Failure]]
"""Says why an attempt's claims fail on each of its nodes, the nearest miss first."""
_NO_POOLS = "The cluster has no Karpenter NodePools."
_BLOCKED = {
    "gated": "The pod is held by the scheduling gate {}.",
    "no-template": "No node would help while ResourceClaimTemplate {} is missing.",
    "no-claim": "No node would help while ResourceClaim {} is missing.",
    "no-class": "No node would help while DeviceClass {} is missing.",
}


def launch(
    work: Work,
    cluster: Cluster,
    state: State,
    stuck: Sequence[Placing],
    settings: Settings,
    wording: Wording | None = None,
) -> Launch:
    """Provision for all the unplaced pods at once. `state` is the cluster after every placement, and stays as it is."""
    stuck = [each for each in stuck if each.stuck]
    pools = read_pools(cluster.objects)
    if not pools:
        wanted = Counter({each.subject.key: each.subject.wanted - len(each.placements) for each in stuck})
        return Launch(settings, wanted, ("skipped", _NO_POOLS), "nodePools")
    parts: list[Placing] = []
    remarks: list[tuple[WorkloadKey, Caveat]] = []
    for placing in stuck:
        later = list(_later_sets(work, cluster, state, placing))
        state = later[-1].after if later else state
        parts += placing, *later
        remarks += ((placing.subject.key, note) for note in _of_later_sets(later, cluster))
    pending = [_left_over(each, each.stuck_set, cluster, state) for each in parts if each.stuck_set]
    make_site = partial(_Site, work, cluster, state, wording or _briefly)
    launched = provision(cluster.objects, pools, pending, settings, work.budget, make_site)
    return dataclasses.replace(launched, notes=[*launched.notes, *remarks])


def _later_sets(work: Work, cluster: Cluster, state: State, placing: Placing) -> Iterator[Placing]:
    """Placing stops at the first pod that fits no node, but the scheduler goes on to those of the other sets."""
    for replicas in placing.subject.sets[_place_of_stuck(placing) + 1 :]:
        alone = place(work, cluster, state, dataclasses.replace(placing.subject, sets=(replicas,)), placing.nodes)
        state = alone.after
        yield alone


def _place_of_stuck(placing: Placing) -> int:
    return next(index for index, each in enumerate(placing.subject.sets) if each is placing.stuck_set)


def _of_later_sets(later: Sequence[Placing], cluster: Cluster) -> Iterator[Caveat]:
    if hosts := [cluster.table.names[each.node] for placing in later for each in placing.placements]:
        fit = f"{plural(len(hosts), 'pod')} after it {agree(len(hosts), 'fits', 'fit')}"
        yield Caveat(
            "LaterPodsFit",
            f"The count of replicas that fit stops at the first that does not. {fit} on {listed(dict.fromkeys(hosts))}"
            f" and {agree(len(hosts), 'needs', 'need')} no new node.",
        )
    if any(each.verdict == "unknown" for each in later):
        yield Caveat("PodsNotTried", "The budget ended before all pods were tried on the nodes that exist.")


def _left_over(placing: Placing, replicas: Replicas, cluster: Cluster, state: State) -> Pending:
    """The unplaced pods of the set at which a placing stopped."""
    done = len(placing.placements) - sum(each.count for each in placing.subject.sets[: _place_of_stuck(placing)])
    claims, blocked = _claims(placing, replicas, cluster, state)
    return Pending(
        placing.subject.key,
        replicas.pod,
        replicas.count - done,
        partial(_name_after, replicas, done),
        tuple(_wanted(each, replicas.pod, state) for each in claims),
        blocked,
        served=tuple(sorted(ExtendedResources(replicas.pod.spec, cluster).classes)),
    )


def _name_after(replicas: Replicas, done: int, index: int) -> str:
    return replicas.name_of(done + index)


def _claims(placing: Placing, replicas: Replicas, cluster: Cluster, state: State) -> tuple[list[PodClaim], str]:
    """The pods' claims, or else why no node would be launched for them."""
    if replicas.path is None:
        return [], "Nodes are launched for pods, and no pod uses this claim."
    if placing.verdict == "error":
        return [], "The scheduler fails on the pod with an error, so it never marks it as unschedulable."
    try:
        return resolve_claims(replicas.pod, placing.subject.stored, cluster, state), ""
    except Blocked as blocked:
        return [], _BLOCKED.get(blocked.reason, "No node would help while claim {} cannot be used.").format(
            blocked.name
        )


def _wanted(each: PodClaim, pod: Pod, state: State) -> Wanted:
    if each.claim is None:
        return Wanted(each.label, each.spec)
    name = full_name(each.claim)
    seats = RESERVATION_LIMIT - sum(user != full_name(pod) for user in state.users.get(name, ()))
    return Wanted(each.label, each.spec, name, each.claim.status.allocation, seats)


def _briefly(attempt: Attempt) -> list[Failure]:
    nodes = sorted(attempt.nodes, key=lambda node: -attempt.cluster.inventory.views[node].size)
    return [(node, "NoDevices", "The pod's claims cannot be allocated.") for node in nodes]


class _Site:
    """Placeholder nodes as a cluster of their own, with the real one's classes, taint rules, version and gates.

    A gate that is merely off by default is taken as on if the slices use its fields, as for any snapshot.
    """

    def __init__(
        self,
        work: Work,
        cluster: Cluster,
        state: State,
        wording: Wording,
        names: Sequence[str],
        slices: Sequence[ResourceSlice],
    ) -> None:
        self._work, self._wording = work, wording
        real, profile = cluster.objects, cluster.profile
        status = NodeStatus(node_info=NodeSystemInfo(kubelet_version=profile.version))
        objects = Objects(
            nodes=tuple(Node(metadata=ObjectMeta(name=name), status=status) for name in names),
            slices=tuple(slices),
            classes=real.classes,
            taint_rules=real.taint_rules,
        )
        gates = dict.fromkeys(sorted(profile.enabled), True)
        self._cluster = cluster.holding(objects).configured(profile.version, gates)
        self.inventory = self._cluster.inventory
        held = ((name, claim.status.allocation) for name, claim in state.claims.items() if claim.status.allocation)
        self.holdings = Holdings(self.inventory, held if any(not each.spec.node_name for each in slices) else ())
        self.caveats: Sequence[Caveat] = [
            Caveat("GateAssumed", f"The catalogue's devices need {gate}, so it is taken as on for new nodes.")
            for gate in sorted(self._cluster.profile.enabled - profile.enabled)
        ]

    def solver(self, claims: Sequence[DeviceClaim]) -> Solver:
        return self._work.solver(self._cluster, claims)

    def failures(self, claims: Mapping[str, DeviceClaim], nodes: Sequence[int], holdings: Holdings) -> list[Failure]:
        made = [
            ResourceClaim(metadata=ObjectMeta(name=name), spec=ResourceClaimSpec(devices=spec))
            for name, spec in claims.items()
        ]
        state = copy.copy(self._cluster.state)
        state.holdings, state.claims = holdings, ChainMap({full_name(each): each for each in made})
        entries = tuple(PodResourceClaim(name=name, resource_claim_name=name) for name in claims)
        pod = Pod(metadata=ObjectMeta(name="pod"), spec=PodSpec(resource_claims=entries))
        return self._wording(Attempt(self._work, self._cluster, state, pod, False, nodes))
