"""The fields of a Pod in Kubernetes 1.34 to 1.36.

Only what the typed objects lack, or type more loosely, is listed. A word is `field` for a string or `field:type`;
`+Name` takes in the fields of an earlier type.
"""

FIELDS = {
    "ObjectMeta": (
        "creationTimestamp:time deletionGracePeriodSeconds:int64 deletionTimestamp:time generation:int64 "
        "managedFields:[ManagedFieldsEntry] resourceVersion selfLink"
    ),
    "ManagedFieldsEntry": "apiVersion fieldsType fieldsV1:any manager operation subresource time:time",
    "OwnerReference": "blockOwnerDeletion:bool",
    "PodSpec": (
        "activeDeadlineSeconds:int64 automountServiceAccountToken:bool dnsConfig:PodDNSConfig dnsPolicy "
        "enableServiceLinks:bool ephemeralContainers:[EphemeralContainer] hostAliases:[HostAlias] hostIPC:bool "
        "hostPID:bool hostUsers:bool hostname hostnameOverride imagePullSecrets:[LocalObjectReference] os:PodOS "
        "preemptionPolicy priority:int32 readinessGates:[PodReadinessGate] restartPolicy "
        "securityContext:PodSecurityContext serviceAccount serviceAccountName setHostnameAsFQDN:bool "
        "shareProcessNamespace:bool subdomain terminationGracePeriodSeconds:int64 workloadRef:any"
    ),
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
    "HTTPGetAction": "host httpHeaders:[HTTPHeader] path port:intstr scheme",
    "HTTPHeader": "name value",
    "SleepAction": "seconds:int64",
    "TCPSocketAction": "host port:intstr",
    "Probe": (
        "exec:ExecAction failureThreshold:int32 grpc:GRPCAction httpGet:HTTPGetAction initialDelaySeconds:int32 "
        "periodSeconds:int32 successThreshold:int32 tcpSocket:TCPSocketAction terminationGracePeriodSeconds:int64 "
        "timeoutSeconds:int32"
    ),
    "GRPCAction": "port:int32 service",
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
    "VolumeMount": "mountPath mountPropagation name readOnly:bool recursiveReadOnly subPath subPathExpr",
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
    "ConfigMapSource": "defaultMode:int32 items:[KeyToPath] name optional:bool",
    "KeyToPath": "key mode:int32 path",
    "CSISource": "driver fsType nodePublishSecretRef:LocalObjectReference readOnly:bool volumeAttributes:{str}",
    "DownwardAPISource": "defaultMode:int32 items:[DownwardAPIVolumeFile]",
    "DownwardAPIVolumeFile": "fieldRef:ObjectFieldSelector mode:int32 path resourceFieldRef:ResourceFieldSelector",
    "EmptyDirSource": "medium sizeLimit:quantity",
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
    "ProjectedSource": "defaultMode:int32 sources:[VolumeProjection]",
    "VolumeProjection": (
        "clusterTrustBundle:ClusterTrustBundleProjection configMap:ConfigMapProjection "
        "downwardAPI:DownwardAPIProjection podCertificate:PodCertificateProjection secret:SecretProjection "
        "serviceAccountToken:ServiceAccountTokenProjection"
    ),
    "ClusterTrustBundleProjection": "labelSelector:LabelSelector name optional:bool path signerName",
    "ConfigMapProjection": "items:[KeyToPath] name optional:bool",
    "DownwardAPIProjection": "items:[DownwardAPIVolumeFile]",
    "PodCertificateProjection": (
        "certificateChainPath credentialBundlePath keyPath keyType maxExpirationSeconds:int32 signerName "
        "userAnnotations:{str}"
    ),
    "SecretProjection": "items:[KeyToPath] name optional:bool",
    "ServiceAccountTokenProjection": "audience expirationSeconds:int64 path",
    "QuobyteSource": "group readOnly:bool registry tenant user volume",
    "RBDSource": "fsType image keyring monitors:[str] pool readOnly:bool secretRef:LocalObjectReference user",
    "ScaleIOSource": (
        "fsType gateway protectionDomain readOnly:bool secretRef:LocalObjectReference sslEnabled:bool storageMode "
        "storagePool system volumeName"
    ),
    "SecretSource": "defaultMode:int32 items:[KeyToPath] optional:bool secretName",
    "StorageOSSource": "fsType readOnly:bool secretRef:LocalObjectReference volumeName volumeNamespace",
    "VsphereVirtualDiskSource": "fsType storagePolicyID storagePolicyName volumePath",
}
