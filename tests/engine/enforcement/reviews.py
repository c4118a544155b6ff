"""AdmissionReviews as an API server sends them."""

import base64
import json


def pod(namespace="web", **spec):
    spec = {"containers": [{"name": "main", "image": "none"}], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod", "namespace": namespace}, "spec": spec}


def review(workload=None, **request):
    workload = workload or pod()
    usual = {
        "uid": "u-1",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "operation": "CREATE",
        "namespace": workload["metadata"]["namespace"],
        "userInfo": {"username": "ann", "groups": ["dev"]},
        "object": workload,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": usual | request}


def patch_of(response):
    return json.loads(base64.b64decode(response["patch"]))


def review_of(thing, **request):
    """Of a namespace, claim or template."""
    group, _, version = thing["apiVersion"].rpartition("/")
    names = {
        "kind": {"group": group, "version": version, "kind": thing["kind"]},
        "resource": {"group": group, "version": version, "resource": f"{thing['kind'].lower()}s"},
        "name": thing["metadata"]["name"],
        "namespace": thing["metadata"].get("namespace", thing["metadata"]["name"]),
        "object": thing,
    }
    return review(**names | request)


def template(count, name="gpus", namespace="web"):
    requests = [{"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": count}}]
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaimTemplate",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"spec": {"devices": {"requests": requests}}},
    }


def using_template(namespace="web", name="gpus", **spec):
    return pod(namespace, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": name}], **spec)
