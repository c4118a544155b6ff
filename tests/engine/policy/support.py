"""The cluster and the policies of the worked cases, and short ways to ask about them."""

from pathlib import Path

import yaml

import allocator
from benchmarks import objects as k

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
RBAC = "rbac.authorization.k8s.io/v1"
SPECS = yaml.safe_load(Path(__file__).with_name("worked.yaml").read_text())


def policy(name, spec=None):
    """With no spec, the worked cases' policy of that name."""
    spec = SPECS[name] if spec is None else yaml.safe_load(spec) if isinstance(spec, str) else spec
    return {
        "apiVersion": "policy.k8s.io/v1alpha1",
        "kind": "SchedulingPolicy",
        "metadata": {"name": name},
        "spec": spec,
    }


def deny(rules, name="p", **spec):
    return policy(name, {"action": "deny", "rules": yaml.safe_load(rules), **spec})


def within(namespace, thing):
    return thing | {"metadata": thing["metadata"] | {"namespace": namespace}}


def priority_class(name, value, **fields):
    return within("", k.kube("PriorityClass", name, "scheduling.k8s.io/v1", value=value, **fields))


def world():
    admin = {"resource.kubernetes.io/admin-access": "true"}
    return [
        k.kube("Namespace", "ml", "v1", {"labels": {"team": "ml"}}),
        k.kube("Namespace", "web", "v1", {"labels": {"team": "web", **admin}}),
        k.kube("Namespace", "kube-system", "v1"),
        k.node("eu1", {"region": "eu-1"}),
        k.node("us1", {"region": "us-1"}),
        k.node("eu2", {"region": "eu-2"}, taints=[{"key": "gpu", "effect": "NoSchedule"}]),
        priority_class("low", 10, preemptionPolicy="Never"),
        priority_class("critical", 1000),
        k.device_class("gpu", extendedResourceName="example.com/gpu"),
    ]


def pod(*sources, namespace="web", name="pod", **spec):
    """A pod with its claims and templates, as a what-if."""
    return [within(namespace, each) for each in (*sources, k.pod(name, *sources, **spec))]


def requiring(*expressions):
    terms = [{"matchExpressions": [expression(*each) for each in expressions]}]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def avoiding(section=PREFERRED, **term):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "a"}}, **term}
    return {"podAntiAffinity": {section: [term if section == REQUIRED else {"weight": 1, "podAffinityTerm": term}]}}


def granting(namespace="web", subject=None, **rule):
    """A ClusterRole that may use the policy `priv`, and its binding; a ClusterRoleBinding if there is no namespace."""
    use = {
        "apiGroups": ["policy.k8s.io"],
        "resources": ["schedulingpolicies"],
        "verbs": ["use"],
        "resourceNames": ["priv"],
    }
    binding = k.kube(
        "RoleBinding" if namespace else "ClusterRoleBinding",
        "grant",
        RBAC,
        roleRef={"kind": "ClusterRole", "name": "user"},
        subjects=[subject or {"kind": "ServiceAccount", "namespace": "web", "name": "default"}],
    )
    return [within("", k.kube("ClusterRole", "user", RBAC, rules=[use | rule])), within(namespace, binding)]


def judged(policies, workload=None, extra=(), objects=None, **options):
    """The policy result of the last workload. Policies may be given by their names in the worked cases."""
    given = [policy(name) for name in policies.split()] if isinstance(policies, str) else policies
    cluster = allocator.load_cluster([*(world() if objects is None else objects), *extra])
    trial = allocator.try_pod(cluster, given, workload or pod(), **options)
    assert not trial["errors"]
    return trial["workloads"][-1]["policy"]


def outcomes(result):
    return {row["policy"]: row["outcome"] for row in result["trace"]}


ODD = [None, "", "x", 1, 2**70, 1.5, True, [], {}, [""], [[]], [{}], [None], {"match": {}}, {"x": [1]}, "\ud800"]


def mutated(value, pick):
    """A copy with an odd value in one place."""
    if not isinstance(value, dict | list) or not value or pick.random() < 0.15:
        return pick.choice(ODD)
    copy = value.copy()
    step = pick.choice(list(value) + ["spec"] * 8 * ("spec" in value) if isinstance(value, dict) else range(len(value)))
    copy[step] = mutated(value[step], pick)
    return copy
