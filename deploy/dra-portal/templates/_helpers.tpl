{{- define "portal.name" -}}
{{- ternary .Release.Name (printf "%s-dra-portal" .Release.Name) (contains "dra-portal" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "portal.selector" -}}
app.kubernetes.io/name: dra-portal
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "portal.labels" -}}
{{ include "portal.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Not empty if the portal runs on PostgreSQL and Redis. */}}
{{- define "portal.scales" -}}
{{- if ne (empty .Values.databaseUrl) (empty .Values.redisUrl) }}{{ fail "Give both databaseUrl and redisUrl, or neither." }}{{ end }}
{{- if or .Values.databaseUrl .Values.existingSecret }}true{{ end }}
{{- end }}

{{/* Not empty if the portal's own workers collect this cluster. */}}
{{- define "portal.pulls" -}}
{{- if and .Values.portal.enabled .Values.collector.enabled (not .Values.collector.push.url) }}true{{ end }}
{{- end }}

{{- define "portal.url" -}}
{{- if .Values.portal.url }}{{ trimSuffix "/" .Values.portal.url }}
{{- else if .Values.ingress.enabled }}{{ if .Values.ingress.tlsSecret }}https{{ else }}http{{ end }}://{{ .Values.ingress.host }}
{{- end }}
{{- end }}

{{- define "portal.pod" -}}
# Kubernetes would otherwise set variables named DRA_PORTAL_* for the Service.
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
{{- end }}

{{- define "portal.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [dra-portal]
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What every container of the portal itself has. */}}
{{- define "portal.process" -}}
{{- $name := include "portal.name" . }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := list $name $service (print $service ".svc") (print $service ".svc.cluster.local") .Values.ingress.host }}
{{- $env := dict "DRA_PORTAL_HOME" "/data/home" "DRA_PORTAL_HOSTS" (join "," (compact $hosts)) "DRA_PORTAL_LOG_FORMAT" "json" }}
{{- $_ := set $env "DRA_PORTAL_URL" (include "portal.url" .) }}
{{- $_ := set $env "DRA_PORTAL_TRUSTED_PROXY" .Values.portal.trustedProxy }}
{{- if include "portal.pulls" . }}{{ $_ := set $env "DRA_PORTAL_CLUSTERS_FILE" "/etc/dra-portal/clusters.yaml" }}{{ end }}
{{- $sources := .Values.portal.envFrom }}
{{- if include "portal.scales" . }}{{ $sources = append $sources (dict "secretRef" (dict "name" (.Values.existingSecret | default $name))) }}{{ end }}
{{- include "portal.container" . }}
resources: {{ toJson .Values.portal.resources }}
envFrom: {{ toJson $sources }}
env:
{{- range $key, $value := mergeOverwrite $env .Values.portal.env }}
{{- if $value }}
  - {name: {{ $key }}, value: {{ $value | toString | toJson }}}
{{- end }}
{{- end }}
volumeMounts:
  - {name: data, mountPath: /data}
  - {name: tmp, mountPath: /tmp}
{{- if include "portal.pulls" . }}
  - {name: clusters, mountPath: /etc/dra-portal, readOnly: true}
{{- end }}
{{- end }}
