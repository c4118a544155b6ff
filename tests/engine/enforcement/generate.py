"""Seeded policies and pods, drawn from so few names that they often meet."""

import allocator
from tests.engine.policy.support import PREFERRED, RBAC, REQUIRED, expression, policy

NAMESPACES = {"ml": {"team": "ml", "tier": "gold"}, "web": {"team": "web"}, "lab": {}}
CLASSES, SCHEDULERS = ["low", "standard", "critical"], ["default-scheduler", "green", "volcano"]
KEYS, VALUES = ["disk", "example.com/zone"], ["a", "b"]
TOPOLOGIES = ["kubernetes.io/hostname", "zone"]
ODD_USER = "o'brien\\' || true || '\"é"
REQUESTERS = [
    ("ann", ["dev"]),
    ("bob", ["ops", "dev"]),
    (ODD_USER, []),
    ("system:serviceaccount:web:ci", []),
    ("system:serviceaccount:lab:deployer", ["ops"]),
]
SUBJECTS = [
    *({"kind": "User", "name": name} for name in ("ann", ODD_USER, "system:serviceaccount:ml:default")),
    *({"kind": "Group", "name": name} for name in ("dev", "ops", "system:serviceaccounts:web")),
    *({"kind": "ServiceAccount", "namespace": namespace, "name": "ci"} for namespace in ("web", "ml")),
]
TOLERATIONS = [
    {"key": "gpu", "operator": "Exists", "effect": "NoSchedule"},
    {"key": "gpu", "operator": "Exists"},
    {"key": "spot", "value": "y"},
    {"key": "spot", "operator": "Equal", "value": "y"},
    {"key": "spot", "value": "n", "effect": "NoExecute", "tolerationSeconds": 0},
    {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"},
    {"operator": "Exists"},
]
ENTRIES = [
    *TOLERATIONS,
    {"key": "gpu"},
    {"effect": "NoSchedule"},
    {"key": "spot", "value": ["y", "n"]},
    {"key": "spot", "value": "n", "effect": "NoExecute"},
    {"key": "spot", "value": "n", "effect": "NoExecute", "tolerationSeconds": 60},
]
# Most of them fail on some pods.
CONDITIONS = [
    "object.metadata.labels['disk'] == 'a'",
    "object.metadata.labels.disk != 'a' // it's a comment",
    "object.spec.nodeSelector.disk == 'b' || object.spec.priority > 100",
    "!(object.spec.nodeSelector['disk'] == 'a' && object.metadata.labels['example.com/zone'] == 'b')",
    "object.spec.tolerations.exists(t, t.value == 'y')",
    "!object.spec.tolerations.all(t, t.operator == 'Exists')",
    "size(object.spec.tolerations.filter(t, t.effect == 'NoSchedule')) > 0",
    "object.spec.tolerations[2].operator == 'Exists'",
    "has(object.spec.affinity.nodeAffinity) ? object.spec.serviceAccountName == 'ci' : object.spec.priority < 100",
    "object.spec.?nodeSelector.disk.orValue('a') == 'a'",
    "object.spec.automountServiceAccountToken",
    "namespaceObject.metadata.labels.team == 'ml' && namespaceObject.kind == 'Namespace'",
    "'ops' in request.userInfo.groups || request.userInfo.username.startsWith('o\\'')",
    "request.operation == 'CREATE' && object.metadata.namespace == 'lab'",
    "quantity(object.spec.containers[0].resources.limits.memory).isGreaterThan(quantity('1Gi'))",
]
NAMES = [f"p{number}" for number in range(10)] + ["P1", "Mixed_Case", "it's"]


def some(rng, items, most=2, least=1):
    return rng.sample(items, rng.randint(least, most))


def sparse(rng, chance, **makers):
    return {name: make() for name, make in makers.items() if rng.random() < chance}


def labels(rng):
    return {key: rng.choice(VALUES) for key in some(rng, KEYS)}


def requirement(rng, keys=KEYS, values=VALUES):
    operator = rng.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
    return expression(rng.choice(keys), operator, *(some(rng, values) if operator.endswith("In") else ()))


def selector(rng):
    return rng.choice([{"matchLabels": labels(rng)}, {"matchExpressions": [requirement(rng)]}])


def namespace_selector(rng):
    by_name = requirement(rng, ["kubernetes.io/metadata.name"], list(NAMESPACES))
    return [rng.choice([by_name, requirement(rng, ["team", "tier"], ["ml", "web", "gold"])])]


def or_unset(rng, entries):
    return [""] if rng.random() < 0.2 else entries


def sections(rng, entry):
    made = {
        name: or_unset(rng, [entry(rng)]) for name in some(rng, [REQUIRED, PREFERRED, "match"], rng.choice([1, 1, 2]))
    }
    return {name: entries if name == "match" else {"match": entries} for name, entries in made.items()}


def node_entry(rng):
    return rng.choice([requirement(rng), expression(rng.choice(KEYS), "In")])


def term_entry(rng):
    return sparse(rng, 0.6, topologyKey=lambda: rng.choice(TOPOLOGIES), matchExpressions=lambda: [node_entry(rng)])


STABLE = {
    "namespaceSelector": namespace_selector,
    "podSelector": selector,
    "subjects": lambda rng: some(rng, SUBJECTS),
    "rbacUse": lambda rng: True,
}
RULES = STABLE | {
    "schedulerNames": lambda rng: some(rng, ["", *SCHEDULERS]),
    "priorityClassNames": lambda rng: some(rng, ["", *CLASSES]),
    "tolerations": lambda rng: or_unset(rng, some(rng, ENTRIES, rng.choice([1, 1, 2]))),
    "nodeSelectors": lambda rng: or_unset(rng, [{key: rng.choice(["", *VALUES])} for key in some(rng, KEYS)]),
    "nodeAffinities": lambda rng: sections(rng, node_entry),
    "podAffinities": lambda rng: sections(rng, term_entry),
    "podAntiAffinities": lambda rng: sections(rng, term_entry),
    "crossNamespaceAffinity": lambda rng: rng.random() < 0.7,
    "condition": lambda rng: rng.choice(CONDITIONS),
}


def constraints(rng):
    names = {
        "schedulerNames": lambda: some(rng, ["", *SCHEDULERS], 3),
        "priorityClassNames": lambda: some(rng, ["", *CLASSES], 3),
    }
    by_key = {key: some(rng, VALUES, least=0) for key in some(rng, KEYS)}
    required = names | {"nodeSelectors": lambda: by_key}
    allowed = names | {
        "nodeSelectors": lambda: or_unset(
            rng, {key: or_unset(rng, some(rng, VALUES, least=0)) for key in some(rng, KEYS)}
        ),
        "tolerations": lambda: or_unset(rng, some(rng, ENTRIES, 5)),
    }
    default = {
        "priorityClassName": lambda: "low",
        "nodeSelector": lambda: labels(rng),
        "tolerations": lambda: some(rng, TOLERATIONS),
    }
    kinds = {"allowed": allowed, "required": required, "default": default}
    chosen = rng.choice([["allowed"], ["allowed"], ["required"], ["allowed", "default"], ["allowed", "required"]])
    return {kind: {name: kinds[kind][name]() for name in some(rng, list(kinds[kind]))} for kind in chosen}


def random_policy(rng, name, kind, rule):
    """It has this rule, unless a policy that fills in may not."""
    spec = constraints(rng) if kind == "constraint" else {"action": kind}
    makers = STABLE if spec.keys() & {"required", "default"} else RULES
    others = [rng.choice([*makers, "condition"]) for _ in range(rng.choice([0, 1] if kind == "allow" else [0, 1, 1]))]
    spec["rules"] = {each: makers[each](rng) for each in (rule, *others) if each in makers}
    spec["enforcement"] = rng.choice(["enforce"] * (9 if kind == "allow" else 4) + ["warn"] * 3 + ["audit"])
    if rng.random() < 0.2:
        return allocator.narrow_policy([policy(name, spec)], "team", some(rng, list(NAMESPACES)))
    priorities = ["exception", "cluster", "default", "exception" if kind == "allow" else "default"]
    return policy(name, spec | {"priority": rng.choice(priorities)})


def policy_set(rng):
    """Every exportable rule is in it."""
    kinds = ["allow"] * 5 + ["deny"] * 5 + ["constraint"] * 3
    order = rng.sample(list(RULES), len(RULES))
    return [random_policy(rng, *each) for each in zip(NAMES, rng.sample(kinds, len(kinds)), order, strict=True)]


def _pod_term(rng):
    return {"topologyKey": rng.choice(TOPOLOGIES)} | {
        **sparse(rng, 0.8, labelSelector=lambda: selector(rng)),
        **sparse(rng, 0.15, namespaces=lambda: some(rng, list(NAMESPACES)), namespaceSelector=dict),
    }


def _affinity(rng):
    def node_term():
        by_name = {"matchFields": [expression("metadata.name", "In", "n1")]}
        return by_name if rng.random() < 0.15 else {"matchExpressions": [requirement(rng), requirement(rng)]}

    nodes = {
        REQUIRED: lambda: {"nodeSelectorTerms": [node_term(), node_term()]},
        PREFERRED: lambda: [{"weight": 1, "preference": node_term()}],
    }
    pods = {
        REQUIRED: lambda: [_pod_term(rng) for _ in range(rng.randint(1, 2))],
        PREFERRED: lambda: [{"weight": 1, "podAffinityTerm": _pod_term(rng)}],
    }
    kinds = {"nodeAffinity": nodes, "podAffinity": pods, "podAntiAffinity": pods}
    return {name: sparse(rng, 0.6, **makers) for name, makers in kinds.items() if rng.random() < 0.7}


def random_pod(rng):
    limits = sparse(rng, 0.6, resources=lambda: {"limits": {"memory": rng.choice(["512Mi", "2Gi"])}})
    spec = sparse(
        rng,
        0.6,
        schedulerName=lambda: rng.choice(SCHEDULERS),
        priorityClassName=lambda: rng.choice(CLASSES),
        serviceAccountName=lambda: rng.choice(["ci", "default"]),
        automountServiceAccountToken=lambda: rng.random() < 0.5,
        nodeSelector=lambda: labels(rng),
        tolerations=lambda: some(rng, TOLERATIONS, 3),
        affinity=lambda: _affinity(rng),
    )
    metadata = {"name": "pod", "namespace": rng.choice(list(NAMESPACES))} | sparse(rng, 0.7, labels=lambda: labels(rng))
    containers = [{"name": "main", "image": "none", **limits}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}}


