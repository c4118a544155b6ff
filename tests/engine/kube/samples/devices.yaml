# Valid in Kubernetes 1.34 with its DRA gates on.
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: train, labels: {team: ml}, annotations: {example.com/note: hello}}
spec:
  devices:
    requests:
    - name: gpu
      exactly:
        deviceClassName: gpu.example.com
        allocationMode: ExactCount
        count: 2
        adminAccess: false
        selectors:
        - cel: {expression: 'device.driver == "gpu.example.com"'}
        tolerations:
        - {key: example.com/hot, operator: Equal, value: very, effect: NoExecute, tolerationSeconds: 5}
        - {operator: Exists}
        capacity: {requests: {memory: 10Gi}}
    - name: nic
      firstAvailable:
      - {name: fast, deviceClassName: nic.example.com, allocationMode: All}
      - {name: slow, deviceClassName: nic.example.com, count: 2, tolerations: [{key: old}]}
    constraints:
    - {requests: [gpu, nic/fast], matchAttribute: example.com/numa}
    - {requests: [gpu], distinctAttribute: example.com/root}
    config:
    - {requests: [gpu], opaque: {driver: gpu.example.com, parameters: {mode: shared}}}
---
apiVersion: resource.k8s.io/v1beta1
kind: ResourceClaimTemplate
metadata: {name: old}
spec:
  metadata: {labels: {team: ml}}
  spec:
    devices:
      requests:
      - name: gpu
        deviceClassName: gpu.example.com
        count: 2
        selectors: [{cel: {expression: "true"}}]
        tolerations: [{key: old, operator: Exists}]
      - name: nic
        firstAvailable: [{name: any, deviceClassName: nic.example.com}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  extendedResourceName: example.com/gpu
  selectors: [{cel: {expression: 'device.driver == "gpu.example.com"'}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {mode: whole}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: rack}
spec:
  driver: gpu.example.com
  pool: {name: hall/rack, generation: 1, resourceSliceCount: 1}
  perDeviceNodeSelection: true
  sharedCounters:
  - {name: card, counters: {memory: {value: 80Gi}}}
  devices:
  - name: gpu-0
    nodeName: node-a
    attributes:
      index: {int: 0}
      example.com/model: {string: H100}
      driver: {version: 1.2.3}
      healthy: {bool: true}
    consumesCounters:
    - {counterSet: card, counters: {memory: {value: 40Gi}}}
    taints: [{key: example.com/hot, value: very, effect: NoSchedule}]
    bindsToNode: true
    bindingConditions: [Attached]
    bindingFailureConditions: [Failed]
  - name: nic-0
    nodeSelector:
      nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: In, values: [one]}]}]
    allowMultipleAllocations: true
    capacity:
      bandwidth: {value: 100, requestPolicy: {default: 20, validRange: {min: 10, max: 50, step: 10}}}
      queues: {value: 8, requestPolicy: {default: 1, validValues: [1, 2, 4]}}
  - {name: fabric, allNodes: true}
---
apiVersion: resource.k8s.io/v1beta1
kind: ResourceSlice
metadata: {name: node-b}
spec:
  driver: gpu.example.com
  pool: {name: node-b, resourceSliceCount: 1}
  nodeName: node-b
  allNodes: false
  devices:
  - name: gpu-0
    basic:
      attributes: {index: {int: 0}}
      capacity: {memory: {value: 80Gi}}
---
apiVersion: resource.k8s.io/v1alpha3
kind: DeviceTaintRule
metadata: {name: drain}
spec:
  deviceSelector: {driver: gpu.example.com, pool: node-b, device: gpu-0, deviceClassName: gpu.example.com}
  taint: {key: example.com/drain, value: soon, effect: NoExecute}
