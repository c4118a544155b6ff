"""Marks that tell states and outcomes apart without colour. Each is drawn around the origin."""

from __future__ import annotations

from allocator.explain.insight.drawing.svg import path, rect, text

_RING = "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0 -8 0"

STATES = {
    "free": ("Free", path(_RING, "good-line")),
    "held": ("Held", path(_RING, "busy") + path(_RING, "busy-line")),
    "shared": ("Shared", path("M0 -4a4 4 0 0 0 0 8z", "busy") + path(_RING, "busy-line")),
    "blocked": ("Blocked: its counters are used up", path("M-4 0h8", "muted-line")),
    "tainted": ("Tainted", path("M0 -5l5 9h-10z", "warn")),
    "unusable": ("Unusable", path("M-3.5 -3.5l7 7m0 -7l-7 7", "bad-line")),
}
CHOSEN = rect(-6.5, -6.5, 13, 13, "accent", 6.5) + path("M-3.2 0l2.3 2.5l4.2 -5", "reverse-line")
CANDIDATE = path("M0 -5l5 5l-5 5l-5 -5z", "accent-line")
LINK = path("M-5 0h10m-7 -3l-3 3l3 3m4 -6l3 3l-3 3", "muted-line")
INFERRED = text(0, 4, "≈", 12, "muted", bold=True, anchor="middle")
CORE = rect(-6, -7, 12, 14, "card", 2) + path("M-3 -2.5h6m-6 5h6", "muted-line")
UNMET = rect(-7, -5, 14, 10, "unmet", 2)


def numbered(number: int, faint: bool) -> str:
    """The mark of a rejected device. The legend has the reason for each number."""
    badge = rect(-6.5, -6.5, 13, 13, "outer" if faint else "bad", 3)
    return badge + text(0, 3.3, str(number), 9, "muted" if faint else "reverse", bold=True, anchor="middle")
