"""The quota stage: whether the API server lets a workload's pods and their claims be created.

LimitRange defaults are filled in before any stage, since policy and Kueue see them too.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster
from allocator.cluster.missing_pods import MissingPods, missing_pods
from allocator.cluster.state import ClusterState, full_name, is_finished
from allocator.kube import Caveat, Objects, Uncertainty
from allocator.kube.core import Pod
from allocator.kube.kinds import CONTROLLER_KINDS
from allocator.kube.meta import ObjectMeta
from allocator.kube.objects import ObjectKey, object_text
from allocator.kube.paths import dig
from allocator.kube.storage import PersistentVolumeClaim
from allocator.pipeline.cluster_reasons import ClusterReason
from allocator.pipeline.proposals import Cost, Editable, ObjectEditor, Proposal, fewer_pods, put
from allocator.pipeline.results import WorkloadResult
from allocator.pipeline.stage import NOT_USED, Refusal, Stage, StageOutcome, StageResult
from allocator.quota import charges, limit_ranges
from allocator.quota.charges import Charge
from allocator.quota.ledger import Ledger, Shortfall
from allocator.report.facts import ObjectMissing, PodsMissing, QuotaDenial, names
from allocator.report.workloads import Cause, QuotaResult, WorkloadReport
from allocator.scheduler.claims import ENTRY, ExtendedResources, claim_of_group, claiming_group
from allocator.scheduler.workloads import PodSet, Workload, for_missing_pods
from allocator.values import Quantity
from allocator.values.prose import listed, plural, sentences, suggest

_KINDS = ("ResourceQuota", "LimitRange")
_NEVER_FINISH = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")


@dataclass(frozen=True)
class _Denied(StageResult):
    """A refusal, with the quota keys that are too low for the whole workload."""

    shortfalls: Sequence[Shortfall] = ()


class QuotaStage(Stage):
    """Admission by the API server. What it admits adds to the use of quota that later workloads see."""

    name, title = "quota", "Quota and admission"

    @staticmethod
    def own_workloads(cluster: Cluster, applied: Objects | None) -> list[Workload]:
        """A what-if's refused claims and PersistentVolumeClaims, or a snapshot's controllers that lack pods."""
        if applied is not None:
            return [Workload(*key, ()) for key in cluster.refused]
        found: dict[ObjectKey, Workload] = {}
        for missing in missing_pods(cluster):
            workload = for_missing_pods(missing, cluster)
            if _Creation(cluster, Ledger(cluster.objects), workload).denial:
                # What the cluster said is accounted for, and no longer holds once the quota is raised.
                workload = dataclasses.replace(workload, missing=missing._replace(said="", is_overdue=False))
            elif not (missing.said or missing.is_overdue):
                continue
            found.setdefault(workload.key, workload)
        return list(found.values())

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self.cluster.objects)

    def admit(self, workload: Workload, state: ClusterState) -> StageResult:
        cluster, missing = self.cluster, workload.missing
        if denial := cluster.refused.get(workload.key):
            return _Denied(
                workload.without_pods(), _quota_refusal(denial, _fits_alone(denial), "The API server refuses it.")
            )
        if missing and (missing.said or missing.is_overdue):
            return StageResult(workload.without_pods(), _not_created(missing))
        is_new = bool(missing) or not workload.stored
        if is_new and (refusal := self._unknown_priority_class(workload)):
            return StageResult(workload.without_pods(), refusal, kinds=("PriorityClass",))
        if missing:
            workload = dataclasses.replace(workload, stored=False)
        if not (cluster.objects.quotas or cluster.objects.limit_ranges):
            return StageResult(workload, kinds=_KINDS if is_new and workload.sets else ())
        # Each workload of a diagnosis is taken alone.
        creation = _Creation(cluster, Ledger(cluster.objects) if workload.stored or missing else self._ledger, workload)
        refused = [key for key in cluster.refused if any(_names(each.pod, key) for each in workload.sets)]
        result = _Denied(
            dataclasses.replace(workload, sets=creation.admitted),
            caveats=tuple(creation.caveats),
            report=creation.report,
            kinds=_KINDS if is_new and workload.sets else (),
            if_pending=f"The API server refuses {listed(map(object_text, refused))}." if refused else "",
            headroom_note="ResourceQuotas are not counted in that." if creation.report else "",
            shortfalls=creation.shortfalls,
        )
        if creation.denial is None:
            return result
        refusal = _quota_refusal(creation.denial, creation.fits_idle_quota, _opening(workload, creation.count))
        return dataclasses.replace(result, refusal=refusal, kinds=())

    def _unknown_priority_class(self, workload: Workload) -> Refusal | None:
        """Only a snapshot that has the PriorityClasses can tell that one does not exist."""
        if not self.cluster.lists_priority_classes or self.cluster.objects.record.gap("PriorityClass"):
            return None
        for name in (each.pod.spec.priority_class_name for each in workload.sets):
            if name and name not in (known := self.cluster.priorities.classes):
                meant = suggest(name, known) or ""
                fact = ObjectMissing(
                    kind="PriorityClass", name=name, user="", meant=meant, existing=names(sorted(known))
                )
                summary = f"The API server refuses its pods: there is no PriorityClass {name}"
                summary += f"; did you mean {meant}?" if meant else "."
                message = f"{summary} The cluster has {listed(sorted(known), 6)}."
                return Refusal("denied", Cause("PriorityClassNotFound", message, fact), summary, False)
        return None

    def proposals(self, result: WorkloadResult, editor: ObjectEditor) -> Iterator[Proposal]:
        own, workload = result.admission.stages.get(self.name), result.admission.workload
        if not (own and own.refusal and result.admission.refused_by == self.name):
            return
        fact, editable = own.refusal.cause.facts, editor.editable(workload.key)
        if isinstance(own, _Denied):
            yield from fewer_pods(editor, workload, own.workload.wanted)
            yield from _more_quota(own.shortfalls, editor)
        for replicas in workload.sets if editable and not workload.stored else ():
            assert editable
            if not (replicas.path and dig(editable.document, *replicas.path)):
                continue
            pods = Editable(editable.key, editable.document, replicas.path)
            if isinstance(fact, ObjectMissing) and fact.meant and replicas.pod.spec.priority_class_name == fact.name:
                patch = (put(pods.document, (*pods.path, "priorityClassName"), fact.meant),)
                yield pods.edit(Cost.CORRECTION, f"Use PriorityClass {fact.meant} instead of {fact.name}.", patch)
            elif isinstance(fact, QuotaDenial) and fact.kind == "LimitRange":
                yield from self._within_bounds(replicas.pod, pods)

    def _within_bounds(self, pod: Pod, editable: Editable) -> Iterator[Proposal]:
        patch, changes = [], []
        for path, container in limit_ranges.containers_of(pod.spec):
            bounded = limit_ranges.within_bounds(container.resources, self._ledger.limit_ranges(pod.namespace))
            written = dig(editable.document, *editable.path, *path)
            resources = dict(dig(written, "resources") or {})
            for side in ("requests", "limits"):
                for name, amount in getattr(bounded, side).items():
                    if amount != getattr(container.resources, side).get(name):
                        resources[side] = (resources.get(side) or {}) | {name: str(amount)}
                        changes.append(f"{side}.{name} to {amount} in container {container.name}")
            if written and bounded != container.resources:
                patch.append(put(editable.document, (*editable.path, *path, "resources"), resources))
        if patch:
            yield editable.edit(Cost.LESS + 0.5, f"Set {listed(changes, 4)}.", tuple(patch))

    @staticmethod
    def outcome(workload: WorkloadReport) -> StageOutcome:
        if workload.decided_by == QuotaStage.name and workload.cause and not workload.is_uncertain:
            return StageOutcome("failed", f"Stops here: {workload.cause.code}")
        if not workload.quota:
            return NOT_USED
        return StageOutcome("passed", "Admitted, with defaults" if workload.quota.defaults else "Admitted")


class _Creation:
    """Creates a workload's pods in a ledger, each with its own claims. It stops at the first that is refused.

    A pod of the snapshot exists already, and is charged only for the claims that it still lacks.
    """

    def __init__(self, cluster: Cluster, ledger: Ledger, workload: Workload) -> None:
        self._cluster, self._ledger, self._workload = cluster, ledger, workload
        self.caveats: list[Caveat] = []
        per_replica = [(each, list(self._of_replica(each))) for each in workload.sets]
        counted = [(charge, each.count) for each, together in per_replica for charge in together]
        own = list(self._of_controller())
        counted += ((charge, 1) for charge in own)
        self.shortfalls = list(ledger.shortfalls(counted))
        self._objects = dict.fromkeys(quota.key for charge, _ in counted for quota in ledger.covering(charge))
        self.denial: QuotaDenial | None = next(filter(None, map(ledger.create, own)), None)
        self.admitted: tuple[PodSet, ...] = ()
        for replicas, together in per_replica:
            if self.denial is None:
                self._create(replicas, together)

    @property
    def count(self) -> int:
        return sum(each.count for each in self.admitted)

    def _create(self, replicas: PodSet, together: list[Charge]) -> None:
        count = self._ledger.room(together, replicas.count) if replicas.count else 0
        for charge in together:
            self._ledger.add(charge, count)
        if count < replicas.count:
            self.denial = next(filter(None, map(self._ledger.create, self._of_replica(replicas, count))))
            # The controller goes on creating pods even while their claims are refused.
            for pod in (each for each in together if isinstance(each.subject, Pod)):
                self._ledger.add(pod, self._ledger.room([pod], replicas.count - count - 1))
        if count or not replicas.count:
            self.admitted += (dataclasses.replace(replicas, count=count) if count < replicas.count else replicas,)

    def _of_controller(self) -> Iterator[Charge]:
        workload = self._workload
        exists = workload.missing or workload.replaces or workload.rollout
        is_new = workload.kind == "DaemonSet" or workload.key not in self._cluster.controllers.by_key
        if workload.kind in CONTROLLER_KINDS and is_new and not exists:
            yield charges.of_controller(*workload.key)
        yield from self._of_groups()

    def _of_groups(self) -> Iterator[Charge]:
        """A PodGroup gets one claim from each of its templates, however many pods use it."""
        cluster, new = self._cluster, {}
        for pod in (each.pod for each in self._workload.sets):
            for entry in pod.spec.resource_claims:
                template = cluster.templates.get(f"{pod.namespace}/{entry.resource_claim_template_name}")
                if template and (group := claiming_group(entry, pod, cluster)):
                    claim = claim_of_group(group, entry.name, template, cluster.state)
                    new[full_name(claim)] = claim
        for name, claim in new.items():
            if name not in cluster.state.claims:
                yield charges.of_claim(
                    claim.namespace, claim.name, claim.spec.devices, cluster.classes, cluster.profile
                )

    def _of_replica(self, replicas: PodSet, index: int = 0) -> Iterator[Charge]:
        cluster, name, namespace = self._cluster, replicas.name_of(index), replicas.pod.namespace
        spec = replace(replicas.pod.spec, priority_class_name=cluster.priorities.class_name(replicas.pod))
        pod = replace(replicas.pod, metadata=replace(replicas.pod.metadata, name=name), spec=spec)
        exists = self._workload.stored and not self._workload.missing and self._workload.kind == "Pod"
        if self._workload.stored and not (exists or self._workload.missing):
            return
        if replicas.path is not None and not exists:
            yield charges.of_pod(pod)
        generated = {each.name for each in pod.status.resource_claim_statuses}
        for entry in spec.resource_claims:
            template = cluster.templates.get(f"{namespace}/{entry.resource_claim_template_name}")
            if template and entry.name not in generated and not claiming_group(entry, pod, cluster):
                yield charges.of_claim(
                    namespace, f"{name}-{entry.name}", template.spec.spec.devices, cluster.classes, cluster.profile
                )
        for volume in spec.volumes:
            metadata = ObjectMeta(name=volume.claim_name(name), namespace=namespace)
            if volume.template:
                claim = PersistentVolumeClaim(metadata=metadata, spec=volume.template.spec)
                if full_name(claim) not in cluster.storage.claims and (cluster.lists_volumes or not exists):
                    yield charges.of_volume_claim(cluster.storage.with_default_class(claim))
        if not pod.status.extended_resource_claim_status:
            yield from self._of_extended_resources(pod)

    def _of_extended_resources(self, pod: Pod) -> Iterator[Charge]:
        """The scheduler makes a claim for those that DRA serves on the node that it chooses."""
        cluster = self._cluster
        extended = ExtendedResources(pod.spec, cluster)
        if not extended.classes:
            return
        charge = charges.of_claim(
            pod.namespace, f"{pod.name}-{ENTRY}", extended.claim(extended.classes)[0], cluster.classes, cluster.profile
        )
        own = charges.of_pod(pod).usage
        charge = charge._replace(usage={key: share for key, share in charge.usage.items() if key not in own})
        served = {len(extended.on_node(node)) for node in range(len(cluster.table))}
        if served == {len(extended.classes)}:
            yield charge
        elif any(served) and self._ledger.room([charge], self._workload.wanted) < self._workload.wanted:
            message = f"On a node where DRA serves {listed(extended.classes)}, a ResourceQuota refuses the pod's claim."
            self.caveats.append(Uncertainty("NotModelled", message))

    @property
    def report(self) -> QuotaResult | None:
        """None if no quota and no LimitRange bears on the workload."""
        workload = self._workload
        ranges = [] if workload.stored and not workload.missing else self._ledger.limit_ranges(workload.namespace)
        objects = [*map(object_text, self._objects), *(object_text(each.key) for each in ranges)]
        defaults = [text for each in workload.sets if ranges for text in _defaults(each)]
        return QuotaResult(self.count, objects, list(dict.fromkeys(defaults))) if objects else None

    @property
    def fits_idle_quota(self) -> bool:
        """Whether waiting for others can help. Its controller's own pods keep their share, unless they finish."""
        workload, controllers = self._workload, self._cluster.controllers
        if not (self.denial and self.denial.shortages):
            return False
        pods = [each.pod for each in workload.sets]
        owner = controllers.top_owner_of(pods[0]) if workload.kind == "Pod" and pods else workload.key
        is_running = workload.stored or workload.missing or workload.rollout
        siblings = controllers.pods_of(owner) if is_running and owner and owner[0] in _NEVER_FINISH else []
        holding = sum(not is_finished(pod) and (bool(pod.spec.node_name) or workload.kind != "Pod") for pod in siblings)
        times = (workload.wanted + holding) / max(workload.wanted, 1)
        return all(each.total.nanos * times <= each.quota.hard[each.key].nanos for each in self.shortfalls)


