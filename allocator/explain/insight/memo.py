"""Results that are kept for as long as their cluster is."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from allocator.pipeline.cluster import Cluster

T = TypeVar("T")


def per_cluster(compute: Callable[[Cluster], T]) -> Callable[[Cluster], T]:
    """The result must not refer to the cluster, and must not reach a caller who may change it."""
    known: WeakKeyDictionary[Cluster, T] = WeakKeyDictionary()

    @wraps(compute)
    def remembered(cluster: Cluster) -> T:
        if cluster not in known:
            known[cluster] = compute(cluster)
        return known[cluster]

    return remembered
