"""Which taints report a fault, and which mark hardware. No field says why a taint is there, so its words decide."""

import re

from allocator.kube.placement import Taint

_NODE_STATES = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "node.cluster.x-k8s.io/", "karpenter.sh/")
_FAILURE = re.compile(
    "xid|ecc|health|fail|(?<!de)fault|error|lost|broken|degrad|dead|(?<![a-z])(?:bad|down)(?![a-z])|offline|overheat|"
    "thermal|missing|not-?ready|unreachable|unavailable|out-?of-?service|quarantin|repair|problem|terminat|shutdown|"
    "tobedeleted|startup"
)
_RESERVATION = re.compile("reserv|dedicat|team|tenant|exclusive|project")
_HARDWARE = ("nvidia.com/gpu", "amd.com/gpu", "google.com/tpu", "aws.amazon.com/neuron", "habana.ai/gaudi")
ON_PURPOSE = "Someone set it on purpose, so find out why first."


def _words(taint: Taint) -> str:
    return f"{taint.key.rpartition('/')[2]}={taint.value}".lower()


def is_failure(taint: Taint, from_driver: bool = False) -> bool:
    """Whether it mirrors a node's state or reports a fault. A driver's does, unless it says that it reserves."""
    if taint.key.startswith(_NODE_STATES) or _FAILURE.search(_words(taint)):
        return True
    return from_driver and not _RESERVATION.search(_words(taint))


def marks_hardware(taint: Taint) -> bool:
    """Such a taint only keeps off the pods that do not use the node's devices."""
    return taint.key in _HARDWARE
