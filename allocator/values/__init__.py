"""Kubernetes' quantities and semantic versions."""

from allocator.values.quantity import MILLI, NANO, Quantity
from allocator.values.semver import Semver

__all__ = ["MILLI", "NANO", "Quantity", "Semver"]
