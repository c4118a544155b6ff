"""What is wrong with an input, and what an answer had to assume."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal

_MOST_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault: the object ("ResourceClaim ml/train"), the field path, the line if known, and what to do."""

    object: str
    path: str
    line: int | None
    message: str
    file: str = ""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        place = ", ".join(filter(None, [self.file, f"line {self.line}" if self.line else ""]))
        return ": ".join(filter(None, [place, self.object, self.path, self.message]))


@dataclass(frozen=True, slots=True)
class Caveat:
    """A reason why an answer may differ from the cluster's."""

    code: str
    message: str

    def to_dict(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}


def distinct_caveats(caveats: Iterable[Caveat]) -> list[Caveat]:
    """Each code and message once, as a report lists them."""
    return list(dict.fromkeys(Caveat(each.code, each.message) for each in caveats))


@dataclass(frozen=True, slots=True)
class Uncertainty(Caveat):
    """A caveat that could stop a workload from starting, so that one which fits is `unknown`, with this `cause`.

    `may_create` has the claims and templates, as `namespace/name`, that an object which is not simulated may create.
    """

    cause: Literal["ClusterDisagrees", "SnapshotIncomplete", "KindNotSimulated", "SearchIncomplete"] = (
        "KindNotSimulated"
    )
    may_create: frozenset[str] = frozenset()


class InputError(ValueError):
    """Input that cannot be used. Takes problems, or plain messages for those that have no place."""

    def __init__(self, *problems: Problem | str | Iterable[Problem]) -> None:
        found: list[Problem] = []
        for each in problems:
            if isinstance(each, str):
                found.append(Problem("", "", None, each))
            else:
                found.extend([each] if isinstance(each, Problem) else each)
        super().__init__(*found)
        self.problems = tuple(found)

    @property
    def errors(self) -> list[dict[str, Any]]:
        return [problem.to_dict() for problem in self.problems]

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:_MOST_SHOWN]]
        hidden = len(self.problems) - len(lines)
        return "\n".join([*lines, f"and {hidden} more"] if hidden else lines)
