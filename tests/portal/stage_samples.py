"""A small cluster with Kueue and Karpenter. Its nodes have two GPUs; only a new node of `large` has four."""

from tests.portal import samples

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
CONFIGURATION = """\
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
resources:
  deviceClassMappings:
  - name: gpu
    deviceClassNames: [gpu]
"""
POLICY = """\
apiVersion: policy.k8s.io/v1alpha1
kind: SchedulingPolicy
metadata: {name: rule}
spec: """
ZONE_DEFAULT = POLICY + "{default: {nodeSelector: {topology.kubernetes.io/zone: a}}}"
DENY_ALL = POLICY + "{action: deny, rules: {devices: {minCount: 1}}}"


def kueue(kind, name, spec, **metadata):
    return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def instance_type(name, gpus, cpu, price):
    template = {"driver": "gpu.example.com", "devices": [{"name": "gpu-{i}", "repeat": gpus}]}
    return {
        "name": name,
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": str(cpu), "memory": "64Gi"},
        "offerings": [{"capacityType": "on-demand", "zone": "a", "price": price}],
        "dynamicResources": {"resourceSliceTemplates": [template]},
    }


CATALOGUE = [instance_type("small", 2, 4, 1.5), instance_type("large", 4, 32, 6.25)]


def template(count):
    claim = samples.claim("gpus", count)
    return claim | {"kind": "ResourceClaimTemplate", "spec": {"spec": claim["spec"]}}


def pods(cpu=1):
    container = {"name": "main", "image": "train", "resources": {"requests": {"cpu": str(cpu)}}}
    claims = [{"name": "gpus", "resourceClaimTemplateName": "gpus"}]
    return {"spec": {"containers": [container], "resourceClaims": claims, "restartPolicy": "Never"}}


def job(gpus=1, cpu=1, kind="Job", **spec):
    metadata = {"name": "train", "namespace": "ml", "labels": {"kueue.x-k8s.io/queue-name": "team"}}
    api = "batch/v1" if kind == "Job" else "apps/v1"
    workload = {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": {"template": pods(cpu)} | spec}
    return samples.text(template(gpus), workload)


def cluster(*extra, node_type="small", min_values=2):
    """The queue has quota for 6 GPUs, of which 1 is in use."""
    quotas = [{"name": "gpu", "nominalQuota": 6}, {"name": "cpu", "nominalQuota": 100}]
    group = {"coveredResources": ["gpu", "cpu"], "flavors": [{"name": "any", "resources": quotas}]}
    use = {"flavorsReservation": [{"name": "any", "resources": [{"name": "gpu", "total": 1}]}]}
    rule = {"key": INSTANCE_TYPE, "operator": "In", "values": ["small", "large"], "minValues": min_values}
    node_class = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
    pool = {"template": {"spec": {"nodeClassRef": node_class, "requirements": [rule]}}}
    objects = samples.cluster(
        2,
        kueue("ResourceFlavor", "any", {}),
        kueue("ClusterQueue", "shared", {"namespaceSelector": {}, "resourceGroups": [group]}) | {"status": use},
        kueue("LocalQueue", "team", {"clusterQueue": "shared"}, namespace="ml"),
        {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "gpus"}, "spec": pool},
        *extra,
    )
    for node in (each for each in objects if each["kind"] == "Node" and node_type):
        node["metadata"]["labels"] = {INSTANCE_TYPE: node_type, "topology.kubernetes.io/zone": "a"}
    return objects


def waiting_workload(count):
    spec = {"queueName": "team", "podSets": [{"name": "main", "count": count, "template": pods()}]}
    return [template(1), kueue("Workload", "waiting", spec, namespace="ml")]