def _defaults(replicas: PodSet) -> Iterator[str]:
    for path, container in limit_ranges.containers_of(replicas.pod.spec):
        written = dig(replicas.written, "spec", *path, "resources")
        for side in ("requests", "limits"):
            for name, amount in getattr(container.resources, side).items():
                if dig(written, side, name) is None and dig(written, "limits", name) is None:
                    yield f"{container.name}: {side}.{name}={amount}"


def _names(pod: Pod, claim: ObjectKey) -> bool:
    kind, namespace, name = claim
    if kind == "ResourceClaim":
        return namespace == pod.namespace and any(each.resource_claim_name == name for each in pod.spec.resource_claims)
    return namespace == pod.namespace and any(each.claim_name(pod.name) == name for each in pod.spec.volumes)


def _fits_alone(denial: QuotaDenial) -> bool:
    amounts = ((Quantity.parse(each.requested), Quantity.parse(each.hard)) for each in denial.shortages)
    return bool(denial.shortages) and all(requested <= hard for requested, hard in amounts)


def _has(existing: int, wanted: int) -> str:
    if not wanted:
        return "lacks pods"
    return f"has {existing:,} of its {wanted:,} pods" if existing else "has no pod"


def _opening(workload: Workload, admitted: int) -> str:
    if missing := workload.missing:
        refuses = f"would admit only {admitted:,} more" if admitted else "refuses the next"
        return f"It {_has(missing.existing, missing.wanted)}, and the API server {refuses}."
    if workload.stored:
        return "The pod exists, but the API server refuses its claim."
    if admitted:
        return f"The API server admits {admitted:,} of {plural(workload.wanted, 'replica')}."
    return (
        "The API server refuses it."
        if workload.kind == "Pod" or workload.wanted == 1
        else "The API server refuses its pods."
    )


