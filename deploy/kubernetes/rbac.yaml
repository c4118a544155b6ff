# The account that `dra-portal collect` reads a cluster as. It cannot write, and cannot read Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: dra-portal
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dra-portal-collector
  namespace: dra-portal
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dra-portal-collector
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, events]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  # For drains: whether a pod may be evicted, and whether that fails its Job.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  # For scheduling policies.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, clusterroles, rolebindings, clusterrolebindings]
    verbs: [list]
  # For Kueue. Its configuration is the only ConfigMap that can be read.
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, cohorts, resourceflavors, workloads, admissionchecks]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [get]
  # For Karpenter. DaemonSets take their share of each new node.
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dra-portal-collector
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: dra-portal-collector
subjects:
  - kind: ServiceAccount
    name: dra-portal-collector
    namespace: dra-portal
