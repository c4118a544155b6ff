# Pushes a snapshot every ten minutes. Apply rbac.yaml first, set the three values marked below, and make the Secret:
#   dra-portal token USER --scope upload --cluster NAME |
#     kubectl -n dra-portal create secret generic dra-portal-token --from-file=token=/dev/stdin
apiVersion: batch/v1
kind: CronJob
metadata:
  name: dra-portal-collector
  namespace: dra-portal
spec:
  schedule: "*/10 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      backoffLimit: 0  # the collector retries by itself
      activeDeadlineSeconds: 1200
      template:
        metadata:
          labels:
            app.kubernetes.io/name: dra-portal-collector
        spec:
          serviceAccountName: dra-portal-collector
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: collect
              image: dra-portal:latest  # set: the image that you built from the Dockerfile
              command: [dra-portal, collect]
              args:
                - --in-cluster
                - --push=https://dra-portal.example.com  # set: the portal's address
                - --cluster=production  # set: this cluster's name in the portal
                - --token-file=/etc/dra-portal/token
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {memory: 2Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - {name: token, mountPath: /etc/dra-portal, readOnly: true}
          volumes:
            - name: token
              secret:
                secretName: dra-portal-token
                defaultMode: 0440
