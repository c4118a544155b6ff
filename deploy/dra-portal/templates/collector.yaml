{{- $name := include "portal.name" . }}
{{- if include "portal.pulls" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-clusters
  labels: {{- include "portal.labels" . | nindent 4 }}
data:
  clusters.yaml: |
    clusters: [{name: {{ toJson .Values.collector.cluster }}, inCluster: true, every: {{ toJson .Values.collector.every }}}]
{{- else if .Values.collector.enabled }}
{{- $push := .Values.collector.push }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}-collector
  labels: {{- include "portal.labels" . | nindent 4 }}
spec:
  schedule: {{ quote $push.schedule }}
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
          labels: {{- include "portal.labels" . | nindent 12 }}
            app.kubernetes.io/component: collector
        spec:
          {{- include "portal.pod" . | nindent 10 }}
          serviceAccountName: {{ $name }}-collector
          restartPolicy: Never
          containers:
            - name: collect
              {{- include "portal.container" . | nindent 14 }}
              args:
                - collect
                - --in-cluster
                - {{ print "--push=" (required "Without the portal, the collector needs collector.push.url." $push.url) | toJson }}
                - {{ print "--cluster=" .Values.collector.cluster | toJson }}
                - --token-file=/etc/dra-portal/token
              resources: {{ toJson $push.resources }}
              volumeMounts: [{name: token, mountPath: /etc/dra-portal, readOnly: true}]
          volumes:
            - {name: token, secret: {secretName: {{ $push.tokenSecret }}, defaultMode: 0440}}
{{- end }}
