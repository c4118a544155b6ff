"""Taints and tolerations, which nodes and devices share."""

from __future__ import annotations

from collections.abc import Iterable

from allocator.kube.placement import Taint, Toleration


def tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or (toleration.operator == "Equal" and toleration.value == taint.value))
        for toleration in tolerations
    )


def taint_text(taint: Taint) -> str:
    """A taint as kubectl writes it."""
    return f"{taint.key}={taint.value}:{taint.effect}" if taint.value else f"{taint.key}:{taint.effect}"
