"""The fields of Kueue's objects in either API version, and the way from an untyped object to its model."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeVar

import msgspec

from allocator.kube.decoding import Undecodable
from allocator.kube.meta import Model
from allocator.kube.schema.check import ShapeCheck, explain_unknown, to_quantity
from allocator.kube.schema.shapes import Shapes, api_shapes
from allocator.kube.validation.field_path import FieldPath, ValidationState

T = TypeVar("T", bound=Model)
_HEAD = "apiVersion:str kind:str metadata:ObjectMeta"
# A field with no type is not read. Where `...` stands, a later release may add fields.
_FIELDS = {
    "ClusterQueue": f"{_HEAD} spec:ClusterQueueSpec status:QueueStatus",
    "ClusterQueueSpec": "resourceGroups:[ResourceGroup] cohort:str cohortName:str namespaceSelector:LabelSelector "
    "flavorFungibility:FlavorFungibility stopPolicy:str queueingStrategy:str admissionChecks:[str] "
    "preemption:PreemptionPolicies admissionChecksStrategy admissionScope fairSharing:FairWeight "
    "concurrentAdmissionPolicy ...",
    "FlavorFungibility": "whenCanBorrow:str whenCanPreempt:str preference:str",
    "PreemptionPolicies": "withinClusterQueue:str reclaimWithinCohort:str borrowWithinCohort:BorrowWithinCohort ...",
    "BorrowWithinCohort": "policy:str maxPriorityThreshold:int32",
    "FairWeight": "weight:quantity ...",
    "Topology": f"{_HEAD} spec:TopologySpec status",
    "TopologySpec": "levels:[TopologyLevel] ...",
    "TopologyLevel": "nodeLabel:str",
    "WorkloadPriorityClass": f"{_HEAD} value:int32 description",
    "ResourceGroup": "coveredResources:[str] flavors:[FlavorQuotas]",
    "FlavorQuotas": "name:str resources:[ResourceQuota]",
    "ResourceQuota": "name:str nominalQuota:quantity borrowingLimit:quantity lendingLimit:quantity",
    "QueueStatus": "conditions:[Condition] flavorsReservation:[FlavorUsage] flavorsUsage:[FlavorUsage] "
    "pendingWorkloads:int64 admittedWorkloads:int64 ...",
    "FlavorUsage": "name:str resources:[ResourceUsage] ...",
    "ResourceUsage": "name:str total:quantity ...",
    "Cohort": f"{_HEAD} spec:CohortSpec status",
    "CohortSpec": "parentName:str resourceGroups:[ResourceGroup] fairSharing:FairWeight ...",
    "LocalQueue": f"{_HEAD} spec:LocalQueueSpec status:QueueStatus",
    "LocalQueueSpec": "clusterQueue:str stopPolicy:str fairSharing ...",
    "ResourceFlavor": f"{_HEAD} spec:ResourceFlavorSpec status",
    "ResourceFlavorSpec": "nodeLabels:{str} nodeTaints:[Taint] tolerations:[Toleration] topologyName:str ...",
    "Workload": f"{_HEAD} spec:WorkloadSpec status:WorkloadStatus",
    "WorkloadSpec": "podSets:[WorkloadPodSet] queueName:str active:bool priority:int32 priorityClassName "
    "priorityClassSource priorityClassRef maximumExecutionTimeSeconds preemptionGates ...",
    "WorkloadPodSet": "name:str count:int32 template:WorkloadPodTemplate minCount:int32 topologyRequest ...",
    "WorkloadPodTemplate": "metadata:ObjectMeta spec:PodSpec",
    "WorkloadStatus": "conditions:[Condition] admission:Admission ...",
    "Admission": "clusterQueue:str podSetAssignments:[PodSetAssignment] ...",
    "PodSetAssignment": "flavors:{str} resourceUsage:{quantity} ...",
    "Configuration": "resources:Resources featureGates:{bool} manageJobsWithoutQueueName:bool namespace:str "
    "managedJobsNamespaceSelector:LabelSelector apiVersion:str kind:str metadata integrations "
    "fairSharing:FairSharing admissionFairSharing waitForPodsReady multiKueue webhook leaderElection metrics health "
    "pprofBindAddress controller tls internalCertManagement clientConnection objectRetentionPolicies visibilityServer "
    "queueVisibility ...",
    "Resources": "deviceClassMappings:[DeviceClassMapping] excludeResourcePrefixes:[str] quotaCheckStrategy:str "
    "transformations:[Transformation]",
    "Transformation": "input:str strategy:str multiplyBy:str outputs:{quantity}",
    "FairSharing": "enable:bool preemptionStrategies:[str]",
    "DeviceClassMapping": "name:str deviceClassNames:[str] sources:[Source]",
    "Source": "counter:Meter capacity:Meter",
    "Meter": "name:str driver:str deviceSelector:DeviceSelector",
}


@cache
def shapes() -> Shapes:
    def shape(listed: str) -> dict[str, str]:
        return {name: type_ or "any" for name, _, type_ in (word.partition(":") for word in listed.split())}

    return api_shapes(False) | {name: shape(listed) for name, listed in _FIELDS.items()}


def typed(raw: Any, model: type[T]) -> T:
    """The object as its model; nulls count as absent. Raises Undecodable."""
    try:
        return _convert(raw, model)
    except (msgspec.ValidationError, UnicodeError):
        check = ShapeCheck(shapes())
        cleaned = check.clean(raw, model.__name__)
    if check.misfits:
        raise Undecodable(*check.misfits[0], [])
    try:
        return _convert(cleaned, model)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Undecodable((), str(error), []) from None


def _convert(raw: Any, model: type[T]) -> T:
    return msgspec.convert(raw, model, dec_hook=lambda _, value: to_quantity(value))


def inspect(raw: Any, type_: str, strict: bool = True) -> FieldPath:
    """A cursor on what fits the type. Its review has the fields that do not and, if `strict`, the unknown ones."""
    check, review = ShapeCheck(shapes()), ValidationState()
    cleaned = check.clean(raw, type_)
    review.faults += check.misfits
    review.excused.update(path for path, _ in check.misfits)
    if strict:
        for unknown in (*check.unknown, *check.passed_over):
            hint = explain_unknown(unknown, shapes())
            if hint.meant or unknown in check.unknown:
                review.faults.append((unknown.path, hint.message))
                review.excused.add(hint.meant or unknown.path)
    return FieldPath(cleaned, (), review)
