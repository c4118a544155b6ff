"""What can be proven about label selectors without any object to try them on."""

from collections.abc import Iterator

from allocator.kube.labels import satisfies
from allocator.kube.meta import LabelSelector, LabelSelectorRequirement

_ANY_OTHER = "\0"


def requirements(selector: LabelSelector) -> list[LabelSelectorRequirement]:
    """The selector with its `matchLabels` written as `In`."""
    pairs = selector.match_labels.items()
    as_in = (LabelSelectorRequirement(key=key, operator="In", values=(value,)) for key, value in pairs)
    return [*as_in, *selector.match_expressions]


def contradicted_key(selector: LabelSelector) -> str | None:
    """A key for which no value will do, nor its absence."""
    own = requirements(selector)
    return next((each.key for each in own if not list(_possible(own, each))), None)


def implies(narrow: LabelSelector, wide: LabelSelector) -> bool:
    own = requirements(narrow)
    return all(satisfies(value, each) for each in requirements(wide) for value in _possible(own, each))


def _possible(own: list[LabelSelectorRequirement], asked: LabelSelectorRequirement) -> Iterator[str | None]:
    """The values that `own` leaves for a key. Those that nothing names are all alike, so one stands for them."""
    same = [each for each in own if each.key == asked.key]
    values = {None, _ANY_OTHER, *asked.values, *(value for each in same for value in each.values)}
    return (value for value in values if all(satisfies(value, each) for each in same))
