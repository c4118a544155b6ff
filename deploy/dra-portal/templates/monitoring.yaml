{{- $name := include "portal.name" . }}
{{- $labels := merge (include "portal.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: {{ $name }}, labels: {{ toJson $labels }}}
spec:
  selector:
    matchLabels: {{- include "portal.selector" . | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics}
    - port: http
      path: /metrics/clusters
      interval: 1m
      honorLabels: true  # or `namespace` would be the portal's own
      authorization: {credentials: {name: {{ .Values.monitoring.tokenSecret }}, key: token}}
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: {{ $name }}, labels: {{ toJson $labels }}}
spec: {{ .Files.Get "files/alerts.yaml" | fromYaml | toJson }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}-dashboard, labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}}
data:
  dra-portal.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
