"""Topology spread and pod affinity on new nodes: the domains to which Karpenter ties a NodeClaim for a pod."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from allocator.kube.core import Namespace, Pod
from allocator.kube.labels import selects, with_own_labels
from allocator.kube.placement import PodAffinityTerm, Taint, TopologySpreadConstraint, tolerated
from allocator.nodes.affinity import repelling_terms, term_matches
from allocator.nodes.bound_pods import BoundPods
from allocator.nodes.node_pools import NodePool
from allocator.nodes.requirements import (
    HOSTNAME,
    NODE_POOL,
    Requirement,
    Requirements,
    disjoint_key,
    one_of,
    requirements_of,
)
from allocator.nodes.table import NodeTable
from allocator.provisioning.catalogue import Catalogue
from allocator.provisioning.pods import AFFINITY, ANTI_AFFINITY, SPREAD, PendingPods, RelaxedPod, TopologyRule
from allocator.provisioning.reasons import Reason, Why
from allocator.values.prose import listed

_ANY = Requirement(inverted=True)


class Host(NamedTuple):
    """A node that exists or a NodeClaim, as topology sees it."""

    name: str
    requirements: Requirements
    taints: Sequence[Taint]


class TopologyGroup:
    """One rule, which several pods may share, and the number of pods that it selects in each domain."""

    def __init__(self, rule: TopologyRule, owner: Pod, form: RelaxedPod | None, namespaces: Mapping[str, Namespace]):
        self.kind, self.spec, self.key = rule.kind, rule.spec, rule.spec.topology_key
        self._owner, self._form, self._namespaces = owner, form, namespaces
        self.counts: dict[str, int] = {}

    def selects(self, pod: Pod) -> bool:
        spec, owner = self.spec, self._owner
        if isinstance(spec, PodAffinityTerm):
            return term_matches(spec, owner, pod, self._namespaces)
        selector = with_own_labels(spec.label_selector, owner.metadata.labels, spec.match_label_keys)
        return pod.namespace == owner.namespace and selects(selector, pod.metadata.labels)

    def tolerates(self, taints: Sequence[Taint]) -> bool:
        honors = isinstance(self.spec, TopologySpreadConstraint) and self.spec.node_taints_policy == "Honor"
        return not honors or all(tolerated(each, self._owner.spec.tolerations) for each in taints)

    def includes(self, node: Requirements, taints: Sequence[Taint]) -> bool:
        """Whether pods on such a node count. Only a spread leaves nodes out."""
        if isinstance(self.spec, PodAffinityTerm) or self._form is None:
            return True
        is_selected = self.spec.node_affinity_policy != "Honor" or any(
            all(key in node or each.negative for key, each in asked.items()) and disjoint_key(node, asked) is None
            for asked in self._form.alternatives
        )
        return is_selected and self.tolerates(taints)

    def record(self, host: Host) -> None:
        """A pod that may land in several domains keeps others out of them all, but counts toward none."""
        values = host.requirements.get(self.key, _ANY)
        domains = [host.name] if self.key == HOSTNAME else () if values.inverted else values.values
        if self.kind == ANTI_AFFINITY or len(domains) == 1:
            for domain in domains:
                self.counts[domain] = self.counts.get(domain, 0) + 1

    def choices(self, is_selected: bool, wanted: Requirement, host: Host) -> tuple[list[str], bool]:
        """The host's domains that the rule allows for a pod, and whether just one of them must be picked."""
        if self.key == HOSTNAME:
            counts = {host.name: self.counts.get(host.name, 0)}
        else:
            own = host.requirements.get(self.key, _ANY)
            counts = {domain: count for domain, count in self.counts.items() if own.allows(domain)}
        if isinstance(self.spec, TopologySpreadConstraint):
            fewest = min(counts.values(), default=0)
            is_allowed = fewest + is_selected - self._global_minimum(self.spec, wanted) <= self.spec.max_skew
            return [domain for domain, count in counts.items() if count == fewest and is_allowed], True
        if self.kind == ANTI_AFFINITY:
            return [domain for domain, count in counts.items() if not count], False
        if joined := [domain for domain, count in counts.items() if count]:
            return joined, False
        is_first = is_selected and not any(count and wanted.allows(domain) for domain, count in self.counts.items())
        return list(counts) if is_first else [], True

    def _global_minimum(self, spread: TopologySpreadConstraint, wanted: Requirement) -> int:
        if self.key == HOSTNAME:  # another node can always be launched
            return 0
        counts = [count for domain, count in self.counts.items() if wanted.allows(domain)]
        return min(counts) if len(counts) >= (spread.min_domains or 1) else 0


