"""Sentences for facts. Backticks mark text that is quoted from a manifest."""

from __future__ import annotations

from typing import Any

import msgspec

from allocator.explain.facts import Cause
from allocator.explain.wording import blocked, conflicts, node_filters, requests
from allocator.explain.wording.phrases import few, lower, sentences, tell

__all__ = ["blocked", "cause_dict", "conflicts", "node_filters", "requests"]


def cause_dict(cause: Cause) -> tuple[dict[str, Any], str]:
    """A cause as it is reported, and its summary. The message starts with the summary."""
    summary, more = tell(cause.fact)
    aside = cause.elsewhere
    elsewhere = aside and f"Elsewhere, on {few(aside.nodes)}, {lower(aside.reason)}"
    message = sentences(summary, more, *cause.alternatives, elsewhere)
    return {"code": cause.code, "message": message, "facts": msgspec.to_builtins(cause.fact)}, summary
