"""What each Kueue release makes of DRA, and its feature gates."""

import re
from collections.abc import Mapping
from typing import NamedTuple

DRA = "KueueDRAIntegration"
EXTENDED = "KueueDRAIntegrationExtendedResource"
COUNTERS = "KueueDRAIntegrationPartitionableDevices"
CAPACITY = "KueueDRAIntegrationConsumableCapacity"
REJECT_WHEN_OFF = "KueueDRARejectWorkloadsWhenDRADisabled"
STRATEGY = "QuotaCheckStrategy"
TOPOLOGY, PARTIAL = "TopologyAwareScheduling", "PartialAdmission"
LEAST_FREE_FIRST = "TASProfileMixed"
WITHIN_NOMINAL = "FairSharingPreemptWithinNominal"
SELECTOR_ALWAYS = "ManagedJobsNamespaceSelectorAlwaysRespected"
REASONS = "UnadmittedWorkloadsObservability"

_NEVER = frozenset({"FirstAvailable", "AllocationModeAll"})
_REJECTED = {
    "0.14": frozenset[str](),
    "0.15": _NEVER | {"AdminAccess", "Constraints", "Config", "CELSelectors"},
    "0.18": _NEVER | {"AdminAccess", "Constraints", "Config"},
    "0.18.2": _NEVER | {"AdminAccess"},
    "0.19": _NEVER | {"AdminAccess"},
    "main": _NEVER,
}
PROFILES = tuple(_REJECTED)
_FIRST_RELEASES = {"0.14": (0, 14, 0), "0.15": (0, 15, 0), "0.18": (0, 18, 0), "0.18.2": (0, 18, 2), "0.19": (0, 19, 0)}
_NEWEST_KNOWN = 0, 19, 2
_VERSION = re.compile(r"v?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}|x))?(?:[-+][-+.\w]*)?")


class _Gate(NamedTuple):
    """The first profile that has the gate, and the first in which it is on unless configured."""

    since: str
    on_since: str = ""
    former_name: str = ""


# The main gate is off by default before 0.18, but whoever asks about DRA there has turned it on.
_GATES = {
    DRA: _Gate("0.14", "0.14", "DynamicResourceAllocation"),
    EXTENDED: _Gate("0.15", "0.19", "DRAExtendedResources"),
    COUNTERS: _Gate("0.18", "0.19"),
    CAPACITY: _Gate("0.19"),
    REJECT_WHEN_OFF: _Gate("0.18", "0.18"),
    STRATEGY: _Gate("0.18", "0.19"),
    TOPOLOGY: _Gate("0.14", "0.14"),
    PARTIAL: _Gate("0.14", "0.14"),
    LEAST_FREE_FIRST: _Gate("0.14", "0.15"),
    WITHIN_NOMINAL: _Gate("0.15", "0.18"),
    SELECTOR_ALWAYS: _Gate("0.14", "0.15"),
    REASONS: _Gate("0.19", "main"),
}


class Release(NamedTuple):
    """One of `PROFILES`, with a note if it only stands in for the version that was asked for."""

    name: str = "0.19"
    note: str = ""

    def at_least(self, name: str) -> bool:
        return PROFILES.index(self.name) >= PROFILES.index(name)

    def rejects(self, feature: str) -> bool:
        return feature in _REJECTED[self.name]

    def first_to_accept(self, feature: str) -> str | None:
        later = PROFILES[PROFILES.index(self.name) + 1 :]
        return next((name for name in later if feature not in _REJECTED[name]), None)

    def gates(self, configured: Mapping[str, bool]) -> frozenset[str]:
        """The gates that are on."""
        on = {
            name
            for name, gate in _GATES.items()
            if self.at_least(gate.since) and configured.get(name, bool(gate.on_since) and self.at_least(gate.on_since))
        }
        return frozenset(on if DRA in on else on - {EXTENDED, COUNTERS, CAPACITY})

    def lacks(self, gate: str) -> str:
        """Why something that needs a gate which is off cannot be had."""
        if self.at_least(since := _GATES[gate].since):
            return f"needs the feature gates {DRA} and {gate}, which are not both on in Kueue {self.name}"
        return f"needs Kueue {since} or later with the feature gate {gate}, and the profile is {self.name}"


def renamed(gates: Mapping[str, bool]) -> dict[str, bool]:
    """Gates under their present names, which win over the former ones."""
    return {name: gates[gate.former_name] for name, gate in _GATES.items() if gate.former_name in gates} | dict(gates)


def release_of(version: object) -> Release:
    """The profile of a version. Raises ValueError."""
    # YAML reads 0.20 as the number 0.2.
    text = f"{version:.2f}" if isinstance(version, float) and round(version, 2) == version else str(version).strip()
    if text in PROFILES:
        return Release(text)
    if not (match := _VERSION.fullmatch(text)):
        raise ValueError(f"must be a Kueue version such as v0.18.3, or one of {', '.join(PROFILES)}")
    number = int(match[1]), int(match[2]), int((match[3] or "0").replace("x", "0"))
    reached = [name for name, first in _FIRST_RELEASES.items() if number >= first]
    if not reached:
        raise ValueError(f"Kueue {text} has no quota for DRA devices, which came with v0.14")
    if number <= _NEWEST_KNOWN:
        return Release(reached[-1])
    name = "main" if number[:2] > _NEWEST_KNOWN[:2] else reached[-1]
    return Release(
        name, f"Kueue {text} is newer than any release known here, so the profile {name} is used in its place."
    )


def release_text(name: str) -> str:
    return "Kueue main (after 0.19.2)" if name == "main" else f"Kueue {name}"
