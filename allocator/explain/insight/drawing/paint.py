"""The look of each part. These attributes make a download complete; on a page, topology.css overrides the colours."""

from __future__ import annotations

_SURFACE, _SUNKEN, _LINE, _EDGE = "#ffffff", "#f0f2f5", "#dfe3e8", "#8792a1"
_TEXT, _MUTED, _ACCENT = "#1a222d", "#566273", "#0b6b64"
_GOOD, _BAD, _WARN, _BUSY = "#17683a", "#ac1f2a", "#7d4e00", "#24519e"
_GOOD_SOFT, _BAD_SOFT, _WARN_SOFT, _BUSY_SOFT = "#e1f4e7", "#fde9e9", "#fdf3d9", "#e5edfb"
_DASHED = {"stroke-dasharray": "4 3"}

FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"


def _shape(fill: str, stroke: str = "none", width: float = 1) -> dict[str, str]:
    return {"fill": fill} if stroke == "none" else {"fill": fill, "stroke": stroke, "stroke-width": f"{width:g}"}


PAINTS: dict[str, dict[str, str]] = {
    "canvas": _shape(_SURFACE),
    "outer": _shape(_SUNKEN, _LINE),
    "inner": _shape(_SURFACE, _LINE),
    "card": _shape(_SURFACE, _EDGE),
    "loose": _shape("none", _EDGE) | _DASHED,
    "unmet": _shape("none", _BAD, 1.5) | _DASHED,
    "free": _shape(_GOOD_SOFT, "#45b07a"),
    "held": _shape(_BUSY_SOFT, "#4f76c4"),
    "shared": _shape(_BUSY_SOFT, "#4f76c4"),
    "blocked": _shape(_SUNKEN, _LINE),
    "tainted": _shape(_WARN_SOFT, "#e0a020"),
    "unusable": _shape(_BAD_SOFT, "#cf4a52"),
    "ignored": _shape(_SURFACE, _LINE),
    "chosen": _shape("none", _ACCENT, 2.5),
    "track": _shape(_LINE),
    "level": _shape("#4f76c4"),
    "hatch": _shape("none", "#4f76c4"),
    "text": _shape(_TEXT),
    "muted": _shape(_MUTED),
    "reverse": _shape(_SURFACE),
    "accent": _shape(_ACCENT),
    "bad": _shape(_BAD),
    "warn": _shape(_WARN),
    "busy": _shape(_BUSY),
    "good-line": _shape("none", _GOOD, 1.4),
    "busy-line": _shape("none", _BUSY, 1.4),
    "bad-line": _shape("none", _BAD, 1.8),
    "muted-line": _shape("none", _MUTED, 1.4),
    "accent-line": _shape("none", _ACCENT, 1.5),
    "reverse-line": _shape("none", _SURFACE, 1.8),
}
