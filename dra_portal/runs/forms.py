import re
import secrets
from typing import Any

from django import forms
from django.http import QueryDict

from dra_portal.runs.change_forms import OPERATIONS, ChangeForm
from dra_portal.runs.models import Run
from dra_portal.snapshots.forms import OverridesForm

_CHANGE = re.compile(r"(change-\w{1,20})-op")


def new_change(op: str, change: dict[str, Any] | None = None) -> ChangeForm:
    """Each change's fields have a prefix of their own, so the page can add and remove them freely."""
    return ChangeForm(op, f"change-{secrets.token_hex(4)}", change=change)


class FixForm(forms.Form):
    """The arguments of `fixes.start`."""

    index = forms.IntegerField(min_value=0)
    run = forms.IntegerField(required=False, min_value=1, max_value=2**62)
    workload = forms.IntegerField(required=False, min_value=0)
    kind = forms.CharField(required=False)
    namespace = forms.CharField(required=False, strip=False)
    name = forms.CharField(required=False, strip=False)


class WhatIfForm(OverridesForm):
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

    operations = tuple((op, operation.label) for op, operation in OPERATIONS.items())

    def __init__(self, data: QueryDict | None = None, initial: dict[str, Any] | None = None) -> None:
        super().__init__(data, initial=initial)
        posted = [(match[1], op) for key, op in (data or {}).items() if (match := _CHANGE.fullmatch(key))]
        self.changes = [ChangeForm(str(op), prefix, data) for prefix, op in posted if op in OPERATIONS]

    @classmethod
    def like(cls, run: Run) -> "WhatIfForm":
        gates = run.overrides.get("feature_gates", {})
        initial = run.options | {
            "manifests": run.manifests,
            "kubernetes": run.overrides.get("kubernetes"),
            "featureGates": ",".join(f"{name}={str(on).lower()}" for name, on in gates.items()),
        }
        form = cls(initial=initial)
        changes = run.options.get("changes", [])
        form.changes = [new_change(each["op"], each) for each in changes if str(each.get("op")) in OPERATIONS]
        return form

    def is_valid(self) -> bool:
        return all([super().is_valid(), *(change.is_valid() for change in self.changes)])

    def arguments(self) -> dict[str, Any]:
        """For `start_run`."""
        return self.overrides() | {
            "manifests": self.cleaned_data["manifests"].replace("\r\n", "\n"),
            "node": self.cleaned_data["node"],
            "headroom": self.cleaned_data["headroom"],
            "changes": [change.change() for change in self.changes],
        }
