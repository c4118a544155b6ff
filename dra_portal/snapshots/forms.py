import re
from typing import Any

from django import forms
from django.conf import settings

import allocator
from dra_portal.accounts.models import User
from dra_portal.common.edits import EditForm
from dra_portal.common.gates import parse_gates
from dra_portal.snapshots.models import ANNOTATION_KEY, MOST_KEPT_ANNOTATIONS


class GatesField(forms.CharField):
    def clean(self, value: Any) -> dict[str, bool]:
        try:
            return parse_gates(super().clean(value))
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class OverridesForm(forms.Form):
    kubernetes = forms.CharField(
        required=False,
        max_length=100,
        label="Kubernetes version",
        help_text=f"Taken from the snapshot when empty. Modelled: {', '.join(allocator.VERSIONS)}.",
        widget=forms.TextInput({"list": "versions"}),
    )
    featureGates = GatesField(
        required=False,
        max_length=2000,
        label="Feature gates",
        help_text="As the scheduler's flag has them. Others follow the version and what the snapshot shows.",
        widget=forms.TextInput({"list": "gates", "placeholder": "DRADeviceTaints=true,DRAAdminAccess=false"}),
    )

    suggestions = (
        ("versions", allocator.VERSIONS),
        ("gates", [f"{gate}={value}" for gate in allocator.GATES for value in ("true", "false")]),
    )

    def overrides(self) -> dict[str, Any]:
        return {"kubernetes": self.cleaned_data["kubernetes"], "feature_gates": self.cleaned_data["featureGates"]}


def override_fields(overrides: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `OverridesForm.overrides`."""
    gates = ",".join(f"{name}={str(on).lower()}" for name, on in overrides.get("feature_gates", {}).items())
    return {"kubernetes": overrides.get("kubernetes"), "featureGates": gates}


class FilesInput(forms.FileInput):
    allow_multiple_selected = True


class UploadForm(OverridesForm):
    cluster = forms.CharField(
        max_length=100,
        help_text="A new name creates a cluster.",
        widget=forms.TextInput({"list": "clusters", "autocomplete": "off"}),
    )
    dump = forms.Field(
        help_text="One file or several: YAML, JSON, gzip, tar or zip.",
        widget=FilesInput({"multiple": True}),
        # Django drops the files of a request that is over the limit, so the two cases look alike.
        error_messages={"required": f"Choose a file, of {settings.MAX_UPLOAD_BYTES // 2**20} MiB at most."},
    )


class AnnotationKeysField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.prepare_value(initial), (data or "").replace("\r", ""))

    def clean(self, value: Any) -> list[str]:
        keys: list[str] = super().clean(value).replace(",", " ").split()
        for key in keys:
            if not re.match(ANNOTATION_KEY, key):
                raise forms.ValidationError(f"{key[:100]} is not an annotation's key.")
        if len(keys) > MOST_KEPT_ANNOTATIONS:
            raise forms.ValidationError(f"List at most {MOST_KEPT_ANNOTATIONS} keys.")
        return keys


class ClusterForm(EditForm):
    name = forms.CharField(max_length=100)
    description = forms.CharField(max_length=300, required=False)
    members = forms.ModelMultipleChoiceField(
        User.objects.all(),
        to_field_name="username",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Members see all of the cluster's workloads. Admins always do.",
    )
    kept_annotations = AnnotationKeysField(
        required=False,
        label="Annotations to keep",
        widget=forms.Textarea({"rows": 3, "spellcheck": "false"}),
        help_text="One key a line. Redaction drops the values of all others, so list those that your policies read, "
        "and give them to collect --keep-annotations too. Every member can read them.",
    )