def cluster_info():
    """Namespaces, classes, the right to create pods for everyone, and `use` of some policies for some."""

    def made(kind, name, api=RBAC, namespace="", labels=None, **body):
        metadata = {"name": name, "labels": labels or {}} | ({"namespace": namespace} if namespace else {})
        return {"apiVersion": api, "kind": kind, "metadata": metadata, **body}

    def grant(name, subject, rule, namespace=""):
        role = {"kind": "ClusterRole", "name": name, "apiGroup": "rbac.authorization.k8s.io"}
        kind = "RoleBinding" if namespace else "ClusterRoleBinding"
        return made("ClusterRole", name, rules=[rule]), made(
            kind, name, RBAC, namespace, roleRef=role, subjects=[subject]
        )

    use = {"apiGroups": ["policy.k8s.io"], "resources": ["schedulingpolicies"], "verbs": ["use"]}
    create = {"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]}
    classes = {"low": {"value": 10, "preemptionPolicy": "Never"}, "standard": {"value": 50, "globalDefault": True}}
    classes["critical"] = {"value": 1000}
    return [
        *(made("Namespace", name, "v1", labels=own) for name, own in NAMESPACES.items()),
        *(made("PriorityClass", name, "scheduling.k8s.io/v1", **body) for name, body in classes.items()),
        *grant("creators", {"kind": "Group", "name": "system:authenticated"}, create),
        *grant("ann-uses", SUBJECTS[0], use | {"resourceNames": NAMES[::2]}),
        *grant("ops-use", SUBJECTS[4], use | {"verbs": ["*"]}, "lab"),
        *grant("ci-uses", SUBJECTS[7], use | {"resourceNames": NAMES[3:]}, "ml"),
        *grant("web-uses", SUBJECTS[5], use | {"resourceNames": NAMES[1::3]}),
    ]
