from typing import Any

from django import forms
from django.apps import apps

from dra_portal.accounts.models import Role, Scope, User
from dra_portal.accounts.tokens import MAX_DAYS
from dra_portal.common.edits import EditForm


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="What will use it, so that you know what revoking it breaks.")
    scope = forms.ChoiceField(required=False)
    cluster = forms.ChoiceField(required=False)
    days = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MAX_DAYS,
        initial=90,
        label="Days until it expires",
        help_text="Leave it empty for a token that does not expire.",
    )
    read_only = forms.BooleanField(required=False, widget=forms.HiddenInput)

    def __init__(self, user: User, data: Any = None) -> None:
        super().__init__(data)
        fields: dict[str, Any] = self.fields
        fields["scope"].choices = [
            each for each in Scope.choices if user.can_edit or each[0] in (Scope.FULL, Scope.READ)
        ]
        if user.can_edit:
            fields["scope"].help_text = "Give a collector “Upload only”: it then cannot read what it has sent."
        fields["cluster"].choices = [("", "All of yours"), *user.reachable_clusters().values_list("name", "name")]


class UserForm(EditForm):
    username = forms.CharField(max_length=150)
    role = forms.ChoiceField(
        choices=Role.choices,
        help_text="Viewers read. Editors also upload and run what-ifs. Admins see every cluster and manage users.",
    )
    clusters = forms.ModelMultipleChoiceField(
        apps.get_model("snapshots.Cluster").objects.all(),
        to_field_name="name",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Whoever sees a cluster sees all its workloads. Their teams may give them more.",
    )
    is_active = forms.BooleanField(required=False, label="Can sign in and use tokens")
