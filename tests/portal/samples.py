"""Small inputs for the portal's tests."""

import json

API = "resource.k8s.io/v1"
SECRET = "hunter2-in-the-environment"


def claim(name="probe", count=1, **exactly):
    request = {"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": count, **exactly}}
    metadata = {"name": name, "namespace": "ml"}
    return {
        "apiVersion": API,
        "kind": "ResourceClaim",
        "metadata": metadata,
        "spec": {"devices": {"requests": [request]}},
    }


def pod(name, **spec):
    container = {"name": "main", "image": "train", "env": [{"name": "TOKEN", "value": SECRET}]}
    spec |= {"containers": [container], "resourceClaims": [{"name": "gpus", "resourceClaimName": name}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "ml", "uid": name}, "spec": spec}


def node(name, gpus=2, product="Example"):
    status = {"allocatable": {"cpu": "8", "memory": "8Gi", "pods": "110"}, "nodeInfo": {"kubeletVersion": "v1.35.0"}}
    devices = [
        {"name": f"gpu-{i}", "attributes": {"productName": {"string": product}, "index": {"int": i}}}
        for i in range(gpus)
    ]
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "gpu.example.com", "nodeName": name, "pool": pool, "devices": devices}
    return [
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status},
        {"apiVersion": API, "kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec},
    ]


def cluster(nodes=2, *extra, **each_node):
    """Nodes with two GPUs each. The pod `running` holds one on node-0, and `stuck` wants more than any node has."""
    result = {"request": "gpus", "driver": "gpu.example.com", "pool": "node-0", "device": "gpu-0"}
    status = {
        "allocation": {"devices": {"results": [result]}},
        "reservedFor": [{"resource": "pods", "name": "running", "uid": "running"}],
    }
    return [
        {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {}},
        *(each for index in range(nodes) for each in node(f"node-{index}", **each_node)),
        claim("running") | {"status": status},
        pod("running", nodeName="node-0") | {"status": {"phase": "Running"}},
        claim("stuck", each_node.get("gpus", 2) + 1),
        pod("stuck"),
        *extra,
    ]


def record(**data):
    """What `dra-portal collect` says about its dump."""
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "dra-portal-collection"}, "data": data}


def dump(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode()


def text(*objects):
    return "\n---\n".join(map(json.dumps, objects))


def slow_workload():
    """With 32 GPUs on a node, no budget is enough: an expression over the whole choice cannot be pruned."""
    slow = claim("slow", 12)
    expression = "devices.map(d, d.attributes['gpu.example.com'].index).sum() == 1000"
    slow["spec"]["devices"]["constraints"] = [{"matchExpression": expression}]
    return text(*(slow | {"metadata": {"name": f"slow-{index}"}} for index in range(30)))
