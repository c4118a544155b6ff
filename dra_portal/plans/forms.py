from typing import Any

from django import forms

from dra_portal.plans.models import Kind
from dra_portal.runs.forms import LinesField
from dra_portal.snapshots.forms import OverridesForm
from dra_portal.stages.forms import CodeField

_ARGUMENTS = {"deviceClass": "device_class", "featureGates": "feature_gates"}


def _name(label: str, suggestions: str, help_text: str = "") -> forms.CharField:
    widget = forms.TextInput({"list": suggestions, "spellcheck": "false", "autocomplete": "off"})
    return forms.CharField(label=label, required=False, max_length=507, help_text=help_text, widget=widget)


class DefragmentationForm(forms.Form):
    lead = "Which pods to move so that whole nodes come free, or so that one workload starts."
    deviceClass = _name("Free the most nodes of this class", "classes")
    pod = _name("Or make room for this pending pod", "pods", "As namespace/name.")
    manifests = CodeField("Or for this workload", "One workload with its claims, as you would apply it.", 3)
    keep = LinesField(
        label="Do not move", required=False, help_text="Namespaces, or pods as namespace/name, one a line."
    )


class CapacityForm(forms.Form):
    lead = "How many more nodes the pods that wait, or one workload, need."
    like = _name("Nodes like", "nodes", "A node of the cluster, or an instance type of its catalogue.")
    spares = forms.IntegerField(required=False, min_value=0, max_value=1000, help_text="Nodes to add on top.")
    manifests = CodeField("Workload", "Leave it empty for the pods that are waiting.", 3)


class DrainsForm(forms.Form):
    lead = "Which nodes are safe to drain now, and the fewest waves for a set of them."
    nodes = LinesField(required=False, help_text="One a line. Leave it empty to judge every node alone.")


class UpgradeForm(OverridesForm):
    lead = "What would stop fitting under another Kubernetes version, or a new driver."
    manifests = CodeField("New slices and classes", "A slice replaces the old ones of its pool.", 3)


FORMS: dict[str, type[forms.Form]] = dict(
    zip(Kind.values, (DefragmentationForm, CapacityForm, DrainsForm, UpgradeForm), strict=True)
)


def arguments(form: forms.Form) -> dict[str, Any]:
    """For `start_plan`."""
    return {_ARGUMENTS.get(name, name): value for name, value in form.cleaned_data.items()}
