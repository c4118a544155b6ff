from django import forms

from dra_portal.accounts.models import User
from dra_portal.common.edits import EditForm
from dra_portal.common.serializers import suggestion
from dra_portal.snapshots.models import Cluster


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


class TeamForm(EditForm):
    name = forms.SlugField(max_length=63)
    members = forms.ModelMultipleChoiceField(
        User.objects.all(),
        to_field_name="username",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Each keeps their own role: only editors change the team's policies.",
    )
    groups = forms.CharField(
        required=False,
        label="Groups of the identity provider",
        widget=forms.Textarea({"rows": 2, "class": "code"}),
        help_text="One on each line. Their people join the team when they sign in.",
    )
    clusters = forms.ModelMultipleChoiceField(
        Cluster.objects.all(),
        to_field_name="name",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Members see every namespace of these. Leave one out to show only the team's own.",
    )
    namespaces = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 4, "class": "code"}),
        help_text="One on each line, as cluster/namespace. Members see these, and its policies reach only these.",
    )

    def clean_groups(self) -> list[str]:
        return _lines(self.cleaned_data["groups"])

    def clean_namespaces(self) -> list[tuple[Cluster, str]]:
        clusters, owned = Cluster.objects.in_bulk(field_name="name"), []
        for line in _lines(self.cleaned_data["namespaces"]):
            cluster, _, name = line.rpartition("/")
            if not cluster:
                raise forms.ValidationError(f"Write “{line}” as cluster/namespace.")
            if cluster not in clusters:
                raise forms.ValidationError(f"There is no cluster {cluster}.{suggestion(cluster, clusters)}")
            owned.append((clusters[cluster], name))
        return owned
