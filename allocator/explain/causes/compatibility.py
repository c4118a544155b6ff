"""Devices that cannot be used together, because they have no compatibility group in common."""

from allocator.devices.compatibility import UNGROUPED, Groups, groups_of
from allocator.devices.search.bits import positions, union
from allocator.explain.causes.found import Wording, few, in_words
from allocator.explain.funnel import Funnel
from allocator.explain.node_status import Diagnosis
from allocator.report import facts
from allocator.report.facts import names
from allocator.values.prose import listed, sentences

_MOST_DEVICES = 8


def incompatible(diagnosis: Diagnosis, node: int, funnel: Funnel | None) -> facts.Incompatible:
    """With a `funnel`, allocated devices rule out those of one request. Without, the pod's own picks conflict."""
    view, (problem, start) = diagnosis.view(node), diagnosis.start(node)
    assert problem.compatibility
    funnels = [funnel] if funnel else list(diagnosis.funnels(node).values())
    devices = list(positions(funnel.roomy & ~funnel.compatible if funnel else union(f.affordable for f in funnels)))
    counter_set = problem.compatibility.conflict(start.common_groups, devices)
    members = [each for each in devices if counter_set in dict(groups_of(view.device(each)))]
    scope = view.scope_at(members[0])
    assert scope
    holds = diagnosis.state.allocated_state.holds
    claims = (
        hold.claim
        for indexed in scope.indexed_slices
        for hold in holds[indexed.number]
        if counter_set in dict(groups_of(indexed.devices[hold.place]))
    )
    common = dict(start.common_groups[view.scopes.index(scope)]).get(counter_set)
    return facts.Incompatible(
        node=diagnosis.name(node),
        requests=tuple(dict.fromkeys(diagnosis.label(node, each.subrequest) for each in funnels)),
        counter_set=counter_set,
        devices=tuple(
            facts.DeviceGroups(view.device(each).name, _names(dict(groups_of(view.device(each)))[counter_set]))
            for each in members[:_MOST_DEVICES]
        ),
        in_use=_names(common or frozenset()),
        holders=names(diagnosis.holders(claims) if funnel else []),
    )


def _names(groups: Groups) -> tuple[str, ...]:
    return tuple(sorted(groups - UNGROUPED))


@in_words.register
def _incompatible(fact: facts.Incompatible) -> Wording:
    where = f"counter set {fact.counter_set} on {fact.node}"
    each = listed((f"{one.device} has {listed(one.groups) or 'no group'}" for one in fact.devices), 4)
    rule = "Devices can share a counter set only if one compatibility group is common to all of them, or none has any."
    if not fact.holders.count:
        summary = f"The free devices of {where} have no compatibility group in common for {listed(fact.requests)}."
        return Wording(summary, sentences(f"Of those, {each}.", rule))
    mode = f"as {listed(fact.in_use, word='or')}" if fact.in_use else "with no common group"
    summary = f"Request {fact.requests[0]} needs a device of {where}, but {few(fact.holders)} uses that set {mode}."
    return Wording(summary, sentences(f"Of the free devices, {each}.", rule))
