"""The demo's teams and SchedulingPolicies. None bears on the namespace default, where the examples run."""

from dra_portal.demo.hardware import NVIDIA

TEAMS = {"demo-research": ("research", "notebooks"), "demo-vision": ("vision",)}
_HEAD = "apiVersion: policy.k8s.io/v1alpha1\nkind: SchedulingPolicy\nmetadata:\n  name: {}\nspec:"
_SPECS = {
    ("gpu-cap", None): f"""
  action: deny
  rules:
    namespaceSelector:
      matchExpressions:
        - {{key: kubernetes.io/metadata.name, operator: In, values: [training, serving]}}
    devices:
      classNames: [{NVIDIA}]
      minCount: 9  # no node has more than 8
""",
    ("critical-is-for-serving", None): """
  action: deny
  rules:
    priorityClassNames: [critical]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, serving]}
""",
    ("research-reserved-nodes", "demo-research"): """
  rules:
    podSelector:
      matchLabels: {tier: priority}
  default:
    tolerations:
      - {key: example.com/reserved, operator: Equal, value: research, effect: NoSchedule}
""",
    ("vision-near-its-data", "demo-vision"): """
  default:
    nodeSelector: {topology.kubernetes.io/zone: zone-a}
""",
}
POLICIES = [(_HEAD.format(name) + spec, team) for (name, team), spec in _SPECS.items()]
"""The text of each, and the team that owns it."""
