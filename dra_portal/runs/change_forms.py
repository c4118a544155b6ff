"""One small form for each change that a what-if can make to the cluster. The engine judges the values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from django import forms

import allocator


class LinesField(forms.CharField):
    widget = forms.Textarea({"rows": 2, "class": "code", "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        # A CEL expression given through the API may span lines; here a line is a whole item.
        return "\n".join(str(item).replace("\n", " ") for item in value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()]


class SelectorField(forms.CharField):
    widget = forms.TextInput({"placeholder": "topology.kubernetes.io/zone=a", "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        # Through the API, a selector can also be given as an object of labels.
        return ",".join(f"{key}={each}" for key, each in value.items()) if isinstance(value, dict) else value


def _choice(label: str, values: Any) -> Callable[[], forms.Field]:
    return partial(forms.ChoiceField, label=label, choices=[(value, value) for value in values])


def _text(label: str, required: bool = True, **attrs: str) -> Callable[[], forms.Field]:
    return lambda: forms.CharField(label=label, required=required, widget=forms.TextInput(attrs))


_NODE = _text("Node", list="nodes")
_NODES: dict[str, Callable[[], forms.Field]] = {
    "node": _text("Node", required=False, list="nodes"),
    "selector": lambda: SelectorField(label="Or all nodes with these labels", required=False),
}
_DEVICES = {name: _text(name.title(), required=False, placeholder="any") for name in ("driver", "pool", "device")}
_KEY = _text("Taint key")


@dataclass(frozen=True)
class Operation:
    label: str
    fields: dict[str, Callable[[], forms.Field]]
    """By the change's key. A dot steps into an object."""


OPERATIONS = {
    "drainNode": Operation("Drain a node", _NODES),
    "removeNode": Operation("Remove a node", _NODES),
    "cordonNode": Operation("Cordon a node", _NODES),
    "uncordonNode": Operation("Uncordon a node", _NODES),
    "untaintNode": Operation("Clear a node's taint", _NODES | {"key": _KEY}),
    "addNodes": Operation(
        "Add copies of a node",
        {"like": _NODE, "count": partial(forms.IntegerField, label="Copies", min_value=1, max_value=10**6, initial=1)},
    ),
    "releaseClaims": Operation(
        "Release claims", {"claims": partial(LinesField, label="Claims, as namespace/name, one a line")}
    ),
    "taintDevices": Operation(
        "Taint devices",
        _DEVICES
        | {
            "taint.key": _KEY,
            "taint.value": _text("Taint value", required=False),
            "taint.effect": _choice("Effect", ("NoSchedule", "NoExecute")),
        },
    ),
    "untaintDevices": Operation("Clear a device taint", _DEVICES | {"key": _KEY}),
    "deleteTaintRule": Operation("Delete a DeviceTaintRule", {"name": _text("Rule")}),
    "setClass": Operation(
        "Change or add a class",
        {"name": _text("Class"), "selectors": partial(LinesField, label="CEL selectors, one a line", required=False)},
    ),
    "setVersion": Operation("Change the version", {"kubernetes": _text("Kubernetes version", list="versions")}),
    "setGate": Operation(
        "Set a feature gate",
        {
            "gate": _choice("Gate", allocator.GATES),
            "enabled": partial(forms.BooleanField, label="On", required=False, initial=True),
        },
    ),
}


class ChangeForm(forms.Form):
    op = forms.CharField(widget=forms.HiddenInput)

    def __init__(self, op: str, prefix: str, data: Any = None, change: dict[str, Any] | None = None) -> None:
        """Bound to posted `data`, or showing a `change` that was made before, or empty."""
        super().__init__(data, prefix=prefix, initial=_flattened(change or {"op": op}), use_required_attribute=False)
        self.operation = OPERATIONS[op]
        self.fields.update({name: make() for name, make in self.operation.fields.items()})

    def change(self) -> dict[str, Any]:
        change: dict[str, Any] = {}
        for path, value in self.cleaned_data.items():
            outer, _, name = path.rpartition(".")
            if value != "":
                (change.setdefault(outer, {}) if outer else change)[name] = value
        return change


def _flattened(change: dict[str, Any]) -> dict[str, Any]:
    inner = {
        f"{outer}.{name}": value
        for outer, values in change.items()
        if isinstance(values, dict)
        for name, value in values.items()
    }
    return change | inner
