"""A dump with a different secret in every string field of a Pod, and of objects that often hold real ones."""

import re

from allocator.kube.schema.shapes import api_shapes

API = "resource.k8s.io/v1"
_MARK = re.compile(r"s3cr3t-(\d+)-")
_NOT_TEXT = {"bool": True, "int32": 1, "int64": 1, "quantity": "1", "time": "2026-01-01T00:00:00Z"}
_STATE = {"terminated": {"message": ..., "reason": ...}, "waiting": {"message": ..., "reason": ...}}
_POD_STATUS = {
    "message": ...,
    "conditions": [{"type": "Ready", "status": "False", "message": ...}],
    **{
        f"{group}Statuses": [{"name": "main", "imageID": ..., "state": _STATE, "lastState": _STATE}]
        for group in ("container", "initContainer", "ephemeralContainer")
    },
}


def _of_type(type_):
    """A value with every field of the type. `...` stands for a secret."""
    if type_[0] in "[{":
        inner = _of_type(type_[1:-1])
        return [inner] if type_[0] == "[" else {"key": inner}
    if type_ in api_shapes(False):
        return {field: _of_type(each) for field, each in api_shapes(False)[type_].items()}
    return {"key": ...} if type_ == "any" else _NOT_TEXT.get(type_, ...)


def _object(api, kind, **body):
    metadata = {"name": kind.lower(), "namespace": "ml", "annotations": {"example.com/note": ...}}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **body}


def _objects():
    container = {"name": "main", "env": [{"name": "TOKEN", "value": ...}], "args": [...]}
    template = {"metadata": {"annotations": {"example.com/note": ...}}, "spec": {"containers": [container]}}
    opaque = {"driver": "gpu.example.com", "parameters": {"kind": "Config", "licence": {"key": ...}}}
    request = {"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": 9}}
    claim = {"devices": {"requests": [request], "config": [{"opaque": opaque}]}}
    result = {"request": "gpus", "driver": "gpu.example.com", "pool": "node-1", "device": "gpu-0"}
    allocated = {
        "allocation": {"devices": {"results": [result], "config": [{"source": "FromClaim", "opaque": opaque}]}},
        "devices": [{"driver": "gpu.example.com", "pool": "node-1", "device": "gpu-0", "data": {"key": ...}}],
    }
    head = {"template": template, "rayStartParams": {"redis-password": ...}}
    csi = {"driver": "disk.example.com", "volumeHandle": ..., "volumeAttributes": {"key": ...}}
    about = {"kind": "Pod", "name": "stuck", "namespace": "ml"}
    pod = _of_type("Pod") | {"apiVersion": "v1", "kind": "Pod"}
    pod["status"] = pod["status"] | _POD_STATUS
    return [
        pod,
        _object("v1", "Node", status={"conditions": [{"type": "Ready", "status": "True", "message": ...}]}),
        _object("v1", "Namespace"),
        _object("v1", "Secret", stringData={"key": ...}),
        _object("v1", "ConfigMap", data={"key": ...}),
        _object("v1", "Event", involvedObject=about, reason="Unhealthy", message=...),
        _object("apps/v1", "Deployment", spec={"template": template}),
        _object("apps/v1", "DaemonSet", spec={"template": template}),
        _object("batch/v1", "Job", spec={"template": template}),
        _object(API, "DeviceClass", spec={"config": [{"opaque": opaque}]}),
        _object(API, "ResourceClaim", spec=claim),
        _object(API, "ResourceClaim", spec=claim, status=allocated) | {"metadata": {"name": "held", "namespace": "ml"}},
        _object(API, "ResourceClaimTemplate", spec={"spec": claim}),
        _object("kueue.x-k8s.io/v1beta2", "Workload", spec={"podSets": [{"name": "a", "template": template}]}),
        _object("ray.io/v1", "RayJob", spec={"entrypoint": ..., "runtimeEnvYAML": ...}),
        _object("ray.io/v1", "RayCluster", spec={"headGroupSpec": {"rayStartParams": {"redis-password": ...}}}),
        _object("ray.io/v1", "RayService", spec={"serveConfigV2": ..., "rayClusterConfig": {"headGroupSpec": head}}),
        _object("kubeflow.org/v1", "PyTorchJob", spec={"pytorchReplicaSpecs": {"Master": {"template": template}}}),
        _object("trainer.kubeflow.org/v1alpha1", "TrainJob", spec={"trainer": container, "initializer": {"key": ...}}),
        _object(
            "batch.volcano.sh/v1alpha1", "Job", spec={"tasks": [{"template": template}], "plugins": {"ssh": [...]}}
        ),
        _object("apps/v1", "StatefulSet", spec={"template": template}, status={"conditions": [{"message": ...}]}),
        _object("v1", "Service", spec={"externalName": ...}),
        _object("v1", "PersistentVolume", spec={"csi": csi, "mountOptions": [...], "nfs": {"server": ...}}),
        _object("v1", "PersistentVolumeClaim", spec={"dataSource": {"name": ...}}),
        _object("storage.k8s.io/v1", "StorageClass", parameters={"password": ...}, mountOptions=[...]),
        _object("storage.k8s.io/v1", "VolumeAttachment", status={"attachError": {"message": ...}}),
        _object("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec={"hadoopConf": {"fs.s3a.secret.key": ...}}),
        _object("argoproj.io/v1alpha1", "Workflow", spec={"arguments": {"parameters": [{"value": ...}]}}),
        _object("helm.toolkit.fluxcd.io/v2", "HelmRelease", spec={"values": {"password": ...}}),
        _object("karpenter.k8s.aws/v1", "EC2NodeClass", spec={"userData": ...}),
    ]


def _plant(value, path, places):
    if isinstance(value, dict):
        return {key: _plant(item, f"{path}.{key}", places) for key, item in value.items()}
    if isinstance(value, list):
        return [_plant(item, path, places) for item in value]
    if value is not ...:
        return value
    places.append(path)
    return f"s3cr3t-{len(places) - 1}-x"


PLACES = []
OBJECTS = [_plant(each, each["kind"], PLACES) for each in _objects()]


def found_in(text):
    """The places whose secrets the text holds."""
    return sorted({PLACES[int(number)] for number in _MARK.findall(text)})
