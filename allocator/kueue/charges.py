"""What one pod costs, and which of its claims Kueue turns down."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from allocator.devices.slices import IndexedSlice
from allocator.kube.core import PodSpec
from allocator.kube.paths import Path
from allocator.kube.resource import DeviceClaim, DeviceRequest, ExactDeviceRequest, ResourceClaimTemplate
from allocator.kueue.findings import Findings, InTemplate, RefusalReason
from allocator.kueue.matching import Matcher, UnmetRequest
from allocator.kueue.profiles import DRA, EXTENDED, REJECT_WHEN_OFF, release_text
from allocator.kueue.quota import units
from allocator.kueue.settings import EffectiveConfig
from allocator.nodes.resources import pod_requests
from allocator.values import NANO
from allocator.values.prose import did_you_mean, listed

FEATURES = {
    "Constraints": "constraints",
    "Config": "device configuration",
    "FirstAvailable": "firstAvailable",
    "CELSelectors": "CEL selectors",
    "AdminAccess": "adminAccess",
    "AllocationModeAll": "allocationMode All",
}


@dataclass
class PodRequests:
    """One pod's charge for each resource, and where each comes from."""

    amounts: dict[str, int] = field(default_factory=dict)
    origins: dict[str, list[str]] = field(default_factory=dict)
    uses_dra: bool = False

    def add(self, resource: str, nanos: int, origin: str, times: int = 1) -> None:
        self.amounts[resource] = self.amounts.get(resource, 0) + units(resource, nanos) * times
        if origin not in self.origins.setdefault(resource, []):
            self.origins[resource].append(origin)


