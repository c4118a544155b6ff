"""Label selectors and node selectors."""

import re
from collections.abc import Mapping

from allocator.kube.meta import LabelSelector, LabelSelectorRequirement
from allocator.kube.placement import NodeSelectorRequirement

Requirement = LabelSelectorRequirement | NodeSelectorRequirement
_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")
_WORD = r"[A-Za-z0-9][\w./-]*"
_TERM = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_WORD})|(?P<key>{_WORD})(?:\s*(?P<sign>==?|!=)\s*(?P<value>{_WORD}|)"
    r"|\s+(?P<set>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?)\s*"
)


def parse_selector(text: str) -> LabelSelector:
    """A selector as kubectl's `-l` takes it, such as `rack=a,zone in (x, y),!spot`. Raises ValueError."""
    requirements = []
    for term in re.findall(r"(?:[^,()]|\([^()]*\)|[()])+|(?<=,)(?=,|\Z)|\A(?=,|\Z)", text):
        found = _TERM.fullmatch(term)
        if found is None:
            raise ValueError(f"`{term.strip()[:100]}` is not like `rack=a`, `rack!=a`, `rack in (a,b)` or `!rack`")
        values: tuple[str, ...] = ()
        if found["sign"]:
            operator, values = "NotIn" if found["sign"] == "!=" else "In", (found["value"],)
        elif found["set"]:
            operator = "In" if found["set"] == "in" else "NotIn"
            values = tuple(each.strip() for each in found["values"].split(","))
        else:
            operator = "DoesNotExist" if found["absent"] else "Exists"
        key = found["absent"] or found["key"]
        requirements.append(LabelSelectorRequirement(key=key, operator=operator, values=values))
    return LabelSelector(match_expressions=tuple(requirements))


def satisfies(value: str | None, requirement: Requirement) -> bool:
    """Whether a label's value, None if it is absent, meets a requirement."""
    operator = requirement.operator
    if operator in ("In", "NotIn"):
        return (value in requirement.values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    if flaw(requirement) or value is None or not _is_int64(value):
        return False
    return int(value) > int(requirement.values[0]) if operator == "Gt" else int(value) < int(requirement.values[0])


def flaw(requirement: Requirement) -> str:
    """Why the scheduler could not parse a requirement; empty if it can."""
    operator, values = requirement.operator, requirement.values
    if operator in ("In", "NotIn"):
        return "" if values else f"operator {operator} on {requirement.key} needs values"
    if operator in ("Exists", "DoesNotExist"):
        return f"operator {operator} on {requirement.key} takes no values" if values else ""
    if operator in ("Gt", "Lt"):
        fine = len(values) == 1 and _is_int64(values[0])
        return "" if fine else f"operator {operator} on {requirement.key} needs one whole number"
    return f"{operator!r} is not a valid operator"


def _is_int64(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text)) and -(1 << 63) <= int(text) < 1 << 63


def selects(selector: LabelSelector | None, labels: Mapping[str, str]) -> bool:
    """An absent selector matches nothing, and an empty one everything."""
    return (
        selector is not None
        and selector.match_labels.items() <= labels.items()
        and all(satisfies(labels.get(each.key), each) for each in selector.match_expressions)
    )


def with_own_labels(
    selector: LabelSelector | None, labels: Mapping[str, str], same: tuple[str, ...], different: tuple[str, ...] = ()
) -> LabelSelector | None:
    """A selector with matchLabelKeys and mismatchLabelKeys filled in from the pod's own labels."""
    if selector is None or not (same or different):
        return selector
    added = tuple(
        LabelSelectorRequirement(key=key, operator=operator, values=(labels[key],))
        for keys, operator in ((same, "In"), (different, "NotIn"))
        for key in keys
        if key in labels
    )
    return LabelSelector(match_labels=selector.match_labels, match_expressions=selector.match_expressions + added)


def requirement_text(requirement: Requirement) -> str:
    key, values = requirement.key, requirement.values
    if requirement.operator in ("In", "NotIn") and len(values) == 1:
        return f"{key}{'=' if requirement.operator == 'In' else '!='}{values[0]}"
    return f"{key} {requirement.operator} {', '.join(values)}".strip()


def selector_text(selector: LabelSelector | None) -> str:
    if selector is None:
        return "no labels"
    parts = [f"{key}={value}" for key, value in selector.match_labels.items()]
    return ", ".join(parts + [requirement_text(each) for each in selector.match_expressions]) or "any labels"
