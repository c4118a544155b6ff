"""The answer of a preflight check."""

from typing import Literal

from allocator.report.records import Record
from allocator.report.whole import Report

Result = Literal["invalid", "failed", "undecided", "passed"]
RESULTS: tuple[Result, ...] = ("invalid", "failed", "undecided", "passed")
"""Worst first."""


class Check(Record):
    """What the gate makes of one workload, error or doubt. `code` is a cause's, or else says what was checked."""

    result: Result
    subject: str
    code: str
    message: str
    file: str = ""
    line: int | None = None
    fix: str = ""


class Preflight(Record):
    """The worst result of all the checks, and the report that they come from."""

    result: Result
    require: str
    summary: str
    checks: list[Check]
    report: Report
