from typing import Any

from django import forms

from dra_portal.accounts.models import User
from dra_portal.common.edits import EditForm
from dra_portal.common.query import MAX_ID
from dra_portal.policies import access, impact
from dra_portal.policies.models import MAX_NOTE, MAX_REVISION
from dra_portal.snapshots.forms import FilesInput
from dra_portal.snapshots.models import Cluster
from dra_portal.teams.models import Team

OFFERED_SNAPSHOTS = 20


class YamlField(forms.CharField):
    """YAML as it was typed, but for the line ends that a browser adds."""

    def __init__(self, rows: int, **options: Any) -> None:
        widget = forms.Textarea({"rows": rows, "class": "code", "spellcheck": "false", "wrap": "off"})
        super().__init__(required=False, strip=False, widget=widget, **options)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class OwnerForm(forms.Form):
    """A form that offers the user's own teams. It takes any team, since the services do the refusing."""

    team = forms.ModelChoiceField(Team.objects.all(), required=False, to_field_name="name", label="Owner")

    def __init__(self, user: User, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        teams = [(each.name, f"Team {each.name}") for each in access.teams(user)]
        self.fields["team"].widget.choices = ([("", "The admins: cluster-wide")] if user.is_admin else []) + teams


class BaseRevisionForm(forms.Form):
    base = forms.IntegerField(required=False, min_value=0, max_value=MAX_REVISION, widget=forms.HiddenInput)


class SnapshotForm(forms.Form):
    snapshot = forms.IntegerField(
        required=False, min_value=1, max_value=MAX_ID, label="Snapshot to try it on", widget=forms.Select
    )


class EditorForm(OwnerForm, BaseRevisionForm, SnapshotForm):
    manifests = YamlField(22, label="Policy YAML")  # the name by which the workbench's script finds the text
    note = forms.CharField(required=False, max_length=MAX_NOTE, label="Note for the history")
    pod = YamlField(14, label="Pod or controller, with its claims")
    username = forms.CharField(required=False, max_length=300, label="Asked for by the user")
    groups = forms.CharField(required=False, max_length=2000, label="In the groups", help_text="With commas between.")

    def __init__(self, user: User, cluster: Cluster, *arguments: Any, **options: Any) -> None:
        super().__init__(user, *arguments, **options)
        for name in ("pod", "username", "groups"):  # drawn in a panel of their own, and sent with the rest
            self.fields[name].widget.attrs["form"] = "editor"
        self.snapshots = list(impact.snapshots_of(cluster)[:OFFERED_SNAPSHOTS])
        dated = [(each.pk, f"Snapshot {each.pk}, {each.taken_at:%d %b %Y, %H:%M} UTC") for each in self.snapshots]
        self.fields["snapshot"].widget.choices = [("", "The newest"), *dated]

    def requester(self) -> dict[str, Any] | None:
        groups = [name for each in self.cleaned_data["groups"].split(",") if (name := each.strip())]
        username = self.cleaned_data["username"]
        return {"username": username, "groups": groups} if username or groups else None


class ImportForm(OwnerForm):
    uploads = forms.Field(
        required=False, label="Files", widget=FilesInput({"multiple": True}), help_text="YAML, JSON, tar or zip."
    )
    text = YamlField(14, label="Or paste the policies")
    prune = forms.BooleanField(
        required=False,
        label="Delete the policies that are not in this import",
        help_text="Those of the team chosen above. If that is cluster-wide, all of the cluster's.",
    )
    overwrite = forms.BooleanField(required=False, label="Also undo edits that were made here after this was exported")
    field_order = ("uploads", "text", "team", "prune", "overwrite")

    def __init__(self, user: User, *arguments: Any, **options: Any) -> None:
        super().__init__(user, *arguments, **options)
        self.fields["team"].label = "Owner of new policies that name no team"
        # A browser forgets the files. Going on without them would import only a part, and could prune the rest.
        self.fields["uploads"].widget.attrs["required"] = bool(self.files)


class DefaultsForm(EditForm):
    noMatchAction = forms.ChoiceField(
        choices=(("allow", "Allow it"), ("deny", "Deny it")),
        label="A pod that no policy decides",
        help_text="With deny, only an admin's allow policy admits a pod.",
    )
    onUnknown = forms.ChoiceField(
        choices=(("deny", "Deny the pod"), ("skip", "Skip the policy, with a warning")),
        label="A deny or constraint that cannot be decided",
        help_text="Such as one that needs a namespace or a claim that the snapshot lacks.",
    )

    @staticmethod
    def current(cluster: Cluster) -> dict[str, str]:
        defaults = {"noMatchAction": "allow", "onUnknown": "deny"}
        return {name: cluster.settings.get(name) or default for name, default in defaults.items()}
