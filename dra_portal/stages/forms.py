"""The fields for the engine's settings, which a cluster and a what-if share. The engine judges the values."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from rest_framework.exceptions import ParseError

import allocator
from dra_portal.common.bodies import decode_json
from dra_portal.common.edits import EditForm
from dra_portal.common.pages import errors_shown_on

DEFAULTS = {
    "kueueProfile": "0.19",
    "minValuesPolicy": "Strict",
    "preferencePolicy": "Respect",
    "dra": "refuse",
    "maxInstanceTypes": 600,
    "scoringStrategy": "LeastAllocated",
    "noMatchAction": "allow",
    "onUnknown": "deny",
}
# Not every setting: in a what-if's form, `featureGates` is Kubernetes' and not Kueue's.
IN_OWN_FIELDS = (*DEFAULTS, "kueueConfiguration", "catalogue")
POLICY_SETTINGS = ("noMatchAction", "onUnknown")
MAX_TEXT_RETURNED = 2**20
_PATH = re.compile(r"settings\.(\w+)\.?(.*)", re.DOTALL)


class CodeField(forms.CharField):
    def __init__(self, label: str, help_text: str, rows: int) -> None:
        widget = forms.Textarea({"rows": rows, "class": "code", "spellcheck": "false", "wrap": "off"})
        super().__init__(required=False, strip=False, label=label, help_text=help_text, widget=widget)

    def clean(self, value: Any) -> Any:
        text = super().clean(value).replace("\r\n", "\n")
        return text if text.strip() else ""


def choice(label: str, help_text: str, *values: str) -> forms.ChoiceField:
    choices = [(each, each) for each in ("", *values)]
    return forms.ChoiceField(required=False, label=label, help_text=help_text, choices=choices)


class SettingsFields(forms.Form):
    kueueProfile = forms.CharField(
        required=False,
        max_length=100,
        label="Kueue version",
        help_text=f"A release such as v0.18.3, or a profile: {', '.join(allocator.KUEUE_PROFILES)}.",
        widget=forms.TextInput({"list": "profiles", "autocomplete": "off"}),
    )
    kueueConfiguration = CodeField(
        "Kueue's Configuration",
        "The Configuration, its ConfigMap or a release manifest, pasted whole. Without one, the snapshot's is used.",
        rows=11,
    )
    minValuesPolicy = choice(
        "minValues policy", "BestEffort lowers a pool's minValues when too few types are left.", "Strict", "BestEffort"
    )
    preferencePolicy = choice("Preferences", "Whether pods' preferred affinities count.", "Respect", "Ignore")
    dra = choice(
        "Pods with claims", "Karpenter refuses them by default; simulate tries them on new nodes.", "refuse", "simulate"
    )
    maxInstanceTypes = forms.IntegerField(
        required=False, min_value=1, max_value=10**6, label="Most types on a NodeClaim", help_text="60 up to v1.6."
    )
    scoringStrategy = choice(
        "Node scoring",
        "The scheduler spreads pods, unless it is set up to pack them.",
        "LeastAllocated",
        "MostAllocated",
    )
    otherSettings = CodeField(
        "Other settings, as JSON", 'Such as {"deviceClassMappings": […]}, which replaces that of the Configuration.', 2
    )

    profiles = allocator.KUEUE_PROFILES

    def clean_otherSettings(self) -> dict[str, Any]:
        try:
            value = decode_json(self.cleaned_data["otherSettings"] or "{}")
        except ParseError as error:
            raise ValidationError(str(error)) from None
        except ValidationError as error:
            raise ValidationError(error.messages) from None
        if not isinstance(value, dict):
            raise ValidationError("Give a JSON object of names and values.")
        if twice := [name for name in IN_OWN_FIELDS if name in value and self.data.get(name, "").strip()]:
            raise ValidationError(f"{twice[0]} is also set in its own field. Keep one of the two.")
        return value

    def show_fallbacks(self, values: Mapping[str, Any], words: str) -> None:
        """Says in each field what holds if it is left empty."""
        for name in DEFAULTS.keys() & self.fields.keys():
            field, text = self.fields[name], f"{values.get(name, DEFAULTS[name])} ({words})"
            if isinstance(field, forms.ChoiceField):
                field.choices = [("", text), *list(field.widget.choices)[1:]]
            else:
                field.widget.attrs["placeholder"] = text

    @classmethod
    def initial_for(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        """What a field of its own cannot hold, such as a Configuration that was given as an object, goes as JSON."""
        own = {name: value for name, value in settings.items() if name in IN_OWN_FIELDS and type(value) in (str, int)}
        others = {name: value for name, value in settings.items() if name not in own}
        return own | {"otherSettings": json.dumps(others, indent=1) if others else ""}

    def settings(self) -> dict[str, Any]:
        own = {name: value for name in IN_OWN_FIELDS if (value := self.cleaned_data.get(name))}
        return {**self.cleaned_data["otherSettings"], **own}

    @contextmanager
    def refusals_shown(self) -> Iterator[None]:
        """As `errors_shown_on`, with each path inside a setting on the field that the setting was typed in."""
        with errors_shown_on(self):
            try:
                yield
            except ValidationError as error:
                by_field: dict[str, list[str]] = {}
                for path, messages in error.message_dict.items():
                    name, place = self._field_for(path)
                    by_field.setdefault(name, []).extend(f"{place}: {each}" if place else each for each in messages)
                raise ValidationError(by_field) from None

    def _field_for(self, path: str) -> tuple[str, str]:
        if not path.startswith("settings."):
            return path.partition(".")[0], ""
        found = _PATH.fullmatch(path)
        if found and found[1] in (self.fields.keys() & IN_OWN_FIELDS) - self.cleaned_data["otherSettings"].keys():
            return found[1], found[2]
        return "otherSettings", path.removeprefix("settings.")


class SettingsForm(SettingsFields, EditForm):
    pass


class CatalogueForm(EditForm):
    file = forms.FileField(required=False, allow_empty_file=True, label="A file", help_text="JSON or YAML.")
    text = CodeField("Or its text", "A list of instance types, as Karpenter's kwok provider reads it.", rows=8)

    def clean(self) -> None:
        if self.cleaned_data.get("file") and self.cleaned_data.get("text"):
            raise ValidationError("Give a file or text, not both.")

    def catalogue(self) -> allocator.NamedBytes:
        file = self.cleaned_data["file"]
        return allocator.NamedBytes(*((file.name, file.read()) if file else ("", self.cleaned_data["text"].encode())))

    def with_text(self, refused: allocator.NamedBytes) -> "CatalogueForm":
        """A browser forgets the file that was chosen, so its text comes back to be mended in the form."""
        if refused.name and len(refused.data) <= MAX_TEXT_RETURNED:
            with suppress(allocator.InputError):
                text = allocator.decode_text(refused.data)
                if "\0" not in text:
                    return CatalogueForm({"text": text, "version": self["version"].value()}, stored=self.stored)
        return self
