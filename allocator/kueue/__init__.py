"""Kueue's admission: queues, the DRA features of each version, charges, flavors and quota."""

from allocator.kueue.checks import faults
from allocator.kueue.profiles import PROFILES
from allocator.kueue.settings import SETTINGS, Settings, read_settings

__all__ = ["PROFILES", "SETTINGS", "Settings", "faults", "read_settings"]
