"""A position in an object, from which rules read values and report faults."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from allocator.kube.paths import Key, Path
from allocator.kube.problems import Caveat
from allocator.kube.profile import Profile
from allocator.kube.schema.check import to_quantity
from allocator.values import Quantity
from allocator.values.prose import did_you_mean
from allocator.values.releases import NEWEST

# Says what is wrong with a text, or returns None.
Syntax = Callable[[str], str | None]


@dataclass
class ValidationState:
    """The state of validating one object.

    `excused` holds fields that were misspelt or mistyped. They are reported already, so rules keep quiet about them.
    `dropped` maps fields that were stripped to the gate that is off.
    `remarks` are caveats about one field, whose message goes on from the field's name.
    """

    profile: Profile = field(default=Profile(NEWEST, frozenset()))
    faults: list[tuple[Path, str]] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    remarks: list[tuple[Path, Caveat]] = field(default_factory=list)
    excused: set[Path] = field(default_factory=set)
    dropped: dict[Path, str] = field(default_factory=dict)


class FieldPath:
    """A field, which may be absent. `at["name"]` goes into it; iterating goes over a list's items."""

    __slots__ = ("path", "review", "value")

    def __init__(self, value: Any, path: Path, review: ValidationState) -> None:
        self.value = value
        self.path = path
        self.review = review

    def __getitem__(self, name: str) -> FieldPath:
        return FieldPath((self.value or {}).get(name), (*self.path, name), self.review)

    def __iter__(self) -> Iterator[FieldPath]:
        return (FieldPath(item, (*self.path, index), self.review) for index, item in enumerate(self.value or ()))

    def __len__(self) -> int:
        return len(self.value or ())

    def __bool__(self) -> bool:
        return bool(self.value)

    def entries(self) -> Iterator[tuple[str, FieldPath]]:
        """The keys and values of a map."""
        return ((key, self[Key(key)]) for key in self.value or ())

    @property
    def present(self) -> bool:
        return self.value is not None

    @property
    def text(self) -> str:
        return str(self.value or "")

    @property
    def quantity(self) -> Quantity:
        return to_quantity(self.value or 0)

    @property
    def profile(self) -> Profile:
        return self.review.profile

    @property
    def excused(self) -> bool:
        return any(self.path[:length] in self.review.excused for length in range(1, len(self.path) + 1))

    def fail(self, message: str) -> None:
        if not self.excused:
            self.review.faults.append((self.path, message))

    def forbid(self, reason: str) -> None:
        if self.present:
            self.fail(reason)

    def require(self, advice: str = "") -> bool:
        """Whether the field is set and not empty; a fault if it is not."""
        if not self.value:
            self.fail(f"`{self.path[-1]}` is required{'; ' if advice else ''}{advice}")
        return bool(self.value)

    def check(self, syntax: Syntax, required: bool = False, text: str | None = None) -> None:
        """Apply a syntax to the field if it is set, or to another `text` such as its key."""
        if text is None:
            if (required and not self.require()) or not self.present:
                return
            text = self.text
        if fault := syntax(text):
            placeholder = "; fill in the placeholder first" if "${" in text or "{{" in text else ""
            self.fail(f"{quote(text)} {fault}{placeholder}")

    def check_if_set(self, syntax: Syntax) -> None:
        """As `check`, for a field in which an empty string means unset."""
        if self.value:
            self.check(syntax)

    def choose(self, *choices: str, required: bool = False, advice: str = "") -> None:
        listed = ", ".join(choices)
        if self.value and self.value not in choices:
            self.fail(f"{quote(self.text)} is not one of {listed}{advice or did_you_mean(self.text, choices)}")
        elif required:
            self.require(f"use one of {listed}")

    def between(self, low: int, high: int | None = None, required: bool = False) -> None:
        number = self.value or 0
        if (self.present or required) and (number < low or (high is not None and number > high)):
            bounds = f"at least {low}" if high is None else f"between {low:,} and {high:,}"
            self.fail(f"must be {bounds}" + (f", not {number}" if self.present else ""))

    def at_most(self, limit: int, count: int | None = None, what: str = "items") -> bool:
        count = len(self) if count is None else count
        if count > limit:
            self.fail(f"has {count:,} {what}; at most {limit:,} are allowed")
        return count <= limit

    def refer(self, names: Collection[str], what: str) -> None:
        """The field must be one of the names defined elsewhere in the object."""
        if self.text not in names:
            listed = f"; there is {', '.join(map(quote, list(names)[:8]))}" if names else ""
            self.fail(f"no {what} is named {quote(self.text)}{did_you_mean(self.text, names) or listed}")

    def one_of(self, *names: str) -> None:
        """Exactly one of these fields must be set."""
        given = [name for name in names if self[name].present and self[name].value != []]
        if len(given) == 1 or any(self[name].excused for name in names):
            return
        message = f"set exactly one of {', '.join(map(quote, names))}"
        if given:
            message += f", not {' and '.join(map(quote, given))} together"
        if not given:
            for name in names:
                if gate := self.review.dropped.get(self[name].path):
                    message += f"; `{name}` is dropped because the feature gate {gate} is off"
        self.fail(message)


def quote(text: str) -> str:
    return f"`{text[:80]}`" if text else "an empty value"


def unique(fields: Iterable[FieldPath], seen: set[str] | None = None) -> None:
    """No two of these fields may hold the same text."""
    seen = set() if seen is None else seen
    for each in fields:
        if each.text in seen:
            each.fail(f"{quote(each.text)} is used twice; each must be unique")
        elif each.text:
            seen.add(each.text)
