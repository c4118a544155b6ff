"""Kubernetes objects: reading dumps and manifests, typed forms, validation and feature gates."""

from allocator.kube.gates import resolve_profile
from allocator.kube.manifests import load_manifests
from allocator.kube.meta import to_api
from allocator.kube.objects import Objects
from allocator.kube.problems import Caveat, InputError, Problem, Uncertainty
from allocator.kube.profile import Profile
from allocator.kube.reading.scalars import dump_yaml
from allocator.kube.reading.sources import NamedBytes, Source
from allocator.kube.secrets import blank_secrets
from allocator.kube.snapshot import load_objects, read_snapshot
from allocator.kube.versions import request_path
from allocator.kube.workloads import WorkloadManifest

__all__ = [
    "Caveat", "InputError", "NamedBytes", "Objects", "Problem", "Profile", "Source", "Uncertainty", "WorkloadManifest",
    "blank_secrets", "dump_yaml", "load_manifests", "load_objects", "read_snapshot", "request_path", "resolve_profile",
    "to_api",
]  # fmt: skip
