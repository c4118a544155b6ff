{% autoescape off %}apiVersion: policy.k8s.io/v1alpha1
kind: SchedulingPolicy
metadata:
  name: {{ name }}
spec:{% if starter == "own-nodes" %}{% if not team %}
  rules:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ namespace }}}{% endif %}
  # With one value, a pod that leaves the key unset is given it.
  required:
    nodeSelectors:
      {{ key }}: [{{ value }}]{% elif starter == "gpu-cap" %}
  action: deny
  rules:
    devices:
      classNames: [{{ device_class }}]
      minCount: {{ too_many }}  # the fewest that are too many{% elif starter == "no-admin-access" %}
  action: deny
  rules:
    devices:
      adminAccess: true{% elif starter == "reserved-priority" %}
  action: deny
  rules:
    priorityClassNames: [{{ priority_class }}]{% if team %}
    # Pods with this label may still use it.
    podSelector:
      matchExpressions:
        - {key: tier, operator: NotIn, values: [production]}{% else %}
    # These namespaces may still use it.
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ namespace }}]}{% endif %}{% else %}
  action: deny
  rules:{% endif %}{% endautoescape %}
