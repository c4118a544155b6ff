"""Why a change to policies is not made."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import allocator
from dra_portal.policies.models import Policy

Problem = dict[str, Any]


def problem(message: str, path: str = "", line: int | None = None, name: str = "", file: str = "") -> Problem:
    """In the shape of the engine's errors."""
    subject = f"SchedulingPolicy {name}" if name else ""
    return {"object": subject, "path": path, "line": line, "message": message, "file": file}


class Refused(Exception):
    """The text is bad, or with `forbidden`, says something that its author has no right to."""

    def __init__(self, *errors: Problem, forbidden: bool = False) -> None:
        super().__init__(" ".join(map(_sentence, errors[:20])))
        self.errors = list(errors)
        self.forbidden = forbidden

    @property
    def status(self) -> int:
        return 403 if self.forbidden else 400


def _sentence(error: Problem) -> str:
    line = f"line {error['line']}" if error["line"] else ""
    return ": ".join(filter(None, [error.get("file"), line, error["path"], error["message"]]))


@contextmanager
def engine_refusals() -> Iterator[None]:
    try:
        yield
    except allocator.InputError as error:
        raise Refused(*error.errors) from None


class Stale(Exception):
    """Someone else saved first. `policy` is as they left it; `text` is what was to be saved, None for a deletion."""

    def __init__(self, policy: Policy, base: int, text: str | None) -> None:
        what = f"{policy.updated_by} {'deleted' if policy.deleted else 'saved'} {policy.name}"
        super().__init__(f"{what} meanwhile, as revision {policy.revision}. Your change is not made.")
        self.policy = policy
        self.base = base
        self.text = text
