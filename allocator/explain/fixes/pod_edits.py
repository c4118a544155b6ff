"""Edits to a pod or its controller, and to the names that it uses."""

from collections.abc import Iterator

from allocator.explain.causes.errors import blocked_cause
from allocator.explain.causes.node_filters import unmet_requirements
from allocator.explain.fixes.request_edits import toleration_for
from allocator.explain.fixes.search import FixSearch
from allocator.explain.node_status import NodeStatus
from allocator.kube import request_path
from allocator.kube.labels import requirement_text
from allocator.kube.objects import object_text
from allocator.kube.paths import dig, list_at
from allocator.kube.placement import taint_text
from allocator.nodes.rejections import Filter
from allocator.nodes.resources import amount_text
from allocator.nodes.taints import ON_PURPOSE, is_failure, marks_hardware
from allocator.pipeline.proposals import Cost, Editable, Proposal, append, fewer_pods, put, remove
from allocator.report.facts import ObjectMissing, VolumeProblem
from allocator.scheduler.claims import PreFilterFailure, uses_devices
from allocator.values.prose import listed

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def name_edits(search: FixSearch, blocked: PreFilterFailure) -> Iterator[Proposal]:
    fact, editable = blocked_cause(blocked, search.diagnosis.cycle).fact, search.workload()
    if blocked.reason == "gated" and editable and "kueue.x-k8s.io/" not in blocked.name:
        patch = (remove(editable.document, (*editable.path, "schedulingGates")),)
        yield editable.edit(Cost.DROP, f"Remove the scheduling gate {blocked.name}.", patch)
    if isinstance(fact, VolumeProblem):
        yield from volume_edits(search, fact)
    if not isinstance(fact, ObjectMissing) or not fact.meant:
        return
    summary = f"Use {fact.kind} {fact.meant} instead of {fact.name}."
    if blocked.claim and (source := search.source(blocked.claim)):
        paths = [
            request_path(source.document, index, alternative)
            for index, request in enumerate(blocked.claim.spec.requests)
            for alternative, subrequest in (
                [(None, request.exactly)] if request.exactly else enumerate(request.first_available)
            )
            if subrequest.device_class_name == fact.name
        ]
        patch_all = tuple(put(source.document, (*path, "deviceClassName"), fact.meant) for path in paths)
        yield source.edit(Cost.CORRECTION, summary, patch_all)
    elif editable:
        index = [entry.name for entry in search.diagnosis.cycle.pod.spec.resource_claims].index(blocked.entry)
        field = "resourceClaimName" if fact.kind == "ResourceClaim" else "resourceClaimTemplateName"
        renamed = put(editable.document, (*editable.path, "resourceClaims", index, field), fact.meant.partition("/")[2])
        yield editable.edit(Cost.CORRECTION, summary, (renamed,))


def fewer_replicas(search: FixSearch) -> Iterator[Proposal]:
    return fewer_pods(search, search.scheduling.workload, len(search.scheduling.placements))


def volume_edits(search: FixSearch, fact: VolumeProblem) -> Iterator[Proposal]:
    """Corrects the name of a PersistentVolumeClaim, or of the class of one that the what-if creates."""
    namespace, _, name = fact.claim.partition("/")
    editable, claim = search.workload(), search.editable(("PersistentVolumeClaim", namespace, name))
    if fact.meant and fact.problem == "unknown-class" and claim:
        summary = f"Use StorageClass {fact.meant} instead of {fact.storage_class}."
        yield claim.edit(Cost.CORRECTION, summary, (put(claim.document, ("spec", "storageClassName"), fact.meant),))
    if fact.meant and fact.problem == "absent" and editable:
        volumes = enumerate(list_at(editable.document, *editable.path, "volumes"))
        paths = [(*editable.path, "volumes", index, "persistentVolumeClaim", "claimName") for index, _ in volumes]
        patch = tuple(
            put(editable.document, path, fact.meant) for path in paths if dig(editable.document, *path) == name
        )
        yield editable.edit(Cost.CORRECTION, f"Use PersistentVolumeClaim {fact.meant} instead of {name}.", patch)


def rollout_edits(search: FixSearch) -> Iterator[Proposal]:
    """The fewest old pods that a rolling update must be allowed to stop first."""
    rollout = search.scheduling.workload.rollout
    editable = rollout and search.editable(rollout.deployment)
    if not (rollout and editable):
        return
    written = dig(editable.document, "spec", "strategy") or {}
    for count in range(rollout.max_unavailable + 1, min(rollout.replicas, rollout.max_unavailable + 8) + 1):
        strategy = written | {"rollingUpdate": (written.get("rollingUpdate") or {}) | {"maxUnavailable": count}}
        outage = " It serves nothing until the new pod is ready." if count == rollout.replicas else ""
        summary = (
            f"Set maxUnavailable to {count} in {object_text(rollout.deployment)}, so that old pods stop first.{outage}"
        )
        proposal = editable.edit(Cost.ADJUSTMENT, summary, (put(editable.document, ("spec", "strategy"), strategy),))
        if search.works(proposal):
            yield proposal
            return