@dataclass(frozen=True)
class ResourceMapping:
    """What charges depend on. `served` has the DeviceClass behind each extended resource."""

    config: EffectiveConfig
    matcher: Matcher
    templates: Mapping[str, ResourceClaimTemplate]
    served: Mapping[str, str]

    def pod_set_requests(self, namespace: str, specs: list[PodSpec], record: Findings) -> list[PodRequests]:
        """The requests of one pod of each set. Findings are recorded in the order in which Kueue finds them."""
        pod_set_requests = [
            PodRequests(uses_dra=bool(spec.resource_claims) and DRA in self.config.gates) for spec in specs
        ]
        paths: list[Path] = [("spec", "podSets", index, "template", "spec") for index in range(len(specs))]
        entries = [
            (requests, (*path, "resourceClaims", index), entry)
            for requests, path, spec in zip(pod_set_requests, paths, specs, strict=True)
            for index, entry in enumerate(spec.resource_claims)
        ]
        if entries and DRA not in self.config.gates:
            self._disabled(entries[0][1], record)
            entries = []
        for _, path, entry in entries:
            if name := entry.resource_claim_name:
                message = f"Kueue takes claims only from templates, and the pod names ResourceClaim {name} directly."
                advice = " Put its spec in a ResourceClaimTemplate, and name that."
                record.findings.append(RefusalReason("DirectClaim", message + advice, (*path, "resourceClaimName")))
        for requests, path, entry in entries:
            if name := entry.resource_claim_template_name:
                _Claim(self, InTemplate(namespace, name), path, requests, record).charge()
        for requests, path, spec in zip(pod_set_requests, paths, specs, strict=True):
            self._requests(spec, path, requests, record)
        return pod_set_requests

    def _disabled(self, path: Path, record: Findings) -> None:
        if REJECT_WHEN_OFF in self.config.gates:
            message = f"The feature gate {DRA} is off, so Kueue refuses every workload that has claims."
            record.findings.append(RefusalReason("DRADisabled", message, path))
        else:
            record.notes.append("Kueue's DRA feature gate is off, so it ignores the claims: devices cost no quota.")

    def _requests(self, spec: PodSpec, path: Path, requests: PodRequests, record: Findings) -> None:
        # A request of zero still has its resource group choose a flavor.
        named = {name: 0 for each in spec.init_containers + spec.containers for name in each.resources.requests}
        amounts = named | dict(pod_requests(spec))
        excluded = self.config.resources.exclude_resource_prefixes
        counted = {name: nanos for name, nanos in amounts.items() if name != "pods" and not name.startswith(excluded)}
        rules = {each.input: each for each in self.config.resources.transformations if each.input in counted}
        for name, nanos in amounts.items():
            if nanos and name in named and name in self.served and EXTENDED in self.config.gates:
                requests.uses_dra = True
                self._extended(name, spec, path, requests, record)
            elif name in counted and not (name in rules and rules[name].strategy == "Replace"):
                requests.add(name, nanos, "requests")
        generated: Counter[str] = Counter()
        for name, rule in rules.items():
            times = counted[name] * counted.get(rule.multiply_by, NANO)
            generated.update({output: times * factor.nanos // NANO**2 for output, factor in rule.outputs.items()})
        for output, nanos in generated.items():
            inputs = listed(name for name, rule in rules.items() if output in rule.outputs)
            requests.add(output, max(nanos, 0), f"a transformation of {inputs}")

    def _extended(self, name: str, spec: PodSpec, path: Path, requests: PodRequests, record: Findings) -> None:
        inits, mains = (
            {
                index: each.resources.requests[name].nanos
                for index, each in enumerate(group)
                if name in each.resources.requests
            }
            for group in (spec.init_containers, spec.containers)
        )
        served, mappings = self.served[name], self.config.mappings_of(self.served[name])
        if any(each.sources for each in mappings):
            message = (
                f"The resource {name} stands for DeviceClass {served}, whose mapping {mappings[0].name} has sources. "
                "Ask for these devices through a ResourceClaimTemplate."
            )
            container = ("initContainers", min(inits)) if inits else ("containers", min(mains))
            record.findings.append(RefusalReason("ExtendedResourceWithSources", message, (*path, *container)))
        else:
            nanos = max([*inits.values(), sum(mains.values())])
            requests.add(mappings[0].name if mappings else name, nanos, f"{name}, served by DeviceClass {served}")


@dataclass(frozen=True)
class _Claim:
    """One entry of a pod's `resourceClaims`."""

    resource_mapping: ResourceMapping
    template: InTemplate
    path: Path
    requests: PodRequests
    record: Findings

    def charge(self) -> None:
        namespace, name, _ = self.template
        if template := self.resource_mapping.templates.get(f"{namespace}/{name}"):
            self._charge(template.spec.spec.devices)
            return
        others = (each.name for each in self.resource_mapping.templates.values() if each.namespace == namespace)
        message = f"ResourceClaimTemplate {namespace}/{name} does not exist{did_you_mean(name, others) or '.'}"
        self.record.findings.append(RefusalReason("TemplateNotFound", message, self.path, retryable=True))

    def _charge(self, claim: DeviceClaim) -> None:
        for code, used in (("Constraints", claim.constraints), ("Config", claim.config)):
            if used:
                self._rejected(code, f"Template {self.template.name}", (code.lower(),))
        charged = [(index, request) for index, request in enumerate(claim.requests) if self._features(index, request)]
        taken: dict[IndexedSlice, int] = {}
        unmet = set()
        if self.resource_mapping.config.release.at_least("0.18"):
            for index, request in enumerate(claim.requests):
                try:
                    if request.exactly and request.exactly.selectors:
                        self.resource_mapping.matcher.take(request.exactly, taken)
                except UnmetRequest as error:
                    unmet.add(index)
                    self._unmet(
                        error, index, request, () if error.code == "ClassNotFound" else ("exactly", "selectors")
                    )
        for index, request in charged:
            try:
                if request.exactly and self._is_mapped(request.exactly, index) and index not in unmet:
                    self._devices(request.exactly)
            except UnmetRequest as error:
                self._unmet(error, index, request, ())

    def _features(self, index: int, request: DeviceRequest) -> bool:
        """Record what Kueue does not support in a request. False if the request needs no mapping."""
        who, path, ask = self._name(request), ("requests", index), request.exactly
        release = self.resource_mapping.config.release
        if ask is None:
            if not self._rejected("FirstAvailable", who, path, index):
                self._free(who, "firstAvailable")
            return False
        if ask.selectors:
            self._rejected("CELSelectors", who, (*path, "exactly", "selectors"), index)
        if ask.admin_access and release.at_least("main"):
            self._free(who, "adminAccess")
            return False
        if ask.admin_access:
            self._rejected("AdminAccess", who, (*path, "exactly", "adminAccess"), index)
        mode, waived = (*path, "exactly", "allocationMode"), "AdminAccess" if ask.admin_access else ""
        if ask.allocation_mode == "All" and not self._rejected("AllocationModeAll", who, mode, index, waived):
            self._free(who, "allocationMode All")
        return True

    def _rejected(self, code: str, who: str, path: Path, request: int | None = None, accepted_with: str = "") -> bool:
        release = self.resource_mapping.config.release
        if release.rejects(code):
            since = release.first_to_accept(accepted_with or code)
            later = f"{release_text(since)} is the first to accept it." if since else "No later version accepts it."
            message = f"{who} uses {FEATURES[code]}, which {release_text(release.name)} does not support. {later}"
            self._record(code, message, path, accepted_since=since, facts={"request": request})
        return release.rejects(code)

    def _free(self, who: str, feature: str) -> None:
        version = release_text(self.resource_mapping.config.release.name)
        self.record.notes.append(f"{who} uses {feature}, for which {version} charges 0: its devices cost no quota.")

    def _is_mapped(self, ask: ExactDeviceRequest, index: int) -> bool:
        config, name = self.resource_mapping.config, ask.device_class_name
        mappings = config.mappings_of(name)
        obstacle = next(filter(None, (config.obstacle(source) for each in mappings for source in each.sources)), "")
        if obstacle:
            code, message = "ConfigurationInvalid", f"The mapping of DeviceClass {name} is invalid: {obstacle}."
        elif mappings:
            return True
        elif config.known:
            code, message = "ClassNotMapped", f"DeviceClass {name} is in none of Kueue's deviceClassMappings."
        else:
            code = "ConfigurationUnknown"
            message = (
                f"Kueue's Configuration is not known, so neither is the quota that DeviceClass {name} counts toward."
            )
        where = self.template._replace(path=("requests", index, "exactly", "deviceClassName"))
        path, facts = (*self.path, "resourceClaimTemplateName"), {"deviceClass": name}
        if not any((each.path, each.facts) == (path, facts) for each in self.record.findings):
            self.record.findings.append(
                RefusalReason(code, message, path, where, certain=code == "ClassNotMapped", facts=facts)
            )
        return False

    def _devices(self, ask: ExactDeviceRequest) -> None:
        name = ask.device_class_name
        for mapping in self.resource_mapping.config.mappings_of(name):
            if not mapping.sources:
                self.requests.add(mapping.name, NANO, f"devices of class {name}", ask.count)
            if ask.count:
                for source in mapping.sources:
                    meter = source.counter or source.capacity
                    origin = f"the largest {meter and meter.name} among the matching devices of class {name}"
                    self.requests.add(
                        mapping.name, self.resource_mapping.matcher.largest(ask, source), origin, ask.count
                    )

    def _unmet(self, error: UnmetRequest, index: int, request: DeviceRequest, inside: Path) -> None:
        message = f"{self._name(request)} {error.message}"
        self._record(error.code, message, ("requests", index, *inside), retryable=error.retryable)

    def _name(self, request: DeviceRequest) -> str:
        return f"Request {request.name} of template {self.template.name}"

    def _record(self, code: str, message: str, path: Path, **more: Any) -> None:
        where = self.template._replace(path=path)
        self.record.findings.append(RefusalReason(code, message, (*self.path, "devices", *path), where, **more))
