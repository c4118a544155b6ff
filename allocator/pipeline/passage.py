"""What an admission stage makes of a workload."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from allocator.kube import Caveat
from allocator.pipeline.subjects import Subject


@dataclass(frozen=True)
class Refusal:
    """Why a stage stops a workload. `summary` is one or two sentences, with which `message` begins."""

    verdict: str
    code: str
    summary: str
    message: str
    waiting_helps: bool | None
    facts: dict[str, Any]


@dataclass(frozen=True)
class Passage:
    """`subject` holds the pods that go on, as the stage leaves them: after a refusal, none or only some.

    `result` is the stage's part of the report, in plain JSON values, and always has a `summary`.
    """

    subject: Subject
    result: dict[str, Any]
    refusal: Refusal | None = None
    caveats: tuple[Caveat, ...] = ()
