"""A few words for each cause code."""

_TITLES = {
    "SchedulingGated": "Held by a scheduling gate",
    "ClassNotFound": "No such class",
    "ClaimNotFound": "No such claim",
    "TemplateNotFound": "No such template",
    "SelectorError": "An expression fails",
    "ResultLimit": "Too many devices in a claim",
    "NoDevices": "No devices of the class",
    "PoolIncomplete": "Pool is incomplete",
    "PoolInvalid": "Pool is invalid",
    "SelectorMismatch": "No device matches",
    "TooFewDevices": "Too few devices",
    "DeviceTainted": "Devices are tainted",
    "DevicesInUse": "Devices are in use",
    "CapacityExhausted": "Too little capacity",
    "CountersExhausted": "No room for the partition",
    "AttributeMissing": "An attribute is missing",
    "RequestsCompete": "Requests compete",
    "ConstraintUnsatisfied": "A constraint is not met",
    "NodeUnschedulable": "Node is cordoned",
    "NodeTainted": "Node is tainted",
    "NodeAffinity": "Node is not selected",
    "HostPort": "A host port is taken",
    "InsufficientResources": "Too few node resources",
    "TopologySpread": "Topology spread",
    "PodAffinity": "Pod affinity",
    "ClaimUnavailableOnNode": "Claim is allocated elsewhere",
    "SearchIncomplete": "The search ran out of time",
}


def cause_title(code: str | None) -> str:
    return _TITLES.get(code, code) if code else "No cause was found"