class Topology:
    """The rules of a batch's pods, and the anti-affinity of other pods against them."""

    def __init__(
        self,
        forms: Mapping[PendingPods, Sequence[RelaxedPod]],
        pools: Sequence[NodePool],
        catalogue: Catalogue,
        table: NodeTable,
        bound_pods: BoundPods,
        namespaces: Mapping[str, Namespace],
    ) -> None:
        self._pools, self._catalogue, self._table, self._bound_pods = pools, catalogue, table, bound_pods
        self._namespaces = namespaces
        self._host = cache(self._existing_host)
        self._groups: dict[Hashable, TopologyGroup] = {}
        self._inverse: dict[Hashable, TopologyGroup] = {}
        self._owned = {
            form: [self._group(rule, pending.pod, form) for rule in form.rules]
            for pending, own in forms.items()
            for form in own
        }
        self._repelling = {
            pending: list({self._inverse_group(term, pending.pod) for term in repelling_terms(pending.pod)})
            for pending in forms
        }
        for pod_info in bound_pods.with_affinity:
            for term in repelling_terms(pod_info.pod):
                if any(term_matches(term, pod_info.pod, each.pod, namespaces) for each in forms):
                    self._inverse_group(term, pod_info.pod).record(self._host(pod_info.node))
        self._selecting = {each: [one for one in self._groups.values() if one.selects(each.pod)] for each in forms}
        self._repelled = {each: [one for one in self._inverse.values() if one.selects(each.pod)] for each in forms}

    def may_change(self, form: RelaxedPod) -> bool:
        """Whether a host that the rules refuse now may be allowed once other pods are placed."""
        return any(
            each.kind == AFFINITY or (each.kind == SPREAD and each.key != HOSTNAME) for each in self._owned[form]
        )

    def keeps_off(self, pending: PendingPods, form: RelaxedPod, host: Host) -> bool:
        """Whether the pods that a host has keep this one off it for good."""
        return any(
            not group.choices(group in self._selecting[pending], _ANY, host)[0]
            for group in (*self._owned[form], *self._repelled[pending])
            if group.key == HOSTNAME and group.kind != AFFINITY
        )

    def domains(
        self, pending: PendingPods, form: RelaxedPod, host: Host, can_launch: Callable[[str, str], bool]
    ) -> dict[str, Requirement] | Why:
        """What the rules add to a host's requirements. Karpenter breaks a tie at random, and tries again later."""
        added: dict[str, Requirement] = {}
        for group in (*self._owned[form], *self._repelled[pending]):
            key = group.key
            domains, is_one = group.choices(group in self._selecting[pending], form.strict.get(key, _ANY), host)
            domains = [each for each in domains if added.get(key, _ANY).allows(each)]
            if not domains:
                return partial(_unsatisfiable, group, dict(group.counts), group in self._repelled[pending])
            if is_one:
                domains = [min(domains, key=lambda each: (key != HOSTNAME and not can_launch(key, each), each))]
            if key != HOSTNAME:
                added[key] = one_of(*domains)
        return added

    def record(self, pending: PendingPods, host: Host) -> None:
        counting = (each for each in self._selecting[pending] if each.includes(host.requirements, host.taints))
        for group in (*counting, *self._repelling[pending]):
            group.record(host)

    def _group(self, rule: TopologyRule, owner: Pod, form: RelaxedPod) -> TopologyGroup:
        nodes = repr((form.alternatives, owner.spec.tolerations)) if rule.kind == SPREAD else ""
        identity = _identity(rule, owner), nodes
        if identity not in self._groups:
            self._groups[identity] = group = self._empty_group(rule, owner, form)
            for node, pods in enumerate(self._bound_pods.on):
                selected = sum(group.selects(each.pod) and not each.pod.metadata.deletion_timestamp for each in pods)
                if selected or group.key != HOSTNAME:
                    host, domain = self._host(node), self._table.labels[node].get(group.key)
                    domain = host.name if group.key == HOSTNAME else domain
                    if domain is not None and group.includes(host.requirements, host.taints):
                        group.counts[domain] = group.counts.get(domain, 0) + selected
        return self._groups[identity]

    def _inverse_group(self, term: PodAffinityTerm, owner: Pod) -> TopologyGroup:
        """It counts the pods that have the term, and keeps those that the term selects away from them."""
        rule = TopologyRule(ANTI_AFFINITY, term)
        identity = _identity(rule, owner)
        if identity not in self._inverse:
            self._inverse[identity] = self._empty_group(rule, owner, None)
        return self._inverse[identity]

    def _empty_group(self, rule: TopologyRule, owner: Pod, form: RelaxedPod | None) -> TopologyGroup:
        group = TopologyGroup(rule, owner, form, self._namespaces)
        group.counts = dict.fromkeys(sorted(self._offered(group)), 0)
        return group

    def _offered(self, group: TopologyGroup) -> Iterator[str]:
        """The domains in which some pool could launch a node."""
        for pool in self._pools:
            own = pool.requirements.get(group.key, _ANY)
            if group.tolerates(pool.taints) and group.key != NODE_POOL:
                yield from (
                    filter(own.allows, self._catalogue.declared.get(group.key, ())) if own.inverted else own.values
                )

    def _existing_host(self, node: int) -> Host:
        table = self._table
        return Host(table.names[node], requirements_of(table.labels[node]), table.nodes[node].spec.taints)


def _identity(rule: TopologyRule, owner: Pod) -> Hashable:
    keys = (*rule.spec.match_label_keys, *getattr(rule.spec, "mismatch_label_keys", ()))
    return repr(rule), owner.namespace, *map(owner.metadata.labels.get, keys)


def _unsatisfiable(group: TopologyGroup, counts: Mapping[str, int], is_of_others: bool) -> Reason:
    rule = f"anti-affinity of other pods on {group.key}" if is_of_others else f"pod's {group.kind} on {group.key}"
    if group.key == HOSTNAME:
        why = "none of the pods that it selects would be on the new node"
    elif not counts:
        why = "no pool, instance type or node has a value for that label"
    else:
        why = f"the pods that it counts are {listed((f'{count} in {each}' for each, count in counts.items()), 6)}"
    message = f"The {rule} allows no domain that this pool offers: {why}."
    if group.kind == ANTI_AFFINITY and group.key != HOSTNAME:
        message += " A NodeClaim that may land in several domains counts in all of them until its node exists."
    facts = {"rule": group.kind, "key": group.key, "counts": dict(list(counts.items())[:20])}
    return Reason("TopologyUnsatisfiable", message, facts)
