"""What an answer says when it is not certain."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from allocator.explain.wording.phrases import lower, sentences
from allocator.kube import Uncertainty
from allocator.pipeline.certainty import CAUSES, FITS, Certainty
from allocator.values.prose import plural

Answer = dict[str, Any]
_MOST_IN_SUMMARY = 2


def with_certainty(answer: Answer, certainty: Certainty) -> Answer:
    """A workload's part of a report, with the verdict `unknown` if there is any reason for that."""
    if certainty.reasons:
        return _unknown(answer, certainty.reasons)
    if certainty.disagreement:
        return _with_disagreement(answer, certainty.disagreement)
    return answer


def is_uncertain(answer: Any) -> bool:
    """Whether `with_certainty` made the verdict `unknown`."""
    return bool(answer["cause"]) and answer["cause"]["code"] in CAUSES


def uncertain_cause(reasons: Sequence[Uncertainty], simulated_verdict: str | None = None) -> Answer:
    """The first reason gives the code. `simulated_verdict` is the verdict that these reasons set aside."""
    messages = [each.message for each in reasons]
    more = len(messages) - _MOST_IN_SUMMARY
    rest = f"The caveats have {plural(more, 'more reason')}." if more > 0 else ""
    facts = {"type": "Uncertain", "reasons": messages, "simulatedVerdict": simulated_verdict}
    return {"code": reasons[0].cause, "message": sentences(*messages[:_MOST_IN_SUMMARY], rest), "facts": facts}


def _unknown(answer: Answer, reasons: Sequence[Uncertainty]) -> Answer:
    simulated = answer["verdict"] if answer["replicas"]["wanted"] else None
    cause = uncertain_cause(reasons, simulated)
    opening = "Apart from that" if simulated in FITS else "Going by the rest of the input"
    return answer | {
        "verdict": "unknown",
        "summary": sentences(cause["message"], simulated and f"{opening}, {lower(answer['summary'])}"),
        "cause": cause,
        "waitingHelps": None,
        "caveats": _with_caveats(answer, reasons),
        "fixes": [],
        "fixesComplete": True,
    }


def _with_disagreement(answer: Answer, said: Uncertainty) -> Answer:
    """The refusal stands, but removing its cause may not be enough. So no fix is worth stopping a pod for."""
    harmless = [fix for fix in answer["fixes"] if all(step["kind"] != "release" for step in fix.get("steps", [fix]))]
    return answer | {
        "summary": sentences(answer["summary"], "The cluster gives another reason too.", said.message),
        "waitingHelps": None if answer["waitingHelps"] else answer["waitingHelps"],
        "caveats": _with_caveats(answer, [said]),
        "fixes": [fix | {"verdict": "unknown", "uncertainty": said.message} for fix in harmless],
    }


def _with_caveats(answer: Answer, reasons: Sequence[Uncertainty]) -> list[Answer]:
    new = [each.to_dict() for each in reasons]
    return new + [each for each in answer["caveats"] if each not in new]
