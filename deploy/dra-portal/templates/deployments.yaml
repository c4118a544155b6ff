{{- if .Values.portal.enabled }}
{{- $name := include "portal.name" . }}
{{- $scales := include "portal.scales" . }}
{{- $pulls := include "portal.pulls" . }}
{{- $replicas := ternary (dict "web" .Values.web.replicas "worker" .Values.worker.replicas "beat" 1) (dict "web" 1) (not (empty $scales)) }}
{{- range $component, $count := $replicas }}
{{- $collects := and $pulls (or (not $scales) (eq $component "worker")) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $component }}
  labels: {{- include "portal.labels" $ | nindent 4 }}
spec:
  replicas: {{ $count }}
  {{- if not $scales }}
  strategy: {type: Recreate}  # SQLite's volume is for one pod
  {{- end }}
  selector:
    matchLabels: {{- include "portal.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels: {{- include "portal.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
      annotations:
        checksum/addresses: {{ print $.Values.databaseUrl $.Values.redisUrl | sha256sum | trunc 8 | quote }}
    spec:
      {{- include "portal.pod" $ | nindent 6 }}
      {{- if $collects }}
      serviceAccountName: {{ $name }}-collector
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      terminationGracePeriodSeconds: 60
      initContainers:
        - name: migrate
          args: [prepare]
          {{- include "portal.process" $ | nindent 10 }}
      containers:
        - name: {{ $component }}
          {{- include "portal.process" $ | nindent 10 }}
          {{- if eq $component "web" }}
          args: [{{ if $scales }}web{{ else }}serve{{ end }}, --host, 0.0.0.0, --port, "8000"]
          ports: [{name: http, containerPort: 8000}]
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          {{- else }}
          args: [{{ $component }}]
          livenessProbe:
            exec: {command: [dra-portal, alive, {{ $component }}]}
          {{- end }}
            initialDelaySeconds: 60
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 6
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: data
          {{- if $scales }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ $.Values.persistence.existingClaim | default $name }}}
          {{- end }}
        {{- if $pulls }}
        - {name: clusters, configMap: {name: {{ $name }}-clusters}}
        {{- end }}
{{- end }}
{{- end }}
