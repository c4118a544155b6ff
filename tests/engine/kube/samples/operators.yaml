apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: pretrain}
spec:
  replicatedJobs:
  - name: driver
    template:
      spec:
        template: &pod
          spec:
            containers: [{name: main, image: trainer}]
  - name: workers
    replicas: 2
    template:
      spec: {parallelism: 2, completions: 2, template: *pod}
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: llm}
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 3
    workerTemplate:
      spec:
        containers: [{name: main, image: server}]
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: allreduce}
spec:
  mpiReplicaSpecs:
    Launcher:
      template: &pod
        spec:
          containers: [{name: main, image: mpi}]
    Worker: {replicas: 2, template: *pod}