def _quota_refusal(denial: QuotaDenial, waiting_helps: bool, opening: str) -> Refusal:
    """The summary says it plainly, and the cause's message goes on to the API server's own words."""
    shortages = [
        f"{each.requested} more of `{each.key}` is needed, and {each.used} of {each.hard} is in use"
        for each in denial.shortages
    ]
    reason = "; ".join(shortages) or denial.message.partition(": ")[2]
    reason = reason.replace(f"failed quota: {denial.name}:", "the pod")
    summary = f"{opening} {denial.kind} {denial.name} does not allow it: {' '.join(reason.split())}."
    code = "QuotaExceeded" if denial.kind == "ResourceQuota" else "LimitRangeViolated"
    message = f"{summary} The API server's message is `{denial.message}`."
    return Refusal("denied", Cause(code, message, denial), summary, waiting_helps)


def _not_created(missing: MissingPods) -> Refusal:
    """For a reason that is not a quota of the snapshot, such as an admission webhook or Pod Security."""
    controller = object_text(missing.controller)
    fact = PodsMissing(
        controller=controller, wanted=missing.wanted, existing=missing.existing, said=missing.said, time=missing.time
    )
    if missing.said:
        reason = ClusterReason("Its controller", missing.said, missing.time).quote
    else:
        reason = f"The cluster has given no reason since {missing.since}. Check that its controller is running."
    summary = sentences(f"{controller} {_has(missing.existing, missing.wanted)}.", reason)
    return Refusal("denied" if missing.said else "unknown", Cause("PodsNotCreated", summary, fact), summary, None)


def _more_quota(shortfalls: Sequence[Shortfall], editor: ObjectEditor) -> Iterator[Proposal]:
    for key in dict.fromkeys(each.quota.key for each in shortfalls):
        own, editable = [each for each in shortfalls if each.quota.key == key], editor.editable(key)
        if editable and dig(editable.document, "spec", "hard"):
            raises = listed(f"`{each.key}` from {each.quota.hard[each.key]} to {each.needed}" for each in own)
            patch = tuple(put(editable.document, ("spec", "hard", each.key), str(each.needed)) for each in own)
            yield editable.edit(Cost.MORE_QUOTA, f"Raise {raises} in {object_text(key)}.", patch)
