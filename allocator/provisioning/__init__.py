"""What Karpenter would launch for pods that fit no node."""

from allocator.kube.paths import Path, Raw
from allocator.nodes.node_pools import decoded, is_pool
from allocator.provisioning.settings import SETTINGS, Settings, read_settings

__all__ = ["SETTINGS", "Settings", "faults", "read_settings"]


def faults(raw: Raw) -> list[tuple[Path, str]]:
    """What cannot be decoded in a what-if's NodePool. A pool that is merely invalid is skipped, with the reason."""
    return decoded(raw)[1] if is_pool(raw) else []
