import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from django import forms
from django.http import QueryDict

import allocator
from dra_portal.runs.models import Run
from dra_portal.snapshots.forms import OverridesForm, override_fields
from dra_portal.stages.forms import IN_OWN_FIELDS, CodeField, SettingsFields, choice

_CHANGE = re.compile(r"(change-\w{1,20})-op")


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
    "movePods": Operation(
        "Move pods",
        {
            "pods": partial(LinesField, label="Pods, as namespace/name, one a line, in order"),
            "cordon": partial(LinesField, label="Nodes to cordon meanwhile, one a line", required=False),
        },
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


def new_change(op: str, change: dict[str, Any] | None = None) -> ChangeForm:
    """Each change's fields have a prefix of their own, so the page can add and remove them freely."""
    return ChangeForm(op, f"change-{secrets.token_hex(4)}", change=change)


def requester_fields(requester: Any) -> dict[str, Any]:
    """The API takes a name or a map, and the editor has a field for each part."""
    if not isinstance(requester, dict):
        return {"requester": requester} if requester else {}
    name = next(filter(None, map(requester.get, ("username", "user", "name"))), "")
    return {"requester": name, "groups": requester.get("groups") or []}


class FixForm(forms.Form):
    """The arguments of `fixes.start`."""

    index = forms.IntegerField(min_value=0)
    run = forms.IntegerField(required=False, min_value=1, max_value=2**62)
    workload = forms.IntegerField(required=False, min_value=0)
    kind = forms.CharField(required=False)
    namespace = forms.CharField(required=False, strip=False)
    name = forms.CharField(required=False, strip=False)


class WhatIfForm(OverridesForm, SettingsFields):
    """The what-if page's form."""

    manifests = forms.CharField(
        required=False,
        strip=False,
        help_text="Pods, controllers, ResourceClaims and templates, as you would apply them.",
        widget=forms.Textarea({"rows": 16, "class": "code", "spellcheck": "false", "wrap": "off"}),
    )
    namespace = forms.CharField(
        required=False,
        max_length=63,
        label="Namespace, for objects that name none",
        widget=forms.TextInput({"placeholder": "default", "spellcheck": "false"}),
    )
    replace = forms.BooleanField(required=False, label="Update what is running, as kubectl apply would")
    node = forms.CharField(
        required=False, max_length=253, label="Only on this node", widget=forms.TextInput({"list": "nodes"})
    )
    separately = forms.BooleanField(required=False, label="Judge each workload on its own")
    headroom = forms.BooleanField(required=False, label="Count how many more would fit")
    catalogue = CodeField("Instance catalogue", "A JSON or YAML list, in place of the cluster's whole catalogue.", 3)
    noMatchAction = choice("A pod that no policy decides", "", "allow", "deny")
    onUnknown = choice("A policy that cannot be decided", "", "deny", "skip")
    requester = forms.CharField(
        required=False, max_length=500, help_text="The user who would create it, for policies that name subjects."
    )
    groups = LinesField(required=False, max_length=10_000, label="Their groups, one a line")

    operations = tuple((op, operation.label) for op, operation in OPERATIONS.items())

    def __init__(self, data: QueryDict | None = None, initial: dict[str, Any] | None = None) -> None:
        super().__init__(data, initial=initial)
        posted = [(match[1], op) for key, op in (data or {}).items() if (match := _CHANGE.fullmatch(key))]
        self.changes = [ChangeForm(str(op), prefix, data) for prefix, op in posted if op in OPERATIONS]

    @classmethod
    def like(cls, run: Run) -> "WhatIfForm":
        initial = run.options | {"manifests": run.manifests} | override_fields(run.overrides)
        form = cls(initial=initial | cls.initial_for(run.own_settings) | requester_fields(run.options.get("requester")))
        changes = run.options.get("changes", [])
        form.changes = [new_change(each["op"], each) for each in changes if str(each.get("op")) in OPERATIONS]
        return form

    @property
    def overrides_settings(self) -> bool:
        names = (*IN_OWN_FIELDS, "otherSettings", "requester", "groups")
        return any(self[name].value() for name in names)

    def is_valid(self) -> bool:
        return all([super().is_valid(), *(change.is_valid() for change in self.changes)])

    def arguments(self) -> dict[str, Any]:
        """For `start_run`."""
        name, groups = self.cleaned_data["requester"], self.cleaned_data["groups"]
        return self.overrides() | {
            "settings": self.settings(),
            "requester": {"username": name, "groups": groups} if groups else name,
            "manifests": self.cleaned_data["manifests"].replace("\r\n", "\n"),
            **{name: self.cleaned_data[name] for name in ("namespace", "replace", "separately", "node", "headroom")},
            "changes": [change.change() for change in self.changes],
        }
