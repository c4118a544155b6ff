"""Fixes: proposals that a re-run has shown to work, least given up first."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from allocator.devices.budget import OutOfBudget
from allocator.explain.fixes.bench import Bench, Reruns
from allocator.explain.fixes.proposal import Key, Proposal, settings_of
from allocator.explain.fixes.proposals import proposals
from allocator.explain.fixes.trials import Question
from allocator.explain.survey import Survey
from allocator.explain.wording.phrases import lower
from allocator.kube import Uncertainty, dump_yaml
from allocator.kube.core import REDACTED
from allocator.kube.paths import Raw
from allocator.pipeline.certainty import uncertainties_of
from allocator.pipeline.changes import to_dict
from allocator.pipeline.placing import Placing

_MOST_FIXES = 6
_MOST_FIRST_STEPS = 5
_PARTIAL = "The snapshot keeps only part of this object, so apply the patch to your own manifest, not this YAML."
_IMMUTABLE = "Its spec cannot be edited in place: recreate it, then the pod."


@dataclass(frozen=True)
class Fix:
    """One proposal, or two that work only together, and the node that the first replica then gets.

    With `provisioning`, the workload then needs the nodes that Karpenter would launch.
    With `uncertainties`, it passes the checks that are simulated, and may still not start.
    """

    steps: tuple[Proposal, ...]
    node: str
    provisioning: Mapping[str, Any] | None = None
    uncertainties: tuple[Uncertainty, ...] = ()

    @property
    def cost(self) -> float:
        return sum(step.cost for step in self.steps)


def find_fixes(question: Question, placing: Placing, survey: Survey) -> tuple[list[Fix], bool]:
    """The fixes, and whether the search for them ran to its end."""
    reruns, found = Reruns(question), []
    failed: list[tuple[Proposal, Placing]] = []
    try:
        for proposal, after in _tried(Bench(reruns, (), placing, survey)):
            if after.stuck:
                failed.append((proposal, after))
            else:
                found.append(_fix((proposal,), after))
        for first, halfway in [] if found else sorted(failed, key=lambda pair: pair[0].cost)[:_MOST_FIRST_STEPS]:
            assert halfway.stuck
            if found and first.cost >= found[0].cost - 1:
                break
            for second, after in _tried(Bench(reruns, (first,), halfway, Survey(halfway.stuck))):
                if not after.stuck:
                    found = [min([*found, _fix((first, second), after)], key=lambda fix: fix.cost)]
    except OutOfBudget:
        reruns.undecided = True
    ranked = sorted(found, key=lambda fix: fix.cost)
    return [
        fix for rank, fix in enumerate(ranked) if rank < _MOST_FIXES or fix.steps[0].kind == "release"
    ], not reruns.undecided


def _tried(bench: Bench) -> Iterator[tuple[Proposal, Placing]]:
    seen = set()
    for proposal in proposals(bench):
        if proposal.identity not in seen:
            seen.add(proposal.identity)
            if after := bench.after(proposal):
                yield proposal, after


def _fix(steps: tuple[Proposal, ...], after: Placing) -> Fix:
    return Fix(steps, first_node(after), None, uncertainties_of(after))


def first_node(placing: Placing) -> str:
    return placing.attempts[0].cluster.table.names[placing.placements[0].node] if placing.placements else ""


def fix_dict(fix: Fix, question: Question, renamed: Mapping[Key, Key]) -> dict[str, Any]:
    """`renamed` carries a fix over to another pod from the same template."""
    steps = [dataclasses.replace(s, target=renamed.get(s.target, s.target)) if s.target else s for s in fix.steps]
    written = [_step_dict(steps[: index + 1], question) for index in range(len(steps))]
    outcome: dict[str, Any] = {"node": fix.node, "verdict": "provisionable" if fix.provisioning else "schedulable"}
    if fix.uncertainties:
        outcome |= {"verdict": "unknown", "uncertainty": fix.uncertainties[0].message}
    outcome |= {"settings": settings} if (settings := settings_of(steps)) else {}
    outcome |= {"provisioning": fix.provisioning} if fix.provisioning else {}
    if len(written) == 1:
        return written[0] | outcome
    summary = f"{steps[0].summary.removesuffix('.')}, and {lower(steps[1].summary)}"
    return {"kind": "pair", "summary": summary, "steps": written} | outcome


def _step_dict(applied: list[Proposal], question: Question) -> dict[str, Any]:
    step = applied[-1]
    written = {"kind": step.kind, "summary": step.summary, **step.details}
    if step.settings:
        written["settings"] = step.settings
    if step.target is None:
        return written | {"changes": list(map(to_dict, step.changes))}
    kind, namespace, name = step.target
    written |= {"object": f"{kind} {namespace}/{name}", "patch": list(step.patch)}
    document = question.document(step.target, applied)
    assert document
    return written | ({"yaml": dump_yaml(document)} if step.target in question.written else stored_yaml(document))


def stored_yaml(document: Raw) -> dict[str, Any]:
    """The `yaml` of an edited object of the snapshot, and a `note`. It is `partial` if redaction changed it."""
    text, is_pod = dump_yaml(document), document["kind"] == "Pod"
    if is_pod or REDACTED in text:
        note = _PARTIAL if is_pod else f"{_PARTIAL} {_IMMUTABLE}"
        return {"yaml": f"# Do not apply this. {_PARTIAL}\n{text}", "note": note, "partial": True}
    return {"yaml": text, "note": _IMMUTABLE, "partial": False}
