{{- if .Values.webhook.enabled }}
{{- $url := include "portal.url" . }}
{{- if not (hasPrefix "https://" $url) }}{{ fail "The webhook needs an https address: set portal.url, or ingress.tlsSecret." }}{{ end }}
{{- $address := print $url "/admission/" (required "Make the webhook's secret in the portal, and set webhook.secret." .Values.webhook.secret) }}
{{- $trust := ternary (dict "caBundle" (b64enc .Values.webhook.caBundle)) dict (not (empty .Values.webhook.caBundle)) }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: dra-portal}
webhooks:
- name: mutate.policies.dra-portal.io
  clientConfig: {{ merge (dict "url" (print $address "/mutate")) $trust | toJson }}
  rules:
  - apiGroups: ['']
    apiVersions: [v1]
    operations: [CREATE]
    resources: [pods]
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, {{ quote .Release.Namespace }}]
  failurePolicy: {{ .Values.webhook.failurePolicy }}
  sideEffects: NoneOnDryRun
  timeoutSeconds: 5
  admissionReviewVersions: [v1]
  reinvocationPolicy: IfNeeded
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: dra-portal}
webhooks:
- name: validate.policies.dra-portal.io
  clientConfig: {{ merge (dict "url" (print $address "/validate")) $trust | toJson }}
  rules:
  - apiGroups: ['']
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [pods]
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, {{ quote .Release.Namespace }}]
  failurePolicy: {{ .Values.webhook.failurePolicy }}
  sideEffects: NoneOnDryRun
  timeoutSeconds: 5
  admissionReviewVersions: [v1]
  matchConditions:
  - {name: changes-placement, expression: 'request.operation != ''UPDATE'' || object.spec.?tolerations != oldObject.spec.?tolerations
      || object.spec.?nodeSelector != oldObject.spec.?nodeSelector || object.spec.?affinity != oldObject.spec.?affinity'}
- name: learn.policies.dra-portal.io
  clientConfig: {{ merge (dict "url" (print $address "/validate")) $trust | toJson }}
  rules:
  - apiGroups: ['']
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [namespaces]
  - apiGroups: [resource.k8s.io]
    apiVersions: [v1]
    operations: [CREATE]
    resources: [resourceclaims, resourceclaimtemplates]
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, {{ quote .Release.Namespace }}]
  failurePolicy: {{ .Values.webhook.failurePolicy }}
  sideEffects: NoneOnDryRun
  timeoutSeconds: 5
  admissionReviewVersions: [v1]
{{- end }}
