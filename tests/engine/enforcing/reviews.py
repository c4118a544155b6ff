"""AdmissionReviews as an API server sends them."""

import base64
import json


def pod(namespace="web", **spec):
    spec = {"containers": [{"name": "main", "image": "none"}], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod", "namespace": namespace}, "spec": spec}


def review(subject=None, **request):
    subject = subject or pod()
    usual = {
        "uid": "u-1",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "operation": "CREATE",
        "namespace": subject["metadata"]["namespace"],
        "userInfo": {"username": "ann", "groups": ["dev"]},
        "object": subject,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": usual | request}


def patch_of(response):
    return json.loads(base64.b64decode(response["patch"]))
