"""The fields of controllers and the other kinds of a what-if, written as in `pod_fields`.

Custom resources end in `...`, because the cluster may have a newer definition of them.
"""

FIELDS = {
    "Deployment": "spec:DeploymentSpec",
    "DeploymentSpec": (
        "minReadySeconds:int32 paused:bool progressDeadlineSeconds:int32 replicas:int32 revisionHistoryLimit:int32 "
        "selector:LabelSelector strategy:DeploymentStrategy template:PodTemplateSpec"
    ),
    "DeploymentStrategy": "rollingUpdate:RollingUpdateDeployment type",
    "RollingUpdateDeployment": "maxSurge:intstr maxUnavailable:intstr",
    "PodTemplateSpec": "metadata:ObjectMeta spec:PodSpec",
    "ReplicaSet": "spec:ReplicaSetSpec",
    "ReplicaSetSpec": "minReadySeconds:int32 replicas:int32 selector:LabelSelector template:PodTemplateSpec",
    "StatefulSet": "spec:StatefulSetSpec",
    "StatefulSetSpec": (
        "minReadySeconds:int32 ordinals:StatefulSetOrdinals "
        "persistentVolumeClaimRetentionPolicy:StatefulSetPersistentVolumeClaimRetentionPolicy podManagementPolicy "
        "replicas:int32 revisionHistoryLimit:int32 selector:LabelSelector serviceName template:PodTemplateSpec "
        "updateStrategy:StatefulSetUpdateStrategy volumeClaimTemplates:[PersistentVolumeClaim]"
    ),
    "StatefulSetOrdinals": "start:int32",
    "StatefulSetPersistentVolumeClaimRetentionPolicy": "whenDeleted whenScaled",
    "StatefulSetUpdateStrategy": "rollingUpdate:RollingUpdateStatefulSetStrategy type",
    "RollingUpdateStatefulSetStrategy": "maxUnavailable:intstr partition:int32",
    "PersistentVolumeClaim": "metadata:ObjectMeta spec:PersistentVolumeClaimSpec apiVersion kind status:any",
    "CronJob": "spec:CronJobSpec",
    "CronJobSpec": (
        "concurrencyPolicy failedJobsHistoryLimit:int32 jobTemplate:JobTemplateSpec schedule "
        "startingDeadlineSeconds:int64 successfulJobsHistoryLimit:int32 suspend:bool timeZone"
    ),
    "JobTemplateSpec": "metadata:ObjectMeta spec:JobSpec",
    "JobSpec": (
        "activeDeadlineSeconds:int64 backoffLimit:int32 backoffLimitPerIndex:int32 completionMode completions:int32 "
        "managedBy manualSelector:bool maxFailedIndexes:int32 parallelism:int32 podFailurePolicy:PodFailurePolicy "
        "podReplacementPolicy selector:LabelSelector successPolicy:SuccessPolicy suspend:bool "
        "template:PodTemplateSpec ttlSecondsAfterFinished:int32"
    ),
    "PodFailurePolicy": "rules:[PodFailurePolicyRule]",
    "PodFailurePolicyRule": (
        "action onExitCodes:PodFailurePolicyOnExitCodesRequirement "
        "onPodConditions:[PodFailurePolicyOnPodConditionsPattern]"
    ),
    "PodFailurePolicyOnExitCodesRequirement": "containerName operator values:[int32]",
    "PodFailurePolicyOnPodConditionsPattern": "status type",
    "SuccessPolicy": "rules:[SuccessPolicyRule]",
    "SuccessPolicyRule": "succeededCount:int32 succeededIndexes",
    "NodeSpec": "configSource:NodeConfigSource externalID podCIDR podCIDRs:[str] providerID",
    "NodeConfigSource": "configMap:ConfigMapNodeConfigSource",
    "ConfigMapNodeConfigSource": "kubeletConfigKey name namespace resourceVersion uid",
    "Taint": "timeAdded:time",
    "Namespace": "spec:NamespaceSpec",
    "NamespaceSpec": "finalizers:[str]",
    "RuntimeClass": "handler",
    "Job": "spec:JobSpec",
    "JobSet": "spec:JobSetSpec",
    "JobSetSpec": (
        "replicatedJobs:[ReplicatedJob] network:any successPolicy:any failurePolicy:any startupPolicy:any "
        "suspend:bool coordinator:any managedBy ttlSecondsAfterFinished:int32 volumeClaimPolicies:any ..."
    ),
    "ReplicatedJob": "name template:JobTemplateSpec replicas:int32 groupName dependsOn:any ...",
    "LeaderWorkerSet": "spec:LeaderWorkerSetSpec",
    "LeaderWorkerSetSpec": (
        "replicas:int32 leaderWorkerTemplate:LeaderWorkerTemplate rolloutStrategy:any startupPolicy networkConfig:any "
        "..."
    ),
    "LeaderWorkerTemplate": (
        "leaderTemplate:PodTemplateSpec workerTemplate:PodTemplateSpec size:int32 restartPolicy subGroupPolicy:any "
        "volumeClaimTemplates:[PersistentVolumeClaim] persistentVolumeClaimRetentionPolicy:any ..."
    ),
    "MPIJob": "spec:MPIJobSpec",
    "MPIJobSpec": (
        "mpiReplicaSpecs:MPIReplicaSpecs slotsPerWorker:int32 runLauncherAsWorker:bool runPolicy:any sshAuthMountPath "
        "launcherCreationPolicy mpiImplementation cleanPodPolicy mainContainer ..."
    ),
    "MPIReplicaSpecs": "Launcher:MPIReplicaSpec Worker:MPIReplicaSpec",
    "MPIReplicaSpec": "replicas:int32 template:PodTemplateSpec restartPolicy",
    "NodeStatus": (
        "addresses:any config:any daemonEndpoints:any declaredFeatures:any features:any images:any phase "
        "runtimeHandlers:any volumesAttached:any volumesInUse:any"
    ),
    "NodeSystemInfo": (
        "architecture bootID containerRuntimeVersion kernelVersion kubeProxyVersion machineID operatingSystem osImage "
        "swap:any systemUUID"
    ),
    "Condition": "lastHeartbeatTime:time",
    "DeviceConstraint": "cel:CELDeviceSelector",
}
