import re
import secrets
from typing import Any

from django import forms
from django.http import QueryDict

from dra_portal.runs.change_forms import OPERATIONS, ChangeForm, LinesField
from dra_portal.runs.models import Run
from dra_portal.snapshots.forms import OverridesForm, override_fields
from dra_portal.stages.forms import IN_OWN_FIELDS, CodeField, SettingsFields, choice

_CHANGE = re.compile(r"(change-\w{1,20})-op")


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
    manifests = forms.CharField(
        required=False,
        strip=False,
        help_text="Pods, controllers, ResourceClaims and templates, as you would apply them.",
        widget=forms.Textarea({"rows": 16, "class": "code", "spellcheck": "false", "wrap": "off"}),
    )
    node = forms.CharField(
        required=False, max_length=253, label="Only on this node", widget=forms.TextInput({"list": "nodes"})
    )
    headroom = forms.BooleanField(required=False, label="Work out how many more would fit")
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
            "node": self.cleaned_data["node"],
            "headroom": self.cleaned_data["headroom"],
            "changes": [change.change() for change in self.changes],
        }
