"""Kubernetes' quantities and semantic versions."""

from allocator.values.quantity import NANO, Quantity
from allocator.values.semver import Semver

__all__ = ["NANO", "Quantity", "Semver"]
