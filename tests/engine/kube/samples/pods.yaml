# Valid in Kubernetes 1.34.
apiVersion: v1
kind: Pod
metadata: {name: trainer, labels: {app: trainer, run: one}}
spec:
  nodeSelector: {example.com/pool: gpu}
  restartPolicy: Never
  schedulingGates: [{name: example.com/hold}]
  resources: {requests: {cpu: 4}, limits: {cpu: 8, memory: 8Gi}}
  resourceClaims:
  - {name: gpu, resourceClaimName: train}
  - {name: nic, resourceClaimTemplateName: old}
  initContainers:
  - {name: proxy, image: proxy, restartPolicy: Always, resources: {requests: {cpu: 500m}}}
  containers:
  - name: main
    image: trainer
    command: [train]
    env: [{name: MODE, value: fast}]
    ports: [{name: http, containerPort: 80, hostPort: 8080, protocol: TCP}]
    volumeMounts: [{name: scratch, mountPath: /scratch}]
    resources:
      requests: {cpu: 1, memory: 1Gi, example.com/fpga: 1}
      limits: {cpu: 2, example.com/fpga: 1, hugepages-2Mi: 4Mi, deviceclass.resource.kubernetes.io/gpu.example.com: 1}
      claims: [{name: gpu, request: gpu}, {name: nic}]
  volumes: [{name: scratch, emptyDir: {}}]
  tolerations:
  - {key: gpu, operator: Equal, value: "yes", effect: NoExecute, tolerationSeconds: 30}
  - {operator: Exists}
  topologySpreadConstraints:
  - maxSkew: 1
    minDomains: 2
    topologyKey: zone
    whenUnsatisfiable: DoNotSchedule
    nodeTaintsPolicy: Honor
    labelSelector: {matchLabels: {app: trainer}}
    matchLabelKeys: [run]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: zone, operator: In, values: [a]}, {key: cores, operator: Gt, values: ["8"]}]
          matchFields: [{key: metadata.name, operator: NotIn, values: [node-c]}]
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: spot, operator: Exists}]}}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        namespaces: [ml]
        namespaceSelector: {matchLabels: {team: ml}}
        labelSelector: {matchExpressions: [{key: app, operator: In, values: [trainer]}]}
        matchLabelKeys: [run]
        mismatchLabelKeys: [tenant]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: serve}
spec:
  replicas: 3
  selector: {matchLabels: {app: serve}}
  template:
    metadata: {labels: {app: serve}}
    spec:
      hostNetwork: true
      containers: [{name: main, image: serve, ports: [{containerPort: 80}]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  replicas: 2
  ordinals: {start: 5}
  selector: {matchExpressions: [{key: app, operator: In, values: [store]}]}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  template:
    metadata: {labels: {app: store}}
    spec:
      containers: [{name: main, image: store, volumeMounts: [{name: data, mountPath: /data}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {generateName: sweep-}
spec:
  parallelism: 8
  completions: 4
  completionMode: Indexed
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: sweep}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: 0 3 * * *
  jobTemplate:
    spec:
      parallelism: 2
      template:
        spec: {restartPolicy: OnFailure, containers: [{name: main, image: report}]}
