"""Findings about claims and what they hold."""

from collections.abc import Iterable, Iterator

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import claims_named_by, full_name, is_finished
from allocator.health.devices import current_blocks, parent_of
from allocator.health.occurrence import Occurrence
from allocator.values import Quantity
from allocator.values.prose import listed


def _objects(claims: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"ResourceClaim {name}" for name in dict.fromkeys(claims))


def _overbooked_devices(cluster: Cluster) -> Iterator[Occurrence]:
    allocated_state = cluster.state.allocated_state
    for indexed in current_blocks(cluster):
        holds = allocated_state.holds[indexed.number]
        places = [hold.place for hold in holds]
        for place in sorted({place for place in places if places.count(place) > 1}):
            on = allocated_state.on(indexed, place)
            if any(hold.share is None for hold in on):
                device, claims = "/".join((*indexed.pool, indexed.devices[place].name)), [hold.claim for hold in on]
                yield Occurrence(
                    "DeviceAllocatedTwice",
                    indexed.driver,
                    _objects(claims),
                    f"Device {device} is allocated to {listed(claims)} at once.",
                )
        for place, used in allocated_state.shares[indexed.number]:
            for name, amount in used:
                capacity = indexed.devices[place].capacity.get(name)
                if capacity and amount > capacity.value.nanos:
                    device, taken = (
                        "/".join((*indexed.pool, indexed.devices[place].name)),
                        Quantity(amount, capacity.value.style),
                    )
                    message = f"Shares of device {device} use {taken} of {name}, which has only {capacity.value}."
                    yield Occurrence(
                        "CapacityOverdrawn",
                        indexed.driver,
                        _objects(h.claim for h in allocated_state.on(indexed, place)),
                        message,
                    )


def _cards_and_their_partitions(cluster: Cluster) -> Iterator[Occurrence]:
    """Where a driver publishes both without shared counters, nothing keeps the scheduler from allocating both."""
    holds = cluster.state.allocated_state.holds
    held = [(indexed, hold) for indexed in current_blocks(cluster) for hold in holds[indexed.number]]
    partitions = {parent: (it, hold.place, hold.claim) for it, hold in held if (parent := parent_of(it, hold.place))}
    for indexed, hold in held if partitions else ():
        card = indexed.devices[hold.place]
        uuid = card.attributes.get("uuid")
        if uuid and uuid.string in partitions:
            other, place, claim = partitions[uuid.string]
            message = (
                f"Device {'/'.join((*indexed.pool, card.name))} is allocated to {hold.claim}, "
                f"and its partition {other.devices[place].name} to {claim}."
            )
            yield Occurrence("DeviceAllocatedTwice", indexed.driver, _objects([hold.claim, claim]), message)


def _overdrawn_counters(cluster: Cluster) -> Iterator[Occurrence]:
    allocated_state = cluster.state.allocated_state
    for pool in cluster.inventory.pools.values():
        for scope in dict.fromkeys(pool.scopes.values()):
            over = [i for i, total in enumerate(scope.totals) if allocated_state.drawn[scope][i] > total.nanos]
            for index in over[:1]:
                (counter_set, name), total = scope.names[index], scope.totals[index]
                claims = allocated_state.drawing_on(scope, index)
                used = Quantity(allocated_state.drawn[scope][index], total.style)
                counter = f"Counter {name} of {counter_set} in pool {pool.label}"
                message = f"{counter} has {total}, but {listed(claims)} use {used}."
                yield Occurrence("CountersOverdrawn", pool.id[0], _objects(claims), message)


def _vanished_devices(cluster: Cluster) -> Iterator[Occurrence]:
    pools = cluster.inventory.pools
    if not pools:
        return
    for name, claim in cluster.state.claims.items():
        for result in claim.results:
            pool = pools.get((result.driver, result.pool))
            if not (pool and any(result.device in indexed.places for indexed in pool.indexed_slices)):
                device = f"{result.driver}/{result.pool}/{result.device}"
                message = f"Claim {name} holds {device}, which is no longer published."
                yield Occurrence("DeviceNotPublished", result.driver, _objects([name]), message)


def _idle_claims(cluster: Cluster) -> Iterator[Occurrence]:
    live = [pod for pod in cluster.objects.pods if not is_finished(pod)]
    named = {name for pod in live for name in claims_named_by(pod)}
    alive = set() if cluster.state.claims.keys() <= named else set(map(full_name, live))
    for name, claim in cluster.state.claims.items():
        consumers = claim.status.reserved_for
        # Without any pods in the snapshot, a reservation has to be taken on trust.
        held = name in named or any(
            each.resource != "pods" or not cluster.objects.pods or f"{claim.namespace}/{each.name}" in alive
            for each in consumers
        )
        if claim.metadata.deletion_timestamp:
            users = [f"{claim.namespace}/{each.name}" for each in consumers]
            waits = (
                f"it is still reserved for {listed(users)}"
                if users
                else f"finalizer {listed(claim.metadata.finalizers)} remains"
            )
            message = f"Claim {name} was to be deleted at {claim.metadata.deletion_timestamp}, but {waits}."
            yield Occurrence("ClaimStuckDeleting", "", _objects([name]), message)
        elif claim.status.allocation and claim.status.allocation.devices.results and not held:
            devices = listed(result.device for result in claim.status.allocation.devices.results)
            yield Occurrence("ClaimUnused", "", _objects([name]), f"Claim {name} holds {devices}, but no pod uses it.")


def missing_templates(cluster: Cluster) -> Iterator[Occurrence]:
    for pod in cluster.objects.pods:
        generated = {status.name for status in pod.status.resource_claim_statuses}
        if not is_finished(pod):
            for entry in pod.spec.resource_claims:
                name = f"{pod.namespace}/{entry.resource_claim_template_name}"
                # A dump with no templates at all may have left them out; then only a pod still waiting for one tells.
                telling = cluster.templates or (entry.name not in generated and not pod.spec.node_name)
                if entry.resource_claim_template_name and name not in cluster.templates and telling:
                    message = f"Pod {full_name(pod)} names ResourceClaimTemplate {name}, which does not exist."
                    yield Occurrence("TemplateMissing", name, (f"Pod {full_name(pod)}",), message)


CHECKS = (
    _overbooked_devices,
    _cards_and_their_partitions,
    _overdrawn_counters,
    _vanished_devices,
    _idle_claims,
)
