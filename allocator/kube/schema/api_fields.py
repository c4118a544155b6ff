"""The fields of Pods, their controllers and the other kinds of a what-if, in Kubernetes 1.34 to 1.37.

Only what the typed objects lack, or type more loosely, is listed. A word is `field` for a string or `field:type`;
`+Name` takes in the fields of an earlier type. Custom resources end in `...`, because the cluster may have a newer
definition of them.
"""

POD_FIELDS = {
    "ObjectMeta": (
        "creationTimestamp:time deletionGracePeriodSeconds:int64 deletionTimestamp:time generation:int64 "
        "managedFields:[ManagedFieldsEntry] resourceVersion selfLink"
    ),
    "ManagedFieldsEntry": "apiVersion fieldsType fieldsV1:any manager operation subresource time:time",
    "OwnerReference": "blockOwnerDeletion:bool",
    "PodSpec": (
        "activeDeadlineSeconds:int64 automountServiceAccountToken:bool dnsConfig:PodDNSConfig dnsPolicy "
        "enableServiceLinks:bool ephemeralContainers:[EphemeralContainer] "
        "evictionResponders:[EvictionResponder] hostAliases:[HostAlias] hostIPC:bool "
        "hostPID:bool hostUsers:bool hostname hostnameOverride imagePullSecrets:[LocalObjectReference] os:PodOS "
        "preemptionPolicy priority:int32 readinessGates:[PodReadinessGate] restartPolicy "
        "securityContext:PodSecurityContext serviceAccount serviceAccountName setHostnameAsFQDN:bool "
        "shareProcessNamespace:bool subdomain terminationGracePeriodSeconds:int64"
    ),
    "EvictionResponder": "name priority:int32",
    "PreferredSchedulingTerm": "weight:int32",
    "WeightedPodAffinityTerm": "weight:int32",
    "Container": (
        "args:[str] command:[str] env:[EnvVar] envFrom:[EnvFromSource] image imagePullPolicy lifecycle:Lifecycle "
        "livenessProbe:Probe readinessProbe:Probe resizePolicy:[ContainerResizePolicy] "
        "restartPolicyRules:[ContainerRestartRule] securityContext:SecurityContext startupProbe:Probe stdin:bool "
        "stdinOnce:bool terminationMessagePath terminationMessagePolicy tty:bool volumeDevices:[VolumeDevice] "
        "volumeMounts:[VolumeMount] workingDir"
    ),
    "EnvVar": "name value valueFrom:EnvVarSource",
    "EnvVarSource": (
        "configMapKeyRef:ConfigMapKeySelector fieldRef:ObjectFieldSelector fileKeyRef:FileKeySelector "
        "resourceFieldRef:ResourceFieldSelector secretKeyRef:SecretKeySelector"
    ),
    "ConfigMapKeySelector": "key name optional:bool",
    "ObjectFieldSelector": "apiVersion fieldPath",
    "FileKeySelector": "key optional:bool path volumeName",
    "ResourceFieldSelector": "containerName divisor:quantity resource",
    "SecretKeySelector": "key name optional:bool",
    "EnvFromSource": "configMapRef:ConfigMapEnvSource prefix secretRef:SecretEnvSource",
    "ConfigMapEnvSource": "name optional:bool",
    "SecretEnvSource": "name optional:bool",
    "Lifecycle": "postStart:LifecycleHandler preStop:LifecycleHandler stopSignal",
    "LifecycleHandler": "exec:ExecAction httpGet:HTTPGetAction sleep:SleepAction tcpSocket:TCPSocketAction",
    "ExecAction": "command:[str]",
    "HTTPGetAction": "host httpHeaders:[HTTPHeader] path port:intstr protocol scheme",
    "HTTPHeader": "name value",
    "SleepAction": "seconds:int64",
    "TCPSocketAction": "host port:intstr",
    "Probe": (
        "exec:ExecAction failureThreshold:int32 grpc:GRPCAction httpGet:HTTPGetAction initialDelaySeconds:int32 "
        "periodSeconds:int32 successThreshold:int32 tcpSocket:TCPSocketAction terminationGracePeriodSeconds:int64 "
        "timeoutSeconds:int32"
    ),
    "GRPCAction": "mode port:int32 service",
    "ContainerPort": "containerPort:int32 hostPort:int32",
    "ContainerResizePolicy": "resourceName restartPolicy",
    "ContainerRestartRule": "action exitCodes:ContainerRestartRuleOnExitCodes",
    "ContainerRestartRuleOnExitCodes": "operator values:[int32]",
    "SecurityContext": (
        "allowPrivilegeEscalation:bool appArmorProfile:AppArmorProfile capabilities:Capabilities privileged:bool "
        "procMount readOnlyRootFilesystem:bool runAsGroup:int64 runAsNonRoot:bool runAsUser:int64 "
        "seLinuxOptions:SELinuxOptions seccompProfile:SeccompProfile windowsOptions:WindowsSecurityContextOptions"
    ),
    "AppArmorProfile": "localhostProfile type",
    "Capabilities": "add:[str] drop:[str]",
    "SELinuxOptions": "level role type user",
    "SeccompProfile": "localhostProfile type",
    "WindowsSecurityContextOptions": "gmsaCredentialSpec gmsaCredentialSpecName hostProcess:bool runAsUserName",
    "VolumeDevice": "devicePath name",
    "VolumeMount": (
        "bindMountOptions:[str] mountPath mountPropagation name readOnly:bool recursiveReadOnly subPath subPathExpr"
    ),
    "PodDNSConfig": "nameservers:[str] options:[PodDNSConfigOption] searches:[str]",
    "PodDNSConfigOption": "name value",
    "EphemeralContainer": "+Container targetContainerName",
    "HostAlias": "hostnames:[str] ip",
    "LocalObjectReference": "name",
    "PodOS": "name",
    "PodReadinessGate": "conditionType",
    "PodSecurityContext": (
        "appArmorProfile:AppArmorProfile fsGroup:int64 fsGroupChangePolicy runAsGroup:int64 runAsNonRoot:bool "
        "runAsUser:int64 seLinuxChangePolicy seLinuxOptions:SELinuxOptions seccompProfile:SeccompProfile "
        "supplementalGroups:[int64] supplementalGroupsPolicy sysctls:[Sysctl] "
        "windowsOptions:WindowsSecurityContextOptions"
    ),
    "Sysctl": "name value",
    "TopologySpreadConstraint": "maxSkew:int32 minDomains:int32",
    "Volume": (
        "awsElasticBlockStore:AWSElasticBlockStoreSource azureDisk:AzureDiskSource azureFile:AzureFileSource "
        "cephfs:CephFSSource cinder:CinderSource configMap:ConfigMapSource csi:CSISource "
        "downwardAPI:DownwardAPISource emptyDir:EmptyDirSource ephemeral:EphemeralSource fc:FCSource "
        "flexVolume:FlexSource flocker:FlockerSource gcePersistentDisk:GCEPersistentDiskSource gitRepo:GitRepoSource "
        "glusterfs:GlusterfsSource hostPath:HostPathSource image:ImageSource iscsi:ISCSISource nfs:NFSSource "
        "persistentVolumeClaim:PersistentVolumeClaimSource photonPersistentDisk:PhotonPersistentDiskSource "
        "portworxVolume:PortworxSource projected:ProjectedSource quobyte:QuobyteSource rbd:RBDSource "
        "scaleIO:ScaleIOSource secret:SecretSource storageos:StorageOSSource vsphereVolume:VsphereVirtualDiskSource"
    ),
    "AWSElasticBlockStoreSource": "fsType partition:int32 readOnly:bool volumeID",
    "AzureDiskSource": "cachingMode diskName diskURI fsType kind readOnly:bool",
    "AzureFileSource": "readOnly:bool secretName shareName",
    "CephFSSource": "monitors:[str] path readOnly:bool secretFile secretRef:LocalObjectReference user",
    "CinderSource": "fsType readOnly:bool secretRef:LocalObjectReference volumeID",
    "ConfigMapSource": "defaultMode:int32 defaultUser:int64 items:[KeyToPath] name optional:bool",
    "KeyToPath": "key mode:int32 path user:int64",
    "CSISource": "driver fsType nodePublishSecretRef:LocalObjectReference readOnly:bool volumeAttributes:{str}",
    "DownwardAPISource": "defaultMode:int32 defaultUser:int64 items:[DownwardAPIVolumeFile]",
    "DownwardAPIVolumeFile": (
        "fieldRef:ObjectFieldSelector mode:int32 path resourceFieldRef:ResourceFieldSelector user:int64"
    ),
    "EmptyDirSource": "medium mode:int32 sizeLimit:quantity",
    "EphemeralSource": "volumeClaimTemplate:PersistentVolumeClaimTemplate",
    "PersistentVolumeClaimTemplate": "metadata:ObjectMeta spec:PersistentVolumeClaimSpec",
    "PersistentVolumeClaimSpec": (
        "accessModes:[str] dataSource:TypedLocalObjectReference dataSourceRef:TypedObjectReference "
        "resources:VolumeResourceRequirements selector:LabelSelector storageClassName volumeAttributesClassName "
        "volumeMode volumeName"
    ),
    "TypedLocalObjectReference": "apiGroup kind name",
    "TypedObjectReference": "apiGroup kind name namespace",
    "VolumeResourceRequirements": "limits:{quantity} requests:{quantity}",
    "FCSource": "fsType lun:int32 readOnly:bool targetWWNs:[str] wwids:[str]",
    "FlexSource": "driver fsType options:{str} readOnly:bool secretRef:LocalObjectReference",
    "FlockerSource": "datasetName datasetUUID",
    "GCEPersistentDiskSource": "fsType partition:int32 pdName readOnly:bool",
    "GitRepoSource": "directory repository revision",
    "GlusterfsSource": "endpoints path readOnly:bool",
    "HostPathSource": "path type",
    "ImageSource": "pullPolicy reference",
    "ISCSISource": (
        "chapAuthDiscovery:bool chapAuthSession:bool fsType initiatorName iqn iscsiInterface lun:int32 portals:[str] "
        "readOnly:bool secretRef:LocalObjectReference targetPortal"
    ),
    "NFSSource": "path readOnly:bool server",
    "PersistentVolumeClaimSource": "claimName readOnly:bool",
    "PhotonPersistentDiskSource": "fsType pdID",
    "PortworxSource": "fsType readOnly:bool volumeID",
    "ProjectedSource": "defaultMode:int32 defaultUser:int64 sources:[VolumeProjection]",
    "VolumeProjection": (
        "clusterTrustBundle:ClusterTrustBundleProjection configMap:ConfigMapProjection "
        "downwardAPI:DownwardAPIProjection podCertificate:PodCertificateProjection secret:SecretProjection "
        "serviceAccountToken:ServiceAccountTokenProjection"
    ),
    "ClusterTrustBundleProjection": "labelSelector:LabelSelector name optional:bool path signerName user:int64",
    "ConfigMapProjection": "items:[KeyToPath] name optional:bool",
    "DownwardAPIProjection": "items:[DownwardAPIVolumeFile]",
    "PodCertificateProjection": (
        "certificateChainPath credentialBundlePath keyPath keyType maxExpirationSeconds:int32 signerName "
        "user:int64 userAnnotations:{str}"
    ),
    "SecretProjection": "items:[KeyToPath] name optional:bool",
    "ServiceAccountTokenProjection": "audience expirationSeconds:int64 path user:int64",
    "QuobyteSource": "group readOnly:bool registry tenant user volume",
    "RBDSource": "fsType image keyring monitors:[str] pool readOnly:bool secretRef:LocalObjectReference user",
    "ScaleIOSource": (
        "fsType gateway protectionDomain readOnly:bool secretRef:LocalObjectReference sslEnabled:bool storageMode "
        "storagePool system volumeName"
    ),
    "SecretSource": "defaultMode:int32 defaultUser:int64 items:[KeyToPath] optional:bool secretName",
    "StorageOSSource": "fsType readOnly:bool secretRef:LocalObjectReference volumeName volumeNamespace",
    "VsphereVirtualDiskSource": "fsType storagePolicyID storagePolicyName volumePath",
}
WORKLOAD_FIELDS = {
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
    "DaemonSet": "spec:DaemonSetSpec",
    "DaemonSetSpec": (
        "minReadySeconds:int32 revisionHistoryLimit:int32 selector:LabelSelector template:PodTemplateSpec "
        "updateStrategy:DeploymentStrategy"
    ),
    "CronJob": "spec:CronJobSpec",
    "CronJobSpec": (
        "concurrencyPolicy failedJobsHistoryLimit:int32 jobTemplate:JobTemplateSpec schedule "
        "startingDeadlineSeconds:int64 successfulJobsHistoryLimit:int32 suspend:bool timeZone"
    ),
    "JobTemplateSpec": "metadata:ObjectMeta spec:JobSpec",
    "JobSpec": (
        "activeDeadlineSeconds:int64 backoffLimit:int32 backoffLimitPerIndex:int32 completionMode completions:int32 "
        "managedBy manualSelector:bool maxFailedIndexes:int32 parallelism:int32 podFailurePolicy:PodFailurePolicy "
        "podReplacementPolicy scheduling:any selector:LabelSelector successPolicy:SuccessPolicy suspend:bool "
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
    "NodeStatus": (
        "addresses:any config:any daemonEndpoints:any features:any phase "
        "runtimeHandlers:any volumesAttached:any volumesInUse:any"
    ),
    "NodeSystemInfo": (
        "architecture bootID containerRuntimeVersion kernelVersion kubeProxyVersion machineID operatingSystem osImage "
        "swap:any systemUUID"
    ),
    "Condition": "lastHeartbeatTime:time",
    "DeviceConstraint": "cel:CELDeviceSelector",
}
STORAGE_FIELDS = {
    "PersistentVolumeClaim": "status:any",
    "PersistentVolumeSpec": (
        "awsElasticBlockStore:any azureDisk:any azureFile:any cephfs:any cinder:any fc:any flexVolume:any flocker:any "
        "gcePersistentDisk:any glusterfs:any hostPath:any iscsi:any local:any mountOptions:[str] nfs:any "
        "persistentVolumeReclaimPolicy photonPersistentDisk:any portworxVolume:any quobyte:any rbd:any scaleIO:any "
        "storageos:any vsphereVolume:any"
    ),
    "CSIPersistentVolumeSource": (
        "controllerExpandSecretRef:any controllerPublishSecretRef:any fsType nodeExpandSecretRef:any "
        "nodePublishSecretRef:any nodeStageSecretRef:any readOnly:bool volumeAttributes:{str}"
    ),
    "ObjectReference": "apiVersion fieldPath resourceVersion",
    "StorageClass": "allowVolumeExpansion:bool mountOptions:[str] parameters:{str} reclaimPolicy",
    "CSINodeDriver": "nodeID topologyKeys:[str]",
    "CSIDriverSpec": (
        "attachRequired:bool fsGroupPolicy nodeAllocatableUpdatePeriodSeconds:int64 podInfoOnMount:bool "
        "requiresRepublish:bool seLinuxMount:bool tokenRequests:any volumeLifecycleModes:[str] ..."
    ),
    "VolumeAttachmentSource": "inlineVolumeSpec:any",
}
