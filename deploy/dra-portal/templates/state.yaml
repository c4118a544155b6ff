{{- if .Values.portal.enabled }}
{{- $name := include "portal.name" . }}
{{- if not (or (include "portal.scales" .) .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels: {{- include "portal.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .Values.persistence.size }}}}
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ . }}
  {{- end }}
{{- else if and .Values.databaseUrl (not .Values.existingSecret) }}
{{- $stored := dig "data" "DRA_PORTAL_SECRET_KEY" "" (lookup "v1" "Secret" .Release.Namespace $name) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "portal.labels" . | nindent 4 }}
data:
  DATABASE_URL: {{ b64enc .Values.databaseUrl }}
  REDIS_URL: {{ b64enc .Values.redisUrl }}
  DRA_PORTAL_SECRET_KEY: {{ $stored | default (randAlphaNum 64 | b64enc) }}
{{- end }}
{{- end }}