def filter_edits(search: FixSearch, status: NodeStatus) -> Iterator[Proposal]:
    editable, diagnosis = search.workload(), search.diagnosis
    if editable is None:
        return
    document, spec = editable.document, editable.path
    for rejection in status.rejections:
        if rejection.filter is Filter.TAINT:
            if taints := [taint for taint in diagnosis.cycle.filters.taints(status.node) if not is_failure(taint)]:
                patch = append(document, (*spec, "tolerations"), list(map(toleration_for, taints)))
                summary = f"Tolerate the node taint {listed(map(taint_text, taints))}."
                if all(map(marks_hardware, taints)) and uses_devices(diagnosis.cycle.pod, diagnosis.cluster):
                    yield editable.edit(Cost.ADJUSTMENT, summary, patch)
                else:
                    yield editable.edit(Cost.OVERRIDE, f"{summary} {ON_PURPOSE}", patch)
        elif rejection.filter is Filter.AFFINITY:
            for path, unmet in unmet_requirements(diagnosis, status.node)[:1]:
                is_injected = path[0] == "nodeSelector" and path[1] in search.scheduling.workload.injected
                if not is_injected and dig(document, *spec, *path) is not None:  # else the RuntimeClass added it
                    summary = f"Stop demanding {requirement_text(unmet)} of the node."
                    yield editable.edit(Cost.DROP, summary, (_drop(editable, path),))
        elif rejection.filter is Filter.RESOURCES:
            yield from _smaller_request(search, editable, status.node, rejection.subjects[0])
        elif rejection.filter in (Filter.SPREAD, Filter.SPREAD_LABEL):
            for index, each in enumerate(diagnosis.cycle.pod.spec.topology_spread_constraints):
                if (each.topology_key, each.when_unsatisfiable) == (rejection.subjects[0], "DoNotSchedule"):
                    soft = put(
                        document, (*spec, "topologySpreadConstraints", index, "whenUnsatisfiable"), "ScheduleAnyway"
                    )
                    yield editable.edit(Cost.NARROW, f"Make the spread over {each.topology_key} a preference.", (soft,))
        elif rejection.filter in (Filter.POD_AFFINITY, Filter.ANTI_AFFINITY):
            field = "podAffinity" if rejection.filter is Filter.POD_AFFINITY else "podAntiAffinity"
            yield editable.edit(
                Cost.DROP, f"Drop the required {field}.", (_drop(editable, ("affinity", field, _REQUIRED)),)
            )


def _drop(editable: Editable, path: tuple[str | int, ...]) -> dict[str, object]:
    """Remove a requirement. An empty node affinity term matches nothing, so the last one takes the rule with it."""
    document, whole = editable.document, (*editable.path, *path)
    if "nodeSelectorTerms" in path and sum(len(each or ()) for each in dig(document, *whole[:-2]).values()) == 1:
        whole = whole[:-4]
    return remove(document, whole)


def _smaller_request(search: FixSearch, editable: Editable, node: int, resource: str) -> Iterator[Proposal]:
    diagnosis = search.diagnosis
    containers = diagnosis.cycle.pod.spec.containers
    sizes = [
        (each.resources.requests[resource].nanos, i)
        for i, each in enumerate(containers)
        if resource in each.resources.requests
    ]
    short = diagnosis.cycle.requests_on(node)[resource] - diagnosis.cycle.filters.free(node).get(resource, 0)
    if sizes and max(sizes)[0] > short:
        size, index = max(sizes)
        path = (*editable.path, "containers", index, "resources")
        written, less = dig(editable.document, *path) or {}, amount_text(resource, size - short)
        # An extended resource's limit must equal its request.
        fields = [f for f in ("requests", "limits") if resource in (written.get(f) or {})][
            : 2 if "/" in resource else 1
        ]
        summary = (
            f"Request {less} {resource} instead of {amount_text(resource, size)} in container {containers[index].name}."
        )
        patch = tuple(put(editable.document, (*path, field, resource), less) for field in fields)
        if patch:  # else a LimitRange or an operator made the request
            yield editable.edit(Cost.LESS + short / size, summary, patch)
