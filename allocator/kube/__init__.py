"""Kubernetes objects: reading dumps and manifests, typed forms, validation and feature gates."""

from allocator.kube.gates import Profile, resolve_profile
from allocator.kube.meta import to_api
from allocator.kube.objects import Objects
from allocator.kube.problems import Caveat, InputError, Problem, suggest

__all__ = ["Caveat", "InputError", "Objects", "Problem", "Profile", "resolve_profile", "suggest", "to_api"]
