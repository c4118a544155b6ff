"""The custom resources that run pods, described as data. To add one, add a row to `OPERATOR_KINDS`.

Reading, validation, redaction and Kueue's integration all follow from the row.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from allocator.kube.paths import Raw, dig


class Role(NamedTuple):
    """Where a kind keeps one sort of pod: a mapping with a `template`, and perhaps `replicas`.

    A `*` in the path stands for each entry of a list or a map, which then gives the role its name.
    """

    path: str
    name: str = ""
    default_replicas: int = 1
    template: str = "template"


class OperatorKind(NamedTuple):
    """A kind, with the fields of its `spec` written as in `schema/api_fields.py`.

    `labels` are those that its operator gives to all pods of a role, with `{name}` and `{role}` to be filled in.
    `defaults` changes a valid object as its operator would.
    """

    versions: tuple[str, ...]
    spec: str
    roles: tuple[Role, ...] = ()
    labels: Mapping[str, str] = {}
    defaults: Callable[[Raw], None] | None = None


def _kubeflow(specs: str, more: str = "") -> OperatorKind:
    spec = f"{specs}:{{ReplicaSpec}} runPolicy:RunPolicy {more}"
    return OperatorKind(("kubeflow.org/v1",), spec, (Role(f"spec.{specs}.*"),), _KUBEFLOW_LABELS)


def _ray(cluster: str, spec: str, *more: Role) -> OperatorKind:
    roles = Role(f"{cluster}.headGroupSpec", "headgroup"), Role(f"{cluster}.workerGroupSpecs.*", default_replicas=0)
    labels = {"ray.io/group": "{role}"} | ({"ray.io/cluster": "{name}"} if cluster == "spec" else {})
    return OperatorKind(("ray.io/v1", "ray.io/v1alpha1"), spec, (*roles, *more), labels, _add_ray_containers)


def _add_ray_containers(raw: Raw) -> None:
    """The autoscaler runs beside the head, and a RayJob is by default submitted by a pod of its own."""
    spec = raw["spec"]
    cluster = spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec
    head = dig(cluster, "headGroupSpec", "template", "spec", "containers")
    if head and cluster.get("enableInTreeAutoscaling"):
        resources = dig(cluster, "autoscalerOptions", "resources") or {"limits": {"cpu": "500m", "memory": "512Mi"}}
        head.append({"name": "autoscaler", "image": head[0].get("image"), "resources": resources})
    if raw["kind"] == "RayJob" and spec.get("submissionMode", "K8sJobMode") == "K8sJobMode":
        resources = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
        container = {"name": "ray-job-submitter", "image": dig(head, 0, "image") or "ray", "resources": resources}
        spec.setdefault("submitterPodTemplate", {"spec": {"containers": [container]}})
    else:
        spec.pop("submitterPodTemplate", None)


def _pass_on_to_tasks(job: Raw) -> None:
    spec = job["spec"]
    for task in spec.get("tasks", ()):
        pod = task["template"]["spec"]
        pod.setdefault("schedulerName", spec.get("schedulerName") or "volcano")
        if spec.get("priorityClassName"):
            pod.setdefault("priorityClassName", spec["priorityClassName"])


_KUBEFLOW_LABELS = {"training.kubeflow.org/job-name": "{name}", "training.kubeflow.org/replica-type": "{role}"}
_TRAINER = ("trainer.kubeflow.org/v1alpha1",)
_RUNTIME = "mlPolicy:MLPolicy podGroupPolicy:PodGroupPolicy template:JobSetTemplate"
OPERATOR_KINDS = {
    "PyTorchJob": _kubeflow("pytorchReplicaSpecs", "elasticPolicy:any nprocPerNode:any"),
    "TFJob": _kubeflow("tfReplicaSpecs", "enableDynamicWorker:bool successPolicy"),
    "XGBoostJob": _kubeflow("xgbReplicaSpecs"),
    "PaddleJob": _kubeflow("paddleReplicaSpecs", "elasticPolicy:any"),
    "JAXJob": _kubeflow("jaxReplicaSpecs"),
    "MPIJob": OperatorKind(
        ("kubeflow.org/v2beta1", "kubeflow.org/v1"),
        "mpiReplicaSpecs:MPIReplicaSpecs slotsPerWorker:int32 runLauncherAsWorker:bool runPolicy:RunPolicy "
        "sshAuthMountPath launcherCreationPolicy mpiImplementation cleanPodPolicy mainContainer",
        (Role("spec.mpiReplicaSpecs.Launcher", "launcher"), Role("spec.mpiReplicaSpecs.Worker", "worker", 0)),
        {
            "training.kubeflow.org/job-name": "{name}",
            "training.kubeflow.org/job-role": "{role}",
            "training.kubeflow.org/operator-name": "mpi-operator",
        },
    ),
    "RayCluster": _ray("spec", "+RayClusterParts"),
    "RayJob": _ray(
        "spec.rayClusterSpec",
        "rayClusterSpec:RayClusterParts submitterPodTemplate:PodTemplateSpec submissionMode suspend:bool managedBy "
        "activeDeadlineSeconds:int32 backoffLimit:int32 clusterSelector:any deletionStrategy:any entrypoint jobId "
        "entrypointNumCpus:any entrypointNumGpus:any entrypointResources metadata:any preRunningDeadlineSeconds:int32 "
        "runtimeEnvYAML shutdownAfterJobFinishes:bool submitterConfig:any ttlSecondsAfterFinished:int32",
        Role("spec", "submitter", template="submitterPodTemplate"),
    ),
    "RayService": _ray(
        "spec.rayClusterConfig",
        "rayClusterConfig:RayClusterParts suspend:bool managedBy serveConfigV2 serveService:any upgradeStrategy:any "
        "deploymentUnhealthySecondThreshold:int32 serviceUnhealthySecondThreshold:int32 "
        "excludeHeadPodFromServeSvc:bool rayClusterDeletionDelaySeconds:int32",
    ),
    "VolcanoJob": OperatorKind(
        ("batch.volcano.sh/v1alpha1",),
        "tasks:[VolcanoTask] minAvailable:int32 schedulerName priorityClassName queue volumes:any policies:any "
        "plugins:any runningEstimate:any maxRetry:int32 minSuccess:int32 ttlSecondsAfterFinished:int32 "
        "networkTopology:any",
        (Role("spec.tasks.*", default_replicas=0),),
        {"volcano.sh/job-name": "{name}", "volcano.sh/task-spec": "{role}"},
        _pass_on_to_tasks,
    ),
    # A TrainJob's pods are in its runtime (`train_jobs.py`), and a ComputeDomain makes only a claim template.
    "TrainJob": OperatorKind(
        _TRAINER,
        "runtimeRef:RuntimeRef trainer:Trainer suspend:bool managedBy activeDeadlineSeconds:int64 initializer:any "
        "runtimePatches:[any] podTemplateOverrides:[any] podSpecOverrides:[any] labels:any annotations:any",
    ),
    "TrainingRuntime": OperatorKind(_TRAINER, _RUNTIME),
    "ClusterTrainingRuntime": OperatorKind(_TRAINER, _RUNTIME),
    "ComputeDomain": OperatorKind(("resource.nvidia.com/v1beta1",), "numNodes:int32 channel:ComputeDomainChannel"),
}
RUNTIME_KINDS = ("ClusterTrainingRuntime", "TrainingRuntime")
_PARTS = {
    "ReplicaSpec": "replicas:int32 template:PodTemplateSpec restartPolicy",
    "MPIReplicaSpecs": "Launcher:ReplicaSpec Worker:ReplicaSpec",
    "RunPolicy": (
        "suspend:bool schedulingPolicy:GangPolicy managedBy activeDeadlineSeconds:int64 backoffLimit:int32 "
        "cleanPodPolicy ttlSecondsAfterFinished:int32 ..."
    ),
    "GangPolicy": "minAvailable:int32 minResources:any priorityClass queue scheduleTimeoutSeconds:int32 ...",
    "RayClusterParts": (
        "headGroupSpec:RayHead workerGroupSpecs:[RayWorkers] suspend:bool managedBy enableInTreeAutoscaling:bool "
        "autoscalerOptions:RayAutoscaler rayVersion authOptions:any gcsFaultToleranceOptions:any networkPolicy:any "
        "headServiceAnnotations:any historyServerOptions:any tlsOptions:any upgradeStrategy:any ..."
    ),
    "RayAutoscaler": (
        "resources:ResourceRequirements image imagePullPolicy securityContext:any idleTimeoutSeconds:int32 "
        "upscalingMode version env:any envFrom:any volumeMounts:any command:any args:any ..."
    ),
    "RayHead": (
        "template:PodTemplateSpec rayStartParams:any resources:any labels:any serviceType headService:any "
        "enableIngress:bool ingressOptions:any ..."
    ),
    "RayWorkers": (
        "groupName template:PodTemplateSpec replicas:int32 minReplicas:int32 maxReplicas:int32 numOfHosts:int32 "
        "suspend:bool rayStartParams:any resources:any labels:any scaleStrategy:any idleTimeoutSeconds:int32 "
        "priority:int32 ..."
    ),
    "VolcanoTask": (
        "name template:PodTemplateSpec replicas:int32 minAvailable:int32 policies:any topologyPolicy maxRetry:int32 "
        "dependsOn:any partitionPolicy:any ..."
    ),
    "RuntimeRef": "name kind apiGroup",
    "Trainer": (
        "numNodes:int32 resourcesPerNode:ResourceRequirements numProcPerNode:any image command:any args:any env:any ..."
    ),
    "MLPolicy": "numNodes:int32 mpi:MPIPolicy torch:any flux:any jax:any xgboost:any ...",
    "MPIPolicy": "runLauncherAsNode:bool numProcPerNode:any mpiImplementation sshAuthMountPath ...",
    "PodGroupPolicy": "coscheduling:GangPlugin volcano:GangPlugin ...",
    "GangPlugin": "scheduleTimeoutSeconds:int32 networkTopology:any ...",
    "JobSetTemplate": "metadata:ObjectMeta spec:JobSetSpec",
    "ComputeDomainChannel": "resourceClaimTemplate:LocalObjectReference allocationMode ...",
}


def shapes() -> dict[str, str]:
    """A cluster may have a newer definition of a kind, so each spec may have more fields."""
    specs = {f"{name}Spec": f"{kind.spec} ..." for name, kind in OPERATOR_KINDS.items()}
    return _PARTS | specs | {name: f"spec:{name}Spec" for name in OPERATOR_KINDS}
